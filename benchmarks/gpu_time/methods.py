"""Each method by name, and what is kept of one run of it."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

from benchmarks.gpu_time.ablations import ABLATIONS
from benchmarks.gpu_time.peers import Optuna, SyneTune, run_peer
from benchmarks.gpu_time.task import Report, Setting, Task
from tunefork.testing import simulate

# In average full trainings.
PEERS_BUDGETS = (5, 7, 10, 14, 20, 28, 40, 56, 80)
PEERS = {
    "syne-tune-asha-cqr": SyneTune,
    "optuna-gp": partial(Optuna, "GPSampler", "none"),
    "optuna-gp-asha": partial(Optuna, "GPSampler", "asha"),
    "optuna-random-asha": partial(Optuna, "RandomSampler", "asha"),
    "optuna-tpe-hyperband": partial(Optuna, "TPESampler", "hyperband"),
    "optuna-tpe-median": partial(Optuna, "TPESampler", "median"),
}
OURS = {
    "auto": {"sampler": {"auto": {}}, "scheduler": {"auto": {}}, "checkpoints": {"size": "1Gi"}},
    "auto-pruning": {"sampler": {"auto": {}}, "scheduler": {"auto": {}}},
    "tpe-auto": {"sampler": {"tpe": {}}, "scheduler": {"auto": {}}, "checkpoints": {"size": "1Gi"}},
    "auto-asha": {"sampler": {"auto": {}}, "scheduler": {"asha": {}}, "checkpoints": {"size": "1Gi"}},
    "auto-unscheduled": {"sampler": {"auto": {}}},
}
OURS["auto-in-code"] = OURS["auto"] | {"parameters": []}
OURS |= dict.fromkeys(ABLATIONS, OURS["auto"])


def measure(method: str, task: Task, seed: int, setting: Setting, budgets: Sequence[int]) -> dict[int, float]:
    """For each budget, the share of configurations that end better than the model that `best` names."""
    if method in PEERS:
        # A peer does not know its budget, so a shorter run is the start of a longer one.
        reports = run_peer(PEERS[method](task, seed), task, seed, setting, max(budgets))
        scores = {each: _best_by(each, reports, task) for each in PEERS_BUDGETS if each <= max(budgets)}
    else:
        with ExitStack() as stack:
            for name, value in ABLATIONS[method].patches.items() if method in ABLATIONS else ():
                stack.enter_context(patch(name, value))
            scores = {each: run_ours(OURS[method], task, seed, setting, each).best.values["score"] for each in budgets}
    return {budget: float(f"{task.share_ahead(score):.4g}") for budget, score in scores.items()}


def run_ours(fields: dict, task: Task, seed: int, setting: Setting, budget: float):
    spec = {
        "objectives": [{"metric": "score", "direction": task.direction}],
        "parameters": task.parameters,
        "resource": {"unit": "epoch", "max": task.steps},
        "budget": {"gpuHours": budget * task.full_seconds / 3600},
        "parallelism": setting.workers,
        "seed": seed,
    }

    def train(params):
        if fields.get("parameters") == []:
            task.suggest(params)
        seconds, scores = task.train(params, seed)
        return [(each, {"score": score}) for each, score in zip(seconds.tolist(), scores.tolist(), strict=True)]

    step = task.step_seconds
    result = simulate({"spec": spec | fields}, train, setting.switch * step, save_seconds=setting.save * step)
    if not result.succeeded or "SchedulerError" in result.state.warnings:
        raise RuntimeError(f"the study went wrong: {result.state.outcome} {result.state.warnings}")
    return result


def _best_by(budget: float, reports: list[Report], task: Task) -> float:
    """The rule of `tunefork best`: trials that ran to their end, then the furthest step, and then the score."""
    latest = {each.trial: each for each in reports if each.cost <= budget}
    scored = (each for each in latest.values() if math.isfinite(each.score))
    return min(scored, key=lambda each: (-math.inf if each.is_last else -each.step, task.sign * each.score)).score
