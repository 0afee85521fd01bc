"""From stored runs to figures with their uncertainty."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from benchmarks.gpu_time.task import Setting

RESAMPLES = 4000
# Shares are measured on a finite sample, and a geometric mean cannot take 0.
SMALLEST_SHARE = 1e-4


class Estimate(NamedTuple):
    """A geometric mean, and the same for each resample of the runs."""

    value: float
    resampled: np.ndarray

    def over(self, other: Estimate) -> Estimate:
        return Estimate(self.value / other.value, self.resampled / other.resampled[::-1])

    @property
    def interval(self) -> np.ndarray:
        return np.quantile(self.resampled, [0.025, 0.975])

    def __format__(self, form: str) -> str:
        low, high = self.interval
        return f"{self.value:{form}} ({low:{form}} to {high:{form}})"


def estimate(runs: list[dict], figure) -> Estimate:
    """Each task counts equally, and the bootstrap draws runs within each task."""
    logs, rng = defaultdict(list), np.random.default_rng(0)
    for run in runs:
        logs[run["task"]].append(np.log(figure(run)))
    resampled = []
    for each in map(np.array, logs.values()):
        # A bootstrap of few runs is too narrow by this factor.
        widened = each.mean() + (each - each.mean()) * np.sqrt(len(each) / max(len(each) - 1, 1))
        resampled.append(rng.choice(widened, (RESAMPLES, len(each))).mean(axis=1))
    return Estimate(np.exp(np.mean([np.mean(each) for each in logs.values()])), np.exp(np.mean(resampled, axis=0)))


def cost(runs: list[dict], share: float, setting: Setting) -> Estimate:
    """Until a report first reached the top `share`. A miss counts as the whole budget."""
    return estimate(runs, lambda run: next((at for at, ahead in run["records"] if ahead <= share), setting.budget))


def misses(runs: list[dict], share: float) -> int:
    return sum(run["records"][-1][1] > share for run in runs)


def take_home_score(runs: list[dict], budget: int) -> float:
    tasks = {run["task"] for run in runs}
    return np.mean([np.mean([run["best"][str(budget)][0] for run in runs if run["task"] == each]) for each in tasks])


def take_home_share(runs: list[dict], budget: int) -> Estimate:
    return estimate(runs, lambda run: max(run["best"][str(budget)][1], SMALLEST_SHARE))
