"""Short programs that the Helm chart runs."""
