"""Incremental summaries of curves, so that a decision reads only the new points."""

import math
from collections.abc import Callable, Reversible
from itertools import islice
from typing import Protocol, cast

from tunefork.plugins import StudySpec, TrialView, Values


class Summary(Protocol):
    """Anything that is computed from a curve, one step at a time."""

    def add(self, step: float, values: Values) -> None: ...


class Summaries[S: Summary]:
    """Keeps a summary for each trial. It is only a cache, since a summary depends on the trial's curve alone."""

    def __init__(self, make: Callable[[], S]) -> None:
        self._make = make
        # The curve's revision and length when it was last read, and its summary.
        self._known: dict[int, tuple[int, int, S]] = {}

    def of(self, trial: TrialView) -> S:
        known = self._known.get(trial.number)
        _, read, summary = known if known and known[0] == trial.revision else (0, 0, self._make())
        newest_first = reversed(cast("Reversible[float]", trial.curve))
        for step in reversed(list(islice(newest_first, len(trial.curve) - read))):
            summary.add(step, trial.curve[step])
        self._known[trial.number] = trial.revision, len(trial.curve), summary
        return summary

    def forget(self, trial: TrialView) -> None:
        self._known.pop(trial.number, None)


class BestLosses:
    """Each objective's lowest loss so far, and how many steps ago one last fell by more than `min_gain`."""

    def __init__(self, spec: StudySpec, min_gain: float = 0) -> None:
        self._objectives, self._min_gain = spec.objectives, min_gain
        self.losses = [math.inf] * len(spec.objectives)
        self.stale = 0

    def add(self, step: float, values: Values) -> None:
        self.stale += 1
        for index, objective in enumerate(self._objectives):
            if (loss := objective.sign * values[objective.metric]) < self.losses[index] - self._min_gain:
                self.losses[index], self.stale = loss, 0
