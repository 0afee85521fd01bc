"""Trains one tiny model under Hugging Face or Lightning, with the habits that each trial's parameters name.

An epoch is 4 batches. Dropout, shuffling and a schedule make any state that a resume loses show in the weights.
Each evaluation gives `weights`, their sum, and `score`, which is best after 4 optimiser steps and worse ever after.
"""

import importlib
import json
import os
import sys
from pathlib import Path

from tunefork_trial import trials

if hidden := os.environ.get("NOT_INSTALLED"):
    sys.modules[hidden] = None

for trial in trials():
    with trial:
        os.chdir(trial.params["folder"])
        framework, habits = trial.params["framework"], trial.params["habits"]
        if framework == "transformers":
            result = importlib.import_module("habits_hugging_face").train(**habits)
        else:
            result = importlib.import_module("habits_lightning").train(importlib.import_module(framework), **habits)
        Path("result.json").write_text(json.dumps(result))
