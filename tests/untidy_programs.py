"""Studies of trainers with real habits, and the check of each. The same ones run on a laptop and on the cluster."""

from collections.abc import Callable
from dataclasses import dataclass

GRID = {"parameters": [{"name": "x", "choice": [3, 1, 2]}], "sampler": {"grid": {}}, "budget": None}
SAVING = {"checkpoints": {"size": "1Gi"}}
CLIENT = """
import os, signal, time
from tunefork_trial import current_trial
trial = current_trial()
x = trial.params["x"]
def report(step, **metrics):
    trial.report(step, metrics, save=lambda folder: (folder / "weights").write_text(f"{x} {step} {metrics['loss']}"))
"""


@dataclass(frozen=True)
class Case:
    script: str
    spec: dict
    states: list[str]
    # The best trial's values, and its weights.
    values: dict
    weights: str

    def check(self, trials, best, download: Callable[[], str]):
        assert [trial["state"] for trial in trials] == self.states
        assert (best["values"], download()) == (self.values, self.weights)


CASES = {
    "repeats": Case(
        CLIENT
        + "for epoch in range(trial.step + 1, 5):\n"
        + "    for loss in (10 - x, x + 1 / epoch): report(epoch, loss=loss)",
        GRID | SAVING | {"resource": {"max": 4}, "scheduler": {"asha": {"promote": True}}},
        ["Paused", "Completed", "Paused"],
        {"loss": 1.25},
        "1 4 1.25",
    ),
    "fractions": Case(
        CLIENT + "for epoch in (0.68, 1.02, 2.04, 2.99): report(epoch, loss=x + 3 - round(epoch))",
        GRID | SAVING | {"resource": {"max": 3}, "scheduler": {"asha": {}}},
        ["Completed", "Completed", "Pruned"],
        {"loss": 1},
        "1 2.99 1",
    ),
    "zero-and-crash": Case(
        CLIENT + "for epoch in range(4): report(epoch, loss=x - epoch)\nos.kill(os.getpid(), signal.SIGABRT)",
        GRID | SAVING | {"resource": {"max": 4}},
        ["Completed"] * 3,
        {"loss": -2},
        "1 3 -2",
    ),
    "early-end": Case(
        CLIENT + "for epoch in range(trial.step + 1, x + 2): report(epoch, loss=x + 1 / epoch)",
        GRID | SAVING | {"resource": {"max": 32}},
        ["Completed"] * 3,
        {"loss": 1.5},
        "1 2 1.5",
    ),
    "feasible-best": Case(
        CLIENT + "for epoch, size in enumerate((1, 2, 9), 1): report(epoch, loss=x - epoch, size=size)",
        GRID
        | SAVING
        | {"objectives": [{"metric": "loss", "direction": "minimize", "score": "best"}]}
        | {"resource": {"max": 3}, "constraints": [{"metric": "size", "max": 5}]},
        ["Completed"] * 3,
        {"loss": -1, "size": 2},
        "1 2 -1",
    ),
    "hang": Case(
        CLIENT + "report(2, loss=x)\ntime.sleep(600)",
        GRID | SAVING | {"resource": {"max": 2}, "trialTimeout": "10s", "budget": {"trials": 1}},
        ["Completed"],
        {"loss": 3},
        "3 2 3",
    ),
}

# Three folds of two epochs. The second model is worse, but its last fold is lucky.
FOLDS = """
import os
for fold, loss in enumerate({"steady": [0.25] * 3, "lucky": [0.75, 0.75, 0]}[os.environ["MODEL"]], 1):
    for epoch in (1, 2):
        print(f"fold={fold} epoch={epoch} loss={loss + fold * (2 - epoch)}", flush=True)
"""
FOLDS_ENV = [{"name": "MODEL", "value": "${params.model}"}]
FOLDS_SPEC = GRID | {
    "parameters": [{"name": "model", "choice": ["steady", "lucky"]}],
    "objectives": [{"metric": "loss", "direction": "minimize", "score": "mean"}],
    "resource": {"unit": "epoch", "max": 2},
}
BY_FOLD = {"resource": {"unit": "fold", "max": 3}}

# It waits at step 2 of its first run, so that the test can stop the study and take the checkpoint away.
WAITS_ONCE = (
    CLIENT
    + """
if trial.checkpoint:
    (trial.checkpoint / "weights").read_text()
for epoch in range(trial.step + 1, 4):
    report(epoch, loss=1 / epoch, began=trial.step)
    while epoch == 2 and os.environ["WAIT"] == "yes":
        time.sleep(0.1)
        report(epoch, loss=1 / epoch, began=trial.step)
"""
)
WAITS_ONCE_SPEC = GRID | SAVING | {"resource": {"max": 3}, "budget": {"trials": 1, "failures": 1}}
