"""What a trial costs when its function takes no time, beside Optuna's journal storage and Ray Tune.

Each measurement is a new process that times one call, from after its imports until the call returns. It exits 1 if
Tunefork is slower than Optuna, or takes more than half of Ray Tune's time.
"""

import argparse
import json
import os
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.isolation import ISOLATED, RAY_PYTHON

NAMES = ("a", "b", "c", "d")
# Ray Tune would take minutes for more, so its cost at this size is used for every row.
MAX_RAY_TRIALS = 100

# From a number of trials and a folder to the best value.
Tuner = Callable[[int, str], float]


def bowl(point):
    return sum((point[name] - 1) ** 2 for name in NAMES)


def tunefork_tuner(sampler: str) -> Tuner:
    from tunefork import optimize

    space = {name: {"float": {"low": -5, "high": 5}} for name in NAMES}
    options = {"sampler": "random"} if sampler == "random" else {}

    def run(trials: int, folder: str) -> float:
        return optimize(bowl, space, n_trials=trials, dir=folder, **options).best().values["value"]

    return run


def optuna_tuner(sampler: str) -> Tuner:
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    optuna.logging.set_verbosity(optuna.logging.WARNING)

    def run(trials: int, folder: str) -> float:
        storage = JournalStorage(JournalFileBackend(f"{folder}/journal.log"))
        chosen = optuna.samplers.RandomSampler() if sampler == "random" else None
        study = optuna.create_study(storage=storage, sampler=chosen)
        study.optimize(lambda trial: bowl({name: trial.suggest_float(name, -5, 5) for name in NAMES}), trials)
        return study.best_value

    return run


def ray_tuner(sampler: str) -> Tuner:
    """Its default search is random. It reuses actors and is started beforehand, which both favour it."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Ray listens without a password, so it runs only in a network namespace with loopback alone")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray
    from ray import tune

    ray.init(address="local", include_dashboard=False, log_to_driver=False, _temp_dir=tempfile.gettempdir())

    def run(trials: int, folder: str) -> float:
        tuner = tune.Tuner(
            lambda config: {"value": bowl(config)},
            param_space={name: tune.uniform(-5, 5) for name in NAMES},
            tune_config=tune.TuneConfig(num_samples=trials, reuse_actors=True, metric="value", mode="min"),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        )
        return tuner.fit().get_best_result().metrics["value"]

    return run


TUNERS = {"tunefork": tunefork_tuner, "optuna": optuna_tuner, "ray": ray_tuner}


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def time_one_call(tuner: str, sampler: str, trials: int) -> dict[str, float]:
    run = TUNERS[tuner](sampler)
    began, cpu = time.perf_counter(), cpu_seconds()
    best = run(trials, tempfile.mkdtemp())
    return {
        "ms": (time.perf_counter() - began) / trials * 1000,
        "cpu": (cpu_seconds() - cpu) / trials * 1000,
        "best": best,
    }


def measure(tuner: str, sampler: str, trials: int) -> dict[str, float]:
    python = [*ISOLATED, RAY_PYTHON] if tuner == "ray" else [sys.executable]
    command = [*python, "-m", "benchmarks.function_cost", "--one", tuner, sampler, str(trials)]
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"TMPDIR": folder}
        done = subprocess.run(command, cwd=Path(__file__).parents[1], env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{tuner} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(sampler: str, trials: int, repeats: int) -> list[dict[str, float]]:
    """Tunefork's medians and Optuna's. They take turns, so that a slow spell of the machine affects both."""
    rounds = [[measure(tuner, sampler, trials) for tuner in ("tunefork", "optuna")] for _ in range(repeats)]
    return [{key: statistics.median(run[key] for run in runs) for key in runs[0]} for runs in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-ray", action="store_true")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(time_one_call(*options.one[:2], int(options.one[2]))))
        return
    ray = None if options.no_ray else measure("ray", "random", min(*options.trials, MAX_RAY_TRIALS))["ms"]
    print("| Samplers | Trials | Tunefork, ms | Optuna, ms | Share | Share of Ray Tune | CPU, ms | Best value |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    is_met = True
    for sampler in ("default", "random"):
        totals = []
        for trials in options.trials:
            ours, theirs = compare(sampler, trials, options.repeats)
            totals.append((trials, ours["ms"] * trials, theirs["ms"] * trials))
            is_met &= ours["ms"] <= theirs["ms"] and (ray is None or ours["ms"] <= ray / 2)
            of_ray = "" if ray is None else f"{ours['ms'] / ray:.2f} of {ray:.3g} ms"
            print(
                f"| {sampler} | {trials:,} | {ours['ms']:.3g} | {theirs['ms']:.3g} | {ours['ms'] / theirs['ms']:.2f} "
                f"| {of_ray} | {ours['cpu']:.3g} / {theirs['cpu']:.3g} | {ours['best']:.2g} / {theirs['best']:.2g} |",
                flush=True,
            )
        added, ours_more, theirs_more = (last - first for first, last in zip(totals[0], totals[-1], strict=True))
        if added:
            times = f"{ours_more / added:.3g} | {theirs_more / added:.3g} | {ours_more / theirs_more:.2f}"
            print(f"| {sampler} | each one more | {times} | | | |")
    sys.exit(0 if is_met else 1)


if __name__ == "__main__":
    main()
