"""Tunes a real trainer with `tunefork run`, and then gives Optuna's TPE with Hyperband the same CPU time.

Tunefork's time is that of all its processes, with their start-up, their checkpoints and the tuner itself.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import optuna
from sklearn.datasets import load_digits

from benchmarks.gpu_time import live_trainer
from benchmarks.gpu_time.live_trainer import EPOCHS, Arrays, new_state, train_epoch
from benchmarks.gpu_time.methods import OURS
from benchmarks.gpu_time.task import number
from tunefork import Study

PARAMETERS = [
    number("lr", 1e-4, 1.0, log=True),
    number("one_minus_momentum", 0.01, 0.5, log=True),
    number("weight_decay", 1e-6, 0.1, log=True),
    number("dropout", 0.0, 0.7),
    number("warmup", 0.0, 0.4),
    number("jitter", 0.0, 0.6),
]


def with_tunefork(data: Arrays, seed: int, trainings: int) -> tuple[float, int, float]:
    """The best loss, the number of trials, and the seconds of CPU."""
    spec = OURS["auto"] | {
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "parameters": PARAMETERS,
        "resource": {"unit": "epoch", "max": EPOCHS},
        "budget": {"steps": trainings * EPOCHS},
        "seed": seed,
        "reusePods": True,
        "template": {
            "spec": {
                "containers": [{"name": "train", "image": "none", "command": [sys.executable, live_trainer.__file__]}]
            }
        },
    }
    manifest = {"apiVersion": "tunefork.dev/v1alpha1", "kind": "Study", "metadata": {"name": "live"}, "spec": spec}
    with TemporaryDirectory() as name:
        folder, before = Path(name), os.times()
        np.savez(folder / "digits.npz", **data)
        (folder / "study.json").write_text(json.dumps(manifest))
        command = [sys.executable, "-m", "tunefork.cli", "run", "study.json"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        after, study = os.times(), Study("live", dir=folder / ".tunefork")
        seconds = after.children_user + after.children_system - before.children_user - before.children_system
        return study.best().values["loss"], len(study.trials()), seconds


def with_optuna(data: Arrays, seed: int, seconds: float) -> tuple[float, int, int]:
    """The best loss, the number of trials, and the epochs trained. The last trial may finish late."""
    pruner = optuna.pruners.HyperbandPruner(min_resource=1, max_resource=EPOCHS)
    study = optuna.create_study(study_name=f"seed-{seed}", sampler=optuna.samplers.TPESampler(seed=seed), pruner=pruner)

    def objective(trial):
        params = {each["name"]: trial.suggest_float(each["name"], **each["float"]) for each in PARAMETERS}
        state = new_state(1000 * seed + trial.number)
        for epoch in range(1, EPOCHS + 1):
            trial.report(loss := train_epoch(state, data, params, epoch), epoch)
            if not np.isfinite(loss) or (epoch < EPOCHS and trial.should_prune()):
                raise optuna.TrialPruned
        return loss

    deadline = time.process_time() + seconds
    while time.process_time() < deadline:
        study.optimize(objective, n_trials=1)
    return study.best_value, len(study.trials), sum(each.last_step for each in study.trials)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trainings", type=int, default=15, help="Tunefork's budget")
    given = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    images, labels = load_digits(return_X_y=True)
    noise = np.random.default_rng(0).normal(0, 0.25, images.shape)
    data = {"images": (images / 16 - 0.3 + noise).astype("f4"), "labels": labels}
    print(
        "| Seed | CPU seconds | `auto`'s loss | Trials | Epochs | Optuna's loss | Trials | Epochs |",
        "|--:" * 8 + "|",
        sep="\n",
    )
    for seed in range(given.seeds):
        loss, trials, seconds = with_tunefork(data, seed, given.trainings)
        ours = f"{loss:.4f} | {trials} | {given.trainings * EPOCHS}"
        print(
            f"| {seed} | {seconds:.0f} | {ours} |",
            "{:.4f} | {} | {} |".format(*with_optuna(data, seed, seconds)),
            flush=True,
        )


if __name__ == "__main__":
    main()
