"""Moving a whole study between clusters and folders, through one export file."""
