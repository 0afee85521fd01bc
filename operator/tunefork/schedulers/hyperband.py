"""The `hyperband` scheduler."""

from bisect import bisect_left, insort
from collections import defaultdict
from typing import Annotated

from pydantic import Field

from tunefork.plugins import Steps, StudySpec, StudyView, TrialState, TrialView, Values
from tunefork.plugins.scheduler import Capability, Continue, Decision, Prune, Scheduler
from tunefork.plugins.views import Row
from tunefork.schedulers.common.comparing import report_step
from tunefork.schedulers.common.reserve import require_last_step
from tunefork.schedulers.common.rungs import RungOptions, crossed, reason_to_prune, rungs_for

GOLDEN_RATIO = (5**0.5 - 1) / 2


class HyperbandOptions(RungOptions):
    """The options of the `hyperband` scheduler."""

    brackets: Annotated[int, Field(ge=1)] | None = None
    """How many brackets to run, starting with the one that prunes earliest. If unset, all run, and the last never
    prunes."""


class Hyperband(Scheduler):
    """Runs several `asha` brackets at once. Each starts pruning one rung later, which protects slow starters.

    This is Hyperband (Li et al. 2018). A trial's number assigns it to a bracket, in the paper's proportions at any
    parallelism, and it is ranked only within that bracket. Objectives and constraints rank as in `asha`.

    `reduction` and `minSteps` place the rungs, and `brackets` limits how many brackets run. A trial that reports NaN
    fails, and leaves every rung. Replayable.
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
        # The ended trials' rows by bracket and rung, which never change.
        self._rows: defaultdict[tuple[int, int], list[Row]] = defaultdict(list)
        self._ended_seen = 0

    def describe(self) -> str:
        firsts = (str(bracket[0]) if bracket else "never" for bracket in self._brackets)
        return f"{len(self._brackets)} brackets, which first prune at {self.spec.unit} {', '.join(firsts)}"

    def bracket_of(self, number: int) -> int:
        """Multiples of the golden ratio spread evenly, so any range of trials is divided in proportion."""
        return bisect_left(self._shares, number * GOLDEN_RATIO % 1)

    def on_report(self, study: StudyView, trial: TrialView, step: int, values: Values) -> Decision:
        bracket = self.bracket_of(trial.number)
        for rung in crossed(self._brackets[bracket], trial, step):
            if why := reason_to_prune(study, rung, trial, step, self._reduction, self._standing(study, bracket, rung)):
                return Prune(f"in bracket {bracket + 1}, {why}")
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
