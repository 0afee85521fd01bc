"""Moving a whole study between clusters and folders, by way of one file."""

# What `restore` takes by default. A cluster's default of 200 MB fits, with the quarter more that a full log may grow.
MAX_LOG_MEGABYTES = 256
