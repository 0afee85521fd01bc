"""Moving a whole study between clusters and folders, by way of one file."""
