"""Reserves enough of a budget of steps, time or GPU hours to train the best trial to its last step."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from tunefork.plugins import Scheduler, StudySpec, StudyView, TrialState, TrialView
from tunefork.spec.model import seconds

# Times are estimates, so this much more is kept than seems needed.
TIME_MARGIN = 1.25


def require_last_step(spec: StudySpec) -> int:
    if spec.last_step is None:
        raise ValueError("needs to know where training ends; add `resource: {unit: epoch, max: 30}`")
    return spec.last_step


class WorkLeft:
    """What is left of the steps, duration and gpuHours budgets. One that is not set is infinite."""

    def __init__(self, study: StudyView) -> None:
        self._study = study
        budget, share = study.spec.budget, study.work_left or 0.0
        self.steps = budget.steps - study.steps_done if budget.steps else math.inf
        self.clock = share * seconds(budget.duration) if budget.duration else math.inf
        self.pod_seconds = share * budget.gpu_hours * 3600 / study.spec.gpus if budget.gpu_hours else math.inf

    def pace(self, trial: TrialView | None) -> float:
        """The seconds that a step of this trial takes, or of a new trial."""
        study = self._study
        if not trial or trial.step <= trial.first_step:
            return study.step_seconds or study.seconds_trained / max(study.steps_done, 1)
        steps, trained = trial.step - trial.first_step, trial.seconds / study.spec.seeds
        # Its seconds include at least one start-up, which is not part of a step.
        pace = max(trained - (study.switch_seconds or 0.0), trained / 10) / steps
        return max(pace, min(study.step_seconds or 0.0, trained / steps))


@dataclass(eq=False)
class BudgetReserve:
    """Says what the budget allows at one moment. A segment is the training up to a trial's next checkpoint step.

    `candidates` gives the unfinished trials that are worth finishing, best first. `deciding` is the trial whose next
    segment is being decided, and so is not counted as running.
    """

    study: StudyView
    scheduler: Scheduler
    candidates: Callable[[], Iterable[TrialView]]
    deciding: TrialView | None = None

    def __post_init__(self) -> None:
        self._last_step = self.study.last_step or require_last_step(self.study.spec)
        self._training = {number: trial for number, trial in self.study.active.items() if trial is not self.deciding}
        self._children = 0
        self._left = WorkLeft(self.study)

    @cached_property
    def leader(self) -> TrialView | None:
        """The best candidate that can still be finished."""
        if self.study.work_left is None:
            return None
        study, candidates = self.study, list(self.candidates())
        if not study.standing(self._last_step):  # Any finished model is better than none.
            unfinished = [*study.active.values(), *study.paused.values()]
            candidates += sorted(unfinished, key=lambda each: (-each.step, each.number))
        safe = next((each for each in candidates if self._fits(each, None, 0)), None)
        return safe or max(filter(self._may_finish, candidates), key=lambda each: each.step, default=None)

    @property
    def must_finish(self) -> TrialView | None:
        """The leader, once it can wait no longer."""
        stops = self.scheduler.checkpoint_steps
        longest = max(map(self._segment, (0, *stops.at)))
        if self.leader is None or self._fits(self.leader, None, longest, leader_waits=True):
            return None
        return self.leader

    def allows(self, trial: TrialView | None) -> bool:
        """Whether the leader can still be finished after one more segment of this trial, or of a new one."""
        if self.leader is None or trial is self.leader:
            return True
        return self._fits(self.leader, trial, self._segment(trial.step if trial else 0))

    def commit(self, trial: TrialView | None) -> None:
        """Counts the next segment of a trial that is about to continue, or the first segment of a fork."""
        if trial is None:
            self._children += 1
        else:
            self._training[trial.number] = trial

    def why(self) -> str:
        assert self.leader is not None
        return (
            f"the last {self.study.work_left:.0%} of the budget is reserved to train trial {self.leader.number} "
            f"from {self.study.spec.unit} {self.leader.step:.15g} to {self._last_step}"
        )

    def _fits(self, leader: TrialView, extra: TrialView | None, segment: float, leader_waits: bool = False) -> bool:
        others: list[tuple[TrialView | None, float]] = [(None, self._segment(0))] * self._children
        others += [(each, self._segment(each.step)) for each in self._training.values() if each not in (leader, extra)]
        rest = self._last_step - leader.step
        if rest + segment + sum(steps for _, steps in others) > self._left.steps:
            return False
        finish, extra_seconds = self._seconds(leader, rest), self._seconds(extra, segment)
        busy = sum(self._seconds(each, steps) for each, steps in others)
        if TIME_MARGIN * (finish + extra_seconds + busy) > self._left.pod_seconds:
            return False
        if leader_waits or self.scheduler.synchronous or leader.state is not TrialState.RUNNING:
            return TIME_MARGIN * (finish + extra_seconds + busy / self.study.spec.parallelism) <= self._left.clock
        # Training beside the leader takes none of its time.
        return segment > 0 or TIME_MARGIN * finish <= self._left.clock

    def _may_finish(self, trial: TrialView) -> bool:
        rest = self._last_step - trial.step
        return rest <= self._left.steps and self._seconds(trial, rest) <= TIME_MARGIN * min(
            self._left.clock, self._left.pod_seconds
        )

    def _segment(self, step: float) -> float:
        stops = self.scheduler.checkpoint_steps
        ahead = [self._last_step, *(each for each in stops.at if each > step)]
        if stops.every:
            ahead.append((int(step) // stops.every + 1) * stops.every)
        return min(ahead) - step

    def _seconds(self, trial: TrialView | None, steps: float) -> float:
        if steps <= 0:
            return 0.0
        starts = math.ceil(steps / self._segment(0)) if self.scheduler.synchronous else 1
        return steps * self._left.pace(trial) + starts * (self.study.switch_seconds or 0.0)
