"""Runs each trial twice: with Tunefork's callback, and from the start with no break and no Tunefork."""

import json
import os
from pathlib import Path

from tunefork_trial import trials

STEPS = 4


def run_trials(train, attach):
    """`train(seed, schedule, prepare)` takes the parameters for each step, and returns its losses and last model."""
    history = {}
    for trial in trials():
        seed, before = trial.seed, []
        if trial.checkpoint:
            seed, before = history[trial.checkpoint.stem]
        schedule = before[: trial.step] + [trial.params] * (STEPS - trial.step)
        history[f"run-{trial._run}"] = seed, schedule
        losses, model = train(seed, schedule, lambda trainer: None)
        with trial:
            train(seed, [trial.params] * STEPS, attach)
        if os.environ.get("RANK", "0") == "0":
            with Path("unbroken.jsonl").open("a") as file:
                weights = {name: each.sum().item() for name, each in model.named_parameters()}
                print(json.dumps({"number": trial.number, "losses": losses, "weights": weights}), file=file)
