"""Reserves the end of a budget of steps, time or GPU hours for finishing the most promising trials."""

import math
from collections.abc import Sequence

from tunefork.numerics.curves.lengths import Lengths
from tunefork.plugins import StudyView, TrialState, TrialView
from tunefork.schedulers.common.reserve import TIME_MARGIN, WorkLeft

# A fresh trial starts only if the budget can finish it and this many of the most promising.
FINALISTS = 2
# Once the study has a finished model, an overrun costs little, so less spare time is reserved.
LATE_TIME_MARGIN = 1.05


class FinishingPlan:
    """Decides when to stop starting trials, and which ones the rest of the budget can finish.

    `candidates` are the unfinished trials, most promising first. `deciding` is the one that awaits a decision.
    """

    def __init__(
        self,
        study: StudyView,
        rungs: tuple[int, ...],
        lengths: Lengths,
        candidates: Sequence[TrialView],
        deciding: TrialView | None,
    ) -> None:
        self._study, self._lengths, self._left = study, lengths, WorkLeft(study)
        self._margin = LATE_TIME_MARGIN if lengths.any_finished else TIME_MARGIN
        self._candidates = candidates
        # A running trial cannot be stopped before its next rung, so that much counts as spent.
        self._committed = {
            each.number: self._share(each, next((rung for rung in rungs if rung > each.step), math.inf))
            for each in study.active.values()
            if each is not deciding
        }
        self._free = 1 - sum(self._committed.values())
        wanted = [*candidates[:FINALISTS], *([None] if study.can_sample else [])]
        self.is_finishing = sum(map(self._to_finish, wanted)) > self._free

    def finalists(self) -> list[TrialView]:
        """The most promising trials that fit. If none does, the one nearest to its end, which may still finish."""
        chosen, free = [], self._free
        for trial in self._candidates:
            if (share := self._to_finish(trial)) <= max(free, 0):
                chosen.append(trial)
                free -= share
        return chosen or sorted(self._candidates, key=lambda each: self._seconds(each, math.inf))[:1]

    def _to_finish(self, trial: TrialView | None) -> float:
        if self._seconds(trial, math.inf) > self._left.clock:
            return math.inf
        return self._share(trial, math.inf) - (self._committed.get(trial.number, 0.0) if trial else 0.0)

    def _share(self, trial: TrialView | None, until: float) -> float:
        """How much of what is left it takes to train the trial, or a fresh one, up to that step or its end."""
        spec, left = self._study.spec, self._left
        pod_seconds = min(left.pod_seconds, left.clock * spec.parallelism)
        shares = self._steps(trial, until) / max(left.steps, 1e-9), self._seconds(trial, until) / max(pod_seconds, 1e-9)
        return spec.seeds * max(shares)

    def _steps(self, trial: TrialView | None, until: float) -> float:
        return max(min(until, self._lengths.of(trial)) - (trial.step if trial else 0), 0)

    def _seconds(self, trial: TrialView | None, until: float) -> float:
        is_started = trial is not None and trial.state is TrialState.RUNNING and trial.step > trial.first_step
        start = 0.0 if is_started else self._study.switch_seconds or 0.0
        return self._margin * (start + self._steps(trial, until) * self._left.pace(trial))
