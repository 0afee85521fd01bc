from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice
from math import ceil

from tunefork.plugins import (
    Capability,
    Continue,
    Decision,
    Pause,
    Prune,
    Scheduler,
    Steps,
    StudySpec,
    StudyView,
    TrialView,
    Values,
)
from tunefork.schedulers.common.comparing import rank_keys, violation_at
from tunefork.schedulers.common.reserve import BudgetReserve, require_last_step
from tunefork.schedulers.common.rungs import (
    RungOptions,
    crossed,
    explain_rank,
    rank_among,
    rank_for_pruning,
    ranks_by_loss_alone,
    rungs_for,
)


class AshaOptions(RungOptions):
    promote: bool = False
    """Pause a trial that misses the cut instead of pruning it, and resume it if later trials lift it into the top."""


class Asha(Scheduler):
    """Asynchronous successive halving (Li et al. 2020): at each rung, only the best third so far go on.

    The others are pruned, and ties go on. With `promote` they are paused, a free slot resumes the best trial of
    the highest rung that has earned a place, and the end of the budget trains the leader to its last step.
    Several objectives are ranked by non-dominated sorting, and a trial that breaks a constraint at a rung ranks
    behind all that keep them there. Replayable. A trial that reports NaN fails, and leaves every rung.
    """

    options_model = AshaOptions
    capabilities = frozenset({Capability.SEEDS, Capability.ASK_TELL})

    def __init__(self, options: AshaOptions, spec: StudySpec) -> None:
        super().__init__(options, spec)
        self._reduction, self._promotes = options.reduction, options.promote
        self._rungs = rungs_for(options, spec)
        self.decision_steps = Steps(at=self._rungs)
        if options.promote:
            require_last_step(spec)
            self.checkpoint_steps = self.decision_steps

    def on_report(self, study: StudyView, trial: TrialView, step: int, values: Values) -> Decision:
        rungs = crossed(self._rungs, trial, step)
        if rungs and self._promotes:
            return self._promote_or_pause(study, trial, step, rungs[-1])
        for rung in rungs:
            rank, count = rank_for_pruning(study, rung, trial, step)
            if rank > (quota := ceil(count / self._reduction)):
                return Prune(explain_rank(study, trial, step, rank, count, quota))
        return Continue()

    def resume_candidates(self, study: StudyView) -> Iterator[int]:
        if not self._promotes:
            return
        reserve = self._reserve(study)
        if reserve.must_finish:
            yield reserve.must_finish.number
        for rung in reversed(self._rungs):
            for number in self._top(study, rung, self._quota(study, rung)):
                trial = study.paused.get(number)
                if trial and self._rung_of(trial) == rung and reserve.allows(trial):
                    yield number

    def admits_trial(self, study: StudyView) -> bool:
        return not self._promotes or self._reserve(study).allows(None)

    def _promote_or_pause(self, study: StudyView, trial: TrialView, step: int, rung: int) -> Decision:
        reserve, places = self._reserve(study, trial), self._quota(study, rung)
        if trial is reserve.must_finish:
            return Continue()
        if trial.number in self._top(study, rung, places):
            return Continue() if reserve.allows(trial) else Pause(reserve.why())
        rows = study.standing(rung)
        rank = max(rank_among(study, rows, rung, trial, step), places + 1)  # Among equals, the earlier goes on.
        return Pause(explain_rank(study, trial, step, rank, len(rows), places))

    def _quota(self, study: StudyView, rung: int) -> int:
        """Rounded down while more trials may come. Then it is rounded up, so that the best reaches the end."""
        share = len(study.standing(rung)) / self._reduction
        return int(share) if study.can_sample else ceil(share)

    def _top(self, study: StudyView, rung: int, count: int) -> list[int]:
        rows = study.standing(rung)
        if ranks_by_loss_alone(self.spec):
            return [number for _, number in rows[:count]]
        if len(self.spec.objectives) == 1:
            feasible = (number for _, number in rows if not violation_at(study, study.trials[number], rung))
            if len(top := list(islice(feasible, count))) == count:
                return top
        return list(islice(rank_keys(study, rows, rung), count))

    def _rung_of(self, trial: TrialView) -> int:
        reached = bisect_right(self._rungs, trial.step)
        return self._rungs[reached - 1] if reached else 0

    def _reserve(self, study: StudyView, deciding: TrialView | None = None) -> BudgetReserve:
        def candidates() -> Iterator[TrialView]:
            """The unfinished trials that no other has beaten at their last rung, furthest first."""
            for rung in reversed(self._rungs):
                for number in self._top(study, rung, 1):
                    trial = study.paused.get(number) or study.active.get(number)
                    if trial and self._rung_of(trial) == rung:
                        yield trial

        return BudgetReserve(study, self, candidates, deciding)
