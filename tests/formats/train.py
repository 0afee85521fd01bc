"""The trainer of the stored studies, with the habit named by its first argument. Stored studies resume with it."""

import json
import os
import signal
import sys
import time
from functools import partial

EPOCHS = 8
# The steps at which each habit reports.
STEPS = {
    "tidy": list(range(1, EPOCHS + 1)),
    "late-constraint": list(range(1, EPOCHS + 1)),
    "unlucky": list(range(1, EPOCHS + 1)),
    "repeats": [epoch for epoch in range(1, EPOCHS + 1) for _ in range(3)],
    "fractions": [round(0.665 * index, 2) for index in range(1, 13)],
    "from-zero": list(range(EPOCHS)),
    "folds": [1, 2, 3, 4] * 2,
    "short": [1, 2, 3, 4, 5],
    "long": list(range(1, EPOCHS + 3)),
}


def measure(habit, x, seed, index):
    """The loss is lowest in mid-training, at a place that depends on x and the seed. The size grows throughout."""
    progress = (index + 1) / len(STEPS[habit])
    turn = 0.35 + 0.4 * x + 0.1 * (seed % 3)
    metrics = {"loss": (x - 0.4) ** 2 + (progress - turn) ** 2 + 0.01 * (seed % 7), "accuracy": progress * (1 - x / 2)}
    if habit != "late-constraint" or progress == 1:
        metrics["size"] = 10 * x * progress
    if index == 1:
        metrics["warmup_seconds"] = 3 + x
    return {name: round(value, 4) for name, value in metrics.items()}


def stop_study_if_asked(number, index):
    """STOP_AT is a signal's name, a trial's number and a report's index. It is set only while fixtures are written."""
    name, *place = os.environ.get("STOP_AT", "never").split()
    if place == [str(number), str(index)]:
        time.sleep(0.5)  # Lets the reports so far reach the log.
        os.kill(os.getppid(), signal.Signals[name])
        time.sleep(0.5)


def print_metrics(habit, x, number):
    for index, step in enumerate(STEPS[habit]):
        stop_study_if_asked(number, index)
        print(f"epoch={step}", *(f"{name}={value}" for name, value in measure(habit, x, 0, index).items()))
        time.sleep(0.05)


def save(weights, folder):
    (folder / "model").mkdir(parents=True)
    (folder / "model" / "weights.json").write_text(json.dumps(weights))


def report_metrics(habit):
    from tunefork_trial import current_trial

    trial, first = current_trial(), 0
    if trial.checkpoint:
        weights = json.loads((trial.checkpoint / "model" / "weights.json").read_text())
        assert int(weights["step"]) == int(trial.step)
        first = weights["index"] + 1
    print(f"trial {trial.number} starts at step {trial.step:g}")
    for index, step in list(enumerate(STEPS[habit]))[first:]:
        stop_study_if_asked(trial.number, index)
        metrics = measure(habit, trial.params["x"], trial.seed, index)
        if habit == "unlucky" and index == 2:
            assert trial.number != 1, "no data"
            if trial.number == 2:
                metrics["loss"] = float("nan")
        weights = {"trial": trial.number, "step": step, "index": index, **metrics}
        trial.report(step, metrics, save=partial(save, weights))


if __name__ == "__main__":
    match sys.argv[1:]:
        case [habit]:
            report_metrics(habit)
        case [habit, x, number]:
            print_metrics(habit, float(x), number)
