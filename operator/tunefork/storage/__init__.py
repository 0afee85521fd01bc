"""Where a study's log and files are kept. `log` and `files` define the interfaces that the other modules implement."""

# The largest log that `restore` accepts by default. A cluster's default limit is 200 MB, which a log may pass by 25%.
MAX_LOG_MEGABYTES = 256
