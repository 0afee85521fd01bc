"""The trials of a study compared by their forecasts, at one moment."""

import math
from typing import NamedTuple

import numpy as np

from tunefork.numerics import Flags
from tunefork.numerics.curves.forecasts import Forecasts
from tunefork.plugins import StudyView, TrialView

# A trial's promise is its forecast less this many deviations. It is hopeless if even this many would not win.
OPTIMISM, HOPELESS = 1.0, 2.7


class Entry(NamedTuple):
    """A trial that can still go on."""

    trial: TrialView
    is_paused: bool
    # Its place in the forecasts' arrays, and how many of their steps it has passed.
    place: int
    level: int
    may_win: bool
    is_hopeless: bool


class Race:
    def __init__(self, study: StudyView, forecasts: Forecasts | None) -> None:
        # By trial number, with the most promising first.
        self.entries: dict[int, Entry] = {}
        if forecasts is None:
            return
        self._spec, self._forecasts, self._ends = study.spec, forecasts, forecasts.of_trials
        self._merits, self._is_own = self._ends.merits(0), forecasts.numbers >= 0
        self._is_feasible = self._is_own & ~forecasts.failed & (self._ends.feasibility > 0.5)
        may_win, is_hopeless = (~self._is_beaten(OPTIMISM)).tolist(), self._is_beaten(HOPELESS).tolist()
        numbers, levels = forecasts.numbers.tolist(), forecasts.levels.tolist()
        for place in np.lexsort((self._ends.means[:, 0], self._ends.merits(OPTIMISM))).tolist():
            paused = study.paused.get(numbers[place])
            if trial := paused or study.active.get(numbers[place]):
                self.entries[trial.number] = Entry(
                    trial, paused is not None, place, levels[place], may_win[place], is_hopeless[place]
                )

    def rank(self, entry: Entry, *, overall: bool = False) -> tuple[int, int]:
        """The rank of its forecast from 1, and among how many: those that got as far, or all. Equals share a rank."""
        rivals = self._merits[self._is_own if overall else self._rivals(entry)]
        return int((rivals < self._merits[entry.place]).sum()) + 1, len(rivals)

    def leads(self, entry: Entry) -> bool:
        """Whether no trial did better at its rung in some objective, of those that may keep the constraints."""
        losses = self._forecasts.values[:, entry.level, : len(self._spec.objectives)]
        is_behind = (losses[self._is_feasible] < losses[entry.place]).any(axis=0)
        return bool(self._is_feasible[entry.place] and not is_behind.all())

    def outlook(self, entry: Entry) -> str:
        """The forecast in words. Its range is one deviation either way."""
        ends, (rank, count) = self._ends, self.rank(entry)
        among = f"{rank} of the {count} that got this far"
        if len(self._spec.objectives) > 1:
            among += ", by non-dominated sorting"
        if self._forecasts.finished.any():
            ranges = (self._range(entry, index) for index in range(len(self._spec.objectives)))
            text = f"is forecast to end at {', '.join(ranges)}, which ranks {among}"
        else:
            # Until a trial has finished, the model knows how trials differ but not at what level they end.
            reach = ends.means[entry.place, 0] + ends.deviations[entry.place, 0] * np.array([-1, 1])
            ahead = (ends.means[self._rivals(entry), :1] < reach).sum(axis=0).tolist()
            low, high = min(ahead[0] + 1, rank), max(ahead[1], rank)
            text = f"is forecast to end in place {among}" + (f" (likely {low} to {high})" if low < high else "")
        if self._spec.constraints:
            text += f", with a {ends.feasibility[entry.place]:.0%} chance of keeping the constraints"
        return text

    def _range(self, entry: Entry, objective: int) -> str:
        middle, deviation = self._ends.means[entry.place, objective], self._ends.deviations[entry.place, objective]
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

    def _rivals(self, entry: Entry) -> Flags:
        rivals: Flags = self._is_own & (self._forecasts.levels >= entry.level)
        return rivals
