"""Creating, observing and deleting a study's trial Pods."""
