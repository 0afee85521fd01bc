from bisect import bisect_left, insort
from collections import defaultdict
from math import ceil
from typing import Annotated

from pydantic import Field

from tunefork.plugins import (
    Capability,
    Continue,
    Decision,
    Prune,
    Scheduler,
    Steps,
    StudySpec,
    StudyView,
    TrialState,
    TrialView,
    Values,
)
from tunefork.plugins.views import Row
from tunefork.schedulers.common.comparing import report_step
from tunefork.schedulers.common.reserve import require_last_step
from tunefork.schedulers.common.rungs import RungOptions, crossed, explain_rank, rank_for_pruning, rungs_for

GOLDEN_RATIO = (5**0.5 - 1) / 2


class HyperbandOptions(RungOptions):
    brackets: Annotated[int, Field(ge=1)] | None = None
    """How many ladders to run, from the one that prunes soonest. Unset, all, down to one that never prunes."""


class Hyperband(Scheduler):
    """Hyperband (Li et al. 2018): several `asha` ladders at once, each beginning one rung later than the last.

    The later ladders protect trials that start slowly. A trial's number alone assigns it to a ladder, in the
    paper's proportions, so all are fed at any parallelism, and it is ranked only within its own. Objectives and
    constraints rank as in `asha`. Replayable. A trial that reports NaN fails, and leaves every rung.
    """

    options_model = HyperbandOptions
    capabilities = frozenset({Capability.SEEDS, Capability.ASK_TELL})

    def __init__(self, options: HyperbandOptions, spec: StudySpec) -> None:
        super().__init__(options, spec)
        require_last_step(spec)
        rungs, self._reduction = rungs_for(options, spec), options.reduction
        self._brackets = [rungs[skipped:] for skipped in range(len(rungs) + 1)][: options.brackets]
        sizes = [options.reduction ** len(bracket) / (len(bracket) + 1) for bracket in self._brackets]
        self._shares = [sum(sizes[: index + 1]) / sum(sizes) for index in range(len(sizes))]
        self.decision_steps = Steps(at=rungs)
        # The ended trials' rows by ladder and rung, which never change.
        self._rows: defaultdict[tuple[int, int], list[Row]] = defaultdict(list)
        self._ended_seen = 0

    def describe(self) -> str:
        firsts = (str(bracket[0]) if bracket else "never" for bracket in self._brackets)
        return f"{len(self._brackets)} ladders, which first prune at {self.spec.unit} {', '.join(firsts)}"

    def bracket_of(self, number: int) -> int:
        """Multiples of the golden ratio spread evenly, so any run of trials is shared out in proportion."""
        return bisect_left(self._shares, number * GOLDEN_RATIO % 1)

    def on_report(self, study: StudyView, trial: TrialView, step: int, values: Values) -> Decision:
        bracket = self.bracket_of(trial.number)
        for rung in crossed(self._brackets[bracket], trial, step):
            rank, count = rank_for_pruning(study, rung, trial, step, self._standing(study, bracket, rung))
            if rank > (quota := ceil(count / self._reduction)):
                return Prune(f"in ladder {bracket + 1}, {explain_rank(study, trial, step, rank, count, quota)}")
        return Continue()

    def _standing(self, study: StudyView, bracket: int, rung: int) -> list[Row]:
        for trial in study.ended[self._ended_seen :]:
            own = self.bracket_of(trial.number)
            for each in self._brackets[own] if trial.state is not TrialState.FAILED else ():
                if not _add_row(study, trial, each, self._rows[own, each]):
                    break
        self._ended_seen = len(study.ended)
        rows = self._rows[bracket, rung].copy()
        for trial in (*study.active.values(), *study.paused.values()):
            if self.bracket_of(trial.number) == bracket:
                _add_row(study, trial, rung, rows)
        return rows


def _add_row(study: StudyView, trial: TrialView, rung: int, rows: list[Row]) -> bool:
    """Adds the trial's row, if it has reached the rung."""
    if step := report_step(trial, rung):
        insort(rows, (study.losses(trial.curve[step]), trial.number))
    return step is not None
