"""The Kubernetes objects of a study, and checks of their status. These are pure functions, with no I/O."""
