import math
from collections.abc import Iterator

from tunefork.numerics.plateau import plateau
from tunefork.schedulers.auto_audit import Audits, may_catch_up
from tunefork.schedulers.auto_costs import relative_pace, repays_resuming
from tunefork.schedulers.auto_rungs import Rungs, without
from tunefork.schedulers.comparing import shown
from tunefork.schedulers.endgame import Endgame
from tunefork.schedulers.ladder import crossed, rank_among, verdict
from tunefork.schedulers.nop import Nop
from tunefork.seams import (
    AlgorithmState,
    Capability,
    Continue,
    Decision,
    Options,
    Pause,
    Prune,
    Scheduler,
    Steps,
    StudySpec,
    StudyView,
    TrialView,
    Values,
)

# A trial's rank is multiplied by its relative pace to this power, within these bounds.
THRIFT, MIN_HANDICAP, MAX_HANDICAP = 0.7, 0.5, 4.0
# A trial that misses the cut by more places than this is pruned, not paused, which frees its checkpoint.
NEAR_MISS = 4
# No trial leaves the first rung until this many have reached it.
MIN_FIELD = 6
# Past this many rungs, a trial waits while this share of the workers train better ones.
SHORT_RUNGS, AHEAD_SHARE = 2, 0.25


class Auto(Scheduler):
    """Successive halving (Li et al. 2020) that fits itself to the study, with nothing to set.

    Rungs double. 30% go on from the first, half from the second and about a fifth from each of the others, and a
    trial with slow steps needs a better rank. With `checkpoints`, a near miss is paused and can be resumed, and a
    good trial waits while a better one is running. A trial that has not saved is only ever pruned. Ties go on,
    and trials that sit at one loss and never learn rank behind the rest.

    It measures what a start costs, and leaves out the rungs and the resumes that would not repay it. Now and then a
    slow starter runs on, and if such trials overtake the others, any trial that may still catch up goes on. The end
    of the budget is kept to train the best trial to its last step. With no `resource` it stops nothing.

    Several objectives are ranked by non-dominated sorting, and a trial that breaks a constraint ranks behind all
    that keep them. Replayable, given the same timings. A trial that reports NaN fails, and leaves every rung.
    """

    capabilities = frozenset({Capability.SEEDS, Capability.ASK_TELL})

    def __init__(self, options: Options, spec: StudySpec) -> None:
        super().__init__(options, spec)
        self._rungs = Rungs(spec)
        self._audits = Audits()
        self.decision_steps = Steps(at=self._rungs.steps)
        if spec.checkpoints and spec.seeds == 1 and spec.last_step:
            self.checkpoint_steps = self.decision_steps
        # The endgame plans between checkpoint steps, but a trial can be stopped at a rung even if it cannot save.
        self._stops = Nop(options, spec)
        self._stops.checkpoint_steps = self.decision_steps

    def describe(self) -> str:
        if not self.decision_steps:
            return "stops nothing, because trials have no steps to skip"
        if self.checkpoint_steps:
            return "pauses and resumes the trials that save, and prunes the others"
        return "only prunes, because pausing needs `checkpoints`, `resource.max` and one seed"

    def state(self) -> AlgorithmState | None:
        return AlgorithmState("auto-audits", 1, self._audits.begun)

    def restore_state(self, state: AlgorithmState) -> None:
        self._audits = Audits(state.expect("auto-audits", 1))

    def on_report(self, study: StudyView, trial: TrialView, step: int, values: Values) -> Decision:
        in_use = self._rungs.in_use(study)
        if not (passed := crossed(in_use, trial, step)) or step >= (self.spec.last_step or math.inf):
            return Continue()
        rung, can_pause = passed[-1], bool(self.checkpoint_steps) and trial.has_checkpoint(step)

        # 1. The end of the budget belongs to the leader.
        if endgame := self._endgame(study, trial):
            if trial is endgame.urgent:
                return Continue("the rest of the budget is kept to finish it")
            if not endgame.allows(trial):
                return Pause(endgame.why()) if can_pause else Prune(endgame.why())

        # 2. A slow starter that is being audited is not judged by its rank.
        is_hopeful = may_catch_up(study, trial)
        if is_hopeful and self._audits.spares(study, trial, in_use[0]):
            return Continue("it started slowly, and runs on to test whether early ranks mislead")

        # 3. Any other must make the cut, which is rounded up if there is no second chance.
        rows, idle = study.standing(rung), self._rungs.idle(study, rung, plateau(study))
        ranked_at = self._rungs.ranked_step(study, trial, step)
        places, place = self._rungs.places(study, rung, idle), rank_among(study, rows, rung, trial, ranked_at)
        rank = without(idle, place, len(rows))
        would_resume = can_pause and study.can_sample and repays_resuming(study, rung)
        allowed = _rank_allowed(study, trial, places if would_resume else math.ceil(places))
        if rank > allowed:
            if is_hopeful and self._rungs.misleads(study, rung):
                return Continue(f"the top {allowed} go on, but early ranks have misled here and it may yet catch up")
            why = "" if ranked_at == step else "its recent best of "
            why += verdict(study, trial, ranked_at, rank, len(rows), allowed)
            why += (
                f" at its pace, {relative_pace(study, trial):.2g} times the usual step time" if rank <= places else ""
            )
            why += f"; the {len(idle)} trials that have learnt nothing rank last" if place - 1 in idle else ""
            return Pause(why) if can_pause and rank <= places + NEAR_MISS else Prune(why)

        # 4. Even then, its worker may have better things to do.
        if would_resume and (reason := self._reason_to_wait(study, trial, rung)):
            return Pause(f"{shown(study, trial, step)} at {self.spec.unit} {step} made the cut, but {reason}")
        return Continue()

    def resume_candidates(self, study: StudyView) -> Iterator[int]:
        if not study.paused:
            return
        endgame = self._endgame(study)
        if endgame and endgame.urgent:
            yield endgame.urgent.number
        level = plateau(study)
        for rung, waiting in self._rungs.paused(study):
            idle = self._rungs.idle(study, rung, level)
            places = self._rungs.places(study, rung, idle) if repays_resuming(study, rung) else 1
            for place, trial in waiting:
                rank = without(idle, place, len(study.standing(rung)))
                if (
                    rank <= max(places / MIN_HANDICAP, 1)
                    and rank <= _rank_allowed(study, trial, places)
                    and not (study.can_sample and self._reason_to_wait(study, trial, rung))
                    and (endgame is None or endgame.allows(trial))
                ):
                    yield trial.number

    def admits_trial(self, study: StudyView) -> bool:
        endgame = self._endgame(study)
        return endgame is None or endgame.allows(None)

    def _reason_to_wait(self, study: StudyView, trial: TrialView, rung: int) -> str | None:
        height, field = self._rungs.steps.index(rung), len(study.standing(rung))
        if height == 0 and field < MIN_FIELD:
            return f"it waits for {MIN_FIELD} trials to get that far"
        if height >= SHORT_RUNGS:
            ahead = self._rungs.running_ahead(study, trial, self._rungs.steps[1])
            if len(ahead) >= AHEAD_SHARE * study.spec.parallelism and not self._rungs.misleads(study, rung):
                return f"it waits while trial {ahead[0]}, which is better, runs"
        return None

    def _endgame(self, study: StudyView, deciding: TrialView | None = None) -> Endgame | None:
        def contenders() -> Iterator[TrialView]:
            """Each rung's leader, unless it leads only because a better trial is still on its way there."""
            for rung in reversed(self._rungs.steps):
                if trial := self._rungs.leader(study, rung):
                    rivals = map(study.active.__getitem__, self._rungs.running_ahead(study, trial, max(rung // 2, 1)))
                    if not any(0.75 * rung <= each.step + 1 <= rung for each in rivals):
                        yield trial

        is_needed = study.work_left is not None and self.spec.last_step and self.decision_steps
        return Endgame(study, self._stops, contenders, deciding) if is_needed else None


def _rank_allowed(study: StudyView, trial: TrialView, places: float) -> int:
    """The worst rank at which the trial goes on. The first always does."""
    handicap: float = min(max(relative_pace(study, trial) ** THRIFT, MIN_HANDICAP), MAX_HANDICAP)
    # With a little slack, so that a pace that is usual but for jitter loses no place.
    return max(int(places / handicap + 0.1), 1)
