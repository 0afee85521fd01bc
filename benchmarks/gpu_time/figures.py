"""From stored runs to figures with their uncertainty."""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np

RESAMPLES = 1000


class Estimate(NamedTuple):
    """A figure, and the same for each resample of the runs."""

    value: float
    resampled: np.ndarray

    @classmethod
    def from_logs(cls, logs: np.ndarray) -> Estimate:
        return cls(float(np.exp(logs[0])), np.exp(logs[1:]))

    @property
    def interval(self) -> np.ndarray:
        return np.quantile(self.resampled, [0.025, 0.975])

    def __format__(self, form: str) -> str:
        low, high = self.interval
        return f"{self.value:{form}} ({low:{form}} to {high:{form}})"


class Scores:
    """A method's score at each budget: the geometric mean of the share of configurations ahead.

    Each task counts equally. Where only some runs reach a budget, their gain since the budget before is used.
    `logs` has a column for each budget. Its first row is the estimate, and the others resample each task's runs.
    """

    def __init__(self, runs: list[dict], seed: int = 0) -> None:
        self.budgets = sorted({int(budget) for run in runs for budget in run["ahead"]})
        self.counts = {budget: sum(str(budget) in run["ahead"] for run in runs) for budget in self.budgets}
        by_task, rng = defaultdict(list), np.random.default_rng(seed)
        for run in runs:
            logs = [np.log(run["ahead"].get(str(budget), np.nan)) for budget in self.budgets]
            by_task[run["task"], len(run["ahead"])].append([logs[0], *(b - a for a, b in pairwise(logs))])
        sums, sizes = defaultdict(float), defaultdict(int)
        for (task, _), rows in by_task.items():
            gains, count = np.array(rows), len(rows)
            # A bootstrap of few runs is too narrow by this factor.
            widened = gains.mean(axis=0) + (gains - gains.mean(axis=0)) * np.sqrt(count / max(count - 1, 1))
            draws = np.vstack([np.arange(count), rng.integers(count, size=(RESAMPLES, count))])
            sums[task] += np.nan_to_num(widened)[draws].sum(axis=1)
            sizes[task] += (~np.isnan(gains)).sum(axis=0)
        self.logs = np.mean([sums[task] / sizes[task] for task in sums], axis=0).cumsum(axis=1)

    def logs_at(self, budget: int) -> np.ndarray:
        return self.logs[:, self.budgets.index(budget)]

    def at(self, budget: int) -> Estimate:
        return Estimate.from_logs(self.logs_at(budget))

    def log_budgets_for(self, targets: np.ndarray) -> np.ndarray:
        """The budget that gives each score, or infinity if none that was measured does."""
        pairs = zip(np.minimum.accumulate(self.logs, axis=1), targets, strict=True)
        return np.array([np.interp(-target, -curve, np.log(self.budgets), right=np.inf) for curve, target in pairs])


def largest_shared_budget(peers: list[Scores]) -> int:
    return min(peer.budgets[-1] for peer in peers)


def log_lead(ours: Scores, peers: list[Scores], budget: int) -> np.ndarray:
    """The budget that the best peer needs for our score, divided by ours.

    Nothing is extrapolated: it is capped at the largest budget that every peer was given, and is then a lower bound.
    """
    needed = np.min([peer.log_budgets_for(ours.logs_at(budget)) for peer in peers], axis=0)
    return np.minimum(needed, np.log(largest_shared_budget(peers))) - np.log(budget)
