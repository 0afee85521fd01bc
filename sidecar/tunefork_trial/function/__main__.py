"""A worker's program. The names of the function's own script or notebook are put in this module."""

from tunefork_trial.function.worker import run_trials

run_trials()
