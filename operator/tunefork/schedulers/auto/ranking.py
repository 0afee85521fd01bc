"""Ranks the trials of a study by their forecasts, and puts a forecast into words."""

import math
from typing import NamedTuple

import numpy as np

from tunefork.numerics import Flags
from tunefork.numerics.curves.forecasts import Forecasts
from tunefork.plugins import StudyView, TrialView

# Trials are ordered by their forecast less the first number of standard deviations. A trial is hopeless if a finished
# one beats its forecast less the second number.
OPTIMISM, HOPELESS = 1.0, 2.0


class Candidate(NamedTuple):
    """A running or paused trial that has a forecast."""

    trial: TrialView
    is_paused: bool
    # Its row in the forecasts' arrays, and how many of their steps it has passed.
    row: int
    level: int
    may_win: bool
    is_hopeless: bool


class ForecastRanking:
    """Compares the trials at one moment."""

    def __init__(self, study: StudyView, forecasts: Forecasts | None) -> None:
        # By trial number, with the most promising first.
        self.candidates: dict[int, Candidate] = {}
        if forecasts is None:
            return
        self._spec, self._forecasts, self._ends = study.spec, forecasts, forecasts.of_trials
        self._means, self._is_own = self._ends.scalar_bounds(0), forecasts.numbers >= 0
        self._is_feasible = self._is_own & ~forecasts.failed & (self._ends.feasibility > 0.5)
        may_win, is_hopeless = (~self._is_beaten(OPTIMISM)).tolist(), self._is_beaten(HOPELESS).tolist()
        numbers, levels = forecasts.numbers.tolist(), forecasts.levels.tolist()
        for index in np.lexsort((self._ends.means[:, 0], self._ends.scalar_bounds(OPTIMISM))).tolist():
            paused = study.paused.get(numbers[index])
            if trial := paused or study.active.get(numbers[index]):
                self.candidates[trial.number] = Candidate(
                    trial, paused is not None, index, levels[index], may_win[index], is_hopeless[index]
                )

    def rank(self, candidate: Candidate, *, overall: bool = False) -> tuple[int, int]:
        """The rank of its forecast from 1, and among how many: those that got as far, or all. Equals share a rank."""
        peers = self._means[self._is_own if overall else self._peers(candidate)]
        return int((peers < self._means[candidate.row]).sum()) + 1, len(peers)

    def leads(self, candidate: Candidate) -> bool:
        """Whether no trial did better at its rung in some objective, of those that may meet the constraints."""
        losses = self._forecasts.values[:, candidate.level, : len(self._spec.objectives)]
        is_behind = (losses[self._is_feasible] < losses[candidate.row]).any(axis=0)
        return bool(self._is_feasible[candidate.row] and not is_behind.all())

    def describe(self, candidate: Candidate) -> str:
        """The forecast in words. Its range is one deviation either way."""
        ends, (rank, count) = self._ends, self.rank(candidate)
        among = f"{rank} of the {count} that got this far"
        if len(self._spec.objectives) > 1:
            among += ", by non-dominated sorting"
        if self._forecasts.finished.any():
            ranges = (self._range(candidate, index) for index in range(len(self._spec.objectives)))
            text = f"is forecast to end at {', '.join(ranges)}, which ranks {among}"
        else:
            # Until a trial has finished, the model knows how trials differ but not at what level they end.
            reach = ends.means[candidate.row, 0] + ends.deviations[candidate.row, 0] * np.array([-1, 1])
            ahead = (ends.means[self._peers(candidate), :1] < reach).sum(axis=0).tolist()
            low, high = min(ahead[0] + 1, rank), max(ahead[1], rank)
            text = f"is forecast to end in place {among}" + (f" (likely {low} to {high})" if low < high else "")
        if self._spec.constraints:
            text += f", with a {ends.feasibility[candidate.row]:.0%} chance of meeting the constraints"
        return text

    def _range(self, candidate: Candidate, objective: int) -> str:
        middle = self._ends.means[candidate.row, objective]
        deviation = self._ends.deviations[candidate.row, objective]
        sign, scale = self._spec.objectives[objective].sign, self._forecasts.scales[objective]
        mean, best, worst = (sign * scale.unwarp(float(middle + each * deviation)) for each in (0, -1, 1))
        if math.isfinite(worst):
            return f"{mean:.4g} (likely {min(best, worst):.4g} to {max(best, worst):.4g})"
        return f"no better than {best:.4g}" if math.isfinite(best) else "a score far behind the others"

    def _is_beaten(self, optimism: float) -> Flags:
        """Whether a finished trial is better in every objective, even if each ends that many deviations better."""
        bounds = self._ends.bounds(optimism)
        is_beaten: Flags = (bounds[self._forecasts.finished & self._is_feasible, None] < bounds).all(axis=2).any(axis=0)
        return is_beaten

    def _peers(self, candidate: Candidate) -> Flags:
        peers: Flags = self._is_own & (self._forecasts.levels >= candidate.level)
        return peers
