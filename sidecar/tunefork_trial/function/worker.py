"""Loads the function once, and calls it for one trial after another."""

import multiprocessing
import os
from pathlib import Path

from tunefork_trial import trial as client
from tunefork_trial.function import file
from tunefork_trial.function.trial import FunctionTrial


def run_trials() -> None:
    # A process that is started in another way could not import what a notebook or a script has defined.
    multiprocessing.set_start_method("fork")
    client.trial_class = FunctionTrial
    client.current_trial()  # From here on, nothing that the function's modules print is taken for a metric.
    with Path(os.environ.get(file.FILE_VARIABLE, file.FILE_NAME)).open("rb") as stored:
        header, function = file.read(stored)
    FunctionTrial.objectives, FunctionTrial.last_step = header.objectives, header.last_step
    for trial in client.trials():
        assert isinstance(trial, FunctionTrial)
        with trial:
            trial.finish(function(trial))
