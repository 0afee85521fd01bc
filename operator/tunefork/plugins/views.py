"""What an algorithm may read. The views are live: they copy nothing, and must not be changed."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Protocol

from tunefork.spec.space import Params, Space
from tunefork.spec.study import StudySpec

Values = Mapping[str, float]
# One number for each objective, signed so that lower is better.
Losses = tuple[float, ...]
Curve = Mapping[float, Values]
# A trial's losses at one step, and its number.
Row = tuple[Losses, int]
RankKey = tuple[tuple[int, float], Losses]


class TrialState(StrEnum):
    """Where a trial is in its life cycle. Completed, Pruned and Failed are final."""

    PENDING = "Pending"
    RUNNING = "Running"
    PAUSED = "Paused"
    COMPLETED = "Completed"
    PRUNED = "Pruned"
    FAILED = "Failed"


class ReplicateView(Protocol):
    """A trial on one of its seeds."""

    @property
    def seed(self) -> int: ...

    @property
    def curve(self) -> Curve: ...

    @property
    def values(self) -> Values: ...


class TrialView(Protocol):
    """One trial, as an algorithm sees it."""

    @property
    def number(self) -> int: ...

    @property
    def state(self) -> TrialState: ...

    @property
    def params(self) -> Params:
        """Inactive parameters are absent."""

    @property
    def is_current(self) -> bool:
        """False if an edit has left it outside the space, or has raised `resource.max` since it began.

        Its `params` are then the nearest point of the space, which does not count as tried. A sampler may see it with
        its results, as a trial that was stopped early. Otherwise it is only in `trials`, as a Failed trial.
        """

    @property
    def is_rejected(self) -> bool:
        """Whether it has failed, or has pruned itself with no score. Either counts against its parameters."""

    @property
    def parent(self) -> int | None:
        """The trial that it was forked from."""

    @property
    def first_step(self) -> int:
        """The step that it was forked at, or 0. Its curve begins after this."""

    @property
    def step(self) -> float:
        """The furthest step of its curve, or `first_step`."""

    @property
    def previous_step(self) -> int:
        """The judged step before the one last reported. It shows which rungs that report crossed."""

    @property
    def step_budget(self) -> int | None:
        """The step at which its sampler wanted it stopped."""

    @property
    def curve(self) -> Curve:
        """The metrics at each whole step from 1 that is complete. With several seeds, their aggregate.

        A step that was reported several times has its last values. One that was passed between two reports has
        those of the first report past it.
        """

    @property
    def revision(self) -> int:
        """A counter that changes when a point of the curve is rewritten or removed, but not when one is added."""

    @property
    def values(self) -> Values:
        """Each objective's score, and the other metrics at the step that earned it."""

    @property
    def losses(self) -> Losses | None:
        """The scores as losses. None if it has failed, or has not reported every objective."""

    @property
    def violation(self) -> float:
        """How far it is outside the constraints whose metrics it has reported, or 0. Infinite if out of memory."""

    @property
    def tier(self) -> tuple[int, float]:
        """Lower is better, and losses compare only within a tier.

        Trials that ran to their end come first, then those stopped early by furthest step, then the
        infeasible by violation, and last those with no losses.
        """

    @property
    def seconds(self) -> float:
        """How long it has trained."""

    @property
    def replicates(self) -> Sequence[ReplicateView]: ...

    def violation_at(self, step: int) -> float | None:
        """How far it was outside the constraints at a step of its curve. None until it has reported them all."""

    def has_checkpoint(self, step: float) -> bool:
        """Under `saves_only_to_pause`, this is also true of a step at which the trainer has offered to save."""


def rank_key(trial: TrialView, objective: int | None = None) -> RankKey:
    """The key that sorts trials from best to worst: by tier, then by all losses or by that of one objective."""
    losses = trial.losses or ()
    return trial.tier, losses if objective is None else losses[objective : objective + 1]


class StudyView(Protocol):
    """A study, as an algorithm sees it."""

    @property
    def spec(self) -> StudySpec:
        """As last edited."""

    @property
    def space(self) -> Space:
        """A new object each time that an open bound grows."""

    @property
    def trials(self) -> Sequence[TrialView]:
        """By number."""

    @property
    def active(self) -> Mapping[int, TrialView]:
        """The Pending and Running trials."""

    @property
    def paused(self) -> Mapping[int, TrialView]: ...

    @property
    def ended(self) -> Sequence[TrialView]:
        """The Completed, Pruned and Failed trials in the order that they ended. It only grows; they never change."""

    @property
    def priors(self) -> Sequence[TrialView]:
        """Ended trials of the `warmStart` study that lie in this space. Their numbers are negative."""

    @property
    def last_step(self) -> int | None:
        """Where a full training ends: `resource.max`, until trials show that they end elsewhere."""

    @property
    def draws(self) -> int:
        """How many points the sampler has given."""

    @property
    def trials_left(self) -> int | None:
        """How many more trials the budget allows, if it counts them."""

    @property
    def can_sample(self) -> bool:
        """Whether a new trial is still possible: the budget allows one, and the sampler has a point left."""

    @property
    def work_left(self) -> float | None:
        """The share left of the tightest of the steps, duration and gpuHours budgets, if any is set."""

    @property
    def steps_done(self) -> int: ...

    @property
    def seconds_trained(self) -> float:
        """The training time of all trials together."""

    @property
    def step_seconds(self) -> float | None:
        """How long a step has taken recently, once that has been measured."""

    @property
    def switch_seconds(self) -> float | None:
        """How long starting or resuming a run has taken recently, from its launch to the start of its first step."""

    def losses(self, values: Values) -> Losses: ...

    def violation(self, values: Values) -> float:
        """How far a report is outside the constraints: 0 if feasible, infinite if a metric is missing."""

    def has_tried(self, params: Params) -> bool:
        """Whether any current trial, in any state, has this point."""

    def standing(self, step: int, *, completed: bool = False, constrained: bool = False) -> Sequence[Row]:
        """(losses, number) for each trial's first report at or after `step`, in ascending order.

        Failed trials are left out, and with `completed` all but Completed ones. With `constrained`, so are
        those whose `violation_at` the step is unknown, and the others' losses have that violation put first.
        It is kept up to date, so asking costs nothing.
        """
