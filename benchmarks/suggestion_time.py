"""Time per suggestion on 10 floats as history grows, beside Optuna and rustuna, all with default options.

Prints a Markdown table, and exits 1 if a sampler takes more than half of Optuna's time.
"""

import argparse
import gc
import sys
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np
import optuna
import rustuna
import torch
from threadpoolctl import threadpool_limits

from tunefork.engine.engine import Engine
from tunefork.engine.events import TrialCreated
from tunefork.engine.inputs import Ask
from tunefork.plugins import TrialState
from tunefork.spec.manifest import parse_manifest
from tunefork.spec.study import API_VERSION
from tunefork_sidecar import wire

NAMES = [f"x{index}" for index in range(10)]
# Optuna's GP is cubic in the history, so it is not run on the longest ones.
SIZES = {"tpe": (100, 1_000, 10_000), "gpEi": (50, 200, 1_000, 10_000)}
MAX_OPTUNA_GP = 200
# gpEi refits at least every 16 trials, so this many in a row include their share of refits.
TIMED = 16

Params = dict[str, float]
# Asks for one point, tells its loss, and returns the processor seconds that asking took.
Trial = Callable[[], float]


def loss(params: Params) -> float:
    x = np.array([params[name] for name in NAMES])
    return float(((x - 0.3) ** 2).sum() + 0.1 * np.sin(10 * x).sum())


def tunefork_trials(sampler: str, history: list[Params], seed: int) -> Trial:
    """Times the engine's whole step: the sampler, checking its answer, and creating the trial."""
    spec = {
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "parameters": [{"name": name, "float": {"low": 0, "high": 1}} for name in NAMES],
        "budget": {"trials": 10**6},
        "sampler": {sampler: {}},
        "seed": seed,
    }
    study = parse_manifest({"apiVersion": API_VERSION, "kind": "Study", "metadata": {"name": "timed"}, "spec": spec})
    engine = Engine.open(study.name, study.spec, 0, scripted=True)

    def trial(*given: TrialCreated) -> float:
        began = time.process_time()
        engine.step(0, [*given, Ask()])
        seconds = time.process_time() - began
        (run,) = engine.state.live.values()
        report = wire.Report(run.number, 2, 1, 1, {"loss": loss(dict(run.trial.params))}, None)
        engine.step(0, [wire.Started(run.number, 1, 0), report, wire.Exited(run.number, 3, 1, 0, "", False)])
        return seconds

    for params in history:
        trial(TrialCreated(params, [0]))
    assert engine.state.index.counts[TrialState.COMPLETED] == len(history)
    return trial


def peer_trials(study: Any) -> Trial:
    def trial() -> float:
        began = time.process_time()
        asked = study.ask()
        params = {name: asked.suggest_float(name, 0, 1) for name in NAMES}
        seconds = time.process_time() - began
        study.tell(asked.number, loss(params))
        return seconds

    return trial


def optuna_trials(sampler: str, history: list[Params], seed: int) -> Trial:
    kind = {"tpe": optuna.samplers.TPESampler, "gpEi": optuna.samplers.GPSampler}[sampler]
    study = optuna.create_study(sampler=kind(seed=seed))
    space = dict.fromkeys(NAMES, optuna.distributions.FloatDistribution(0, 1))
    study.add_trials(optuna.create_trial(params=each, distributions=space, value=loss(each)) for each in history)
    return peer_trials(study)


def rustuna_trials(sampler: str, history: list[Params], seed: int) -> Trial:
    study = rustuna.create_study(sampler=rustuna.samplers.TPESampler(seed=seed))
    space = dict.fromkeys(NAMES, rustuna.distributions.FloatDistribution(0, 1))
    for params in history:
        study.add_trial(rustuna.trial.create_trial(params=params, distributions=space, value=loss(params)))
    return peer_trials(study)


def milliseconds(sampler: str, size: int, seeds: int) -> dict[str, float]:
    """Each tuner's mean over consecutive suggestions centred on `size`, from the same random history."""
    tuners = {"Tunefork": tunefork_trials}
    if sampler == "tpe" or size <= MAX_OPTUNA_GP:
        tuners["Optuna"] = optuna_trials
    if sampler == "tpe":
        tuners["rustuna"] = rustuna_trials
    seconds: dict[str, list[float]] = {name: [] for name in tuners}
    for seed in range(seeds):
        rows = np.random.default_rng(seed).random((size - TIMED // 2 - 1, len(NAMES))).tolist()
        history = [dict(zip(NAMES, row, strict=True)) for row in rows]
        for name, prepare in tuners.items():
            trial = prepare(sampler, history, seed)
            trial()  # It pays for imports, and for reading the history for the first time.
            gc.collect()
            seconds[name] += [trial() for _ in range(TIMED)]
    return {name: 1000 * float(np.mean(each)) for name, each in seconds.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samplers", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
    torch.set_num_threads(1)
    threadpool_limits(1)
    print(f"Milliseconds per suggestion, beside Optuna {version('optuna')} and rustuna {version('rustuna')}.\n")
    print("| Sampler | Trials | Tunefork | Optuna | Share of Optuna's | rustuna |\n|---|--:|--:|--:|--:|--:|")
    is_slow = False
    for sampler in args.samplers:
        for size in SIZES[sampler]:
            times = milliseconds(sampler, size, args.seeds)
            share = times["Tunefork"] / times["Optuna"] if "Optuna" in times else None
            cells = [times["Tunefork"], times.get("Optuna"), share, times.get("rustuna")]
            print(f"| `{sampler}` | {size:,} |", *(f"{cell:.3g} |" if cell else "|" for cell in cells), flush=True)
            is_slow |= share is not None and share > 0.5
    return int(is_slow)


if __name__ == "__main__":
    sys.exit(main())
