"""Warm starts: a trial is forked from a process that has already imported the Study's `preload` modules.

This runs in the user's interpreter, so it needs only the standard library of Python 3.8 or later.

1. `startup/sitecustomize.py` is on PYTHONPATH, so Python calls `start` before it runs the program.
2. The first run on a worker forks the `server`, and goes on cold. Its `watcher` writes each import of a listed module
   to a `journal`, with the variables and the `sys.path` that the program had set by then.
3. The server repeats those imports, and keeps the ones that can be shared (`preloaded`).
4. In a later run, the new interpreter asks the server for a fork, and only waits for it. The fork returns from
   `sitecustomize`, so Python itself runs the program, and exits as it always does.

`sitecustomize` also starts `adapters`, whether or not anything is preloaded.
"""

# The listed modules, separated by commas, and a folder that is the worker's own.
MODULES_VARIABLE, FOLDER_VARIABLE = "TUNEFORK_PRELOAD", "TUNEFORK_PRELOAD_DIR"
# Begins each line that says why something was not preloaded.
NOTICE = "tunefork: preload: "

# Linux does not enforce the limit on file locks, so it can mark processes. One whose soft limit is 0 belongs to no run:
# the host neither signals it nor waits for it.
RLIMIT_LOCKS, OUTSIDE_RUN = 10, 0
