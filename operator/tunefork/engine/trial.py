"""A trial, its replicates (one for each seed), their runs (one for each Pod) and their checkpoints."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field
from types import MappingProxyType

from tunefork.engine import scoring
from tunefork.engine.events import Reason
from tunefork.engine.lifecycle import COMPLETED, FAILED, PENDING, TERMINAL
from tunefork.seams import Losses, Params, StudySpec, TrialState, Values
from tunefork_sidecar.wire import Order, is_judged

CONFIRMED, RAN_TO_END, STOPPED_EARLY, INFEASIBLE, UNSCORED = range(5)


@dataclass(eq=False, slots=True)
class Checkpoint:
    name: str
    trial: Trial
    step: float
    metrics: Values
    # How many of the replicate's reports, and seconds of training, these weights hold.
    reports: int
    seconds: float
    heirs: list[Trial] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Run:
    number: int
    trial: Trial
    replicate: Replicate
    source: Checkpoint | None
    step: float
    launched_at: float = 0.0
    worker: int = 0
    seq: int = 0
    saves: int = 0
    started_at: float | None = None
    seconds: float = 0.0
    order: Order | None = None
    ordered_at: float = 0.0
    tail: str = ""

    @property
    def seconds_inherited(self) -> float:
        """What this trial had trained up to the checkpoint that the run began from."""
        return self.source.seconds if self.source and self.source.trial is self.trial else 0.0

    def seconds_at(self, now: float) -> float:
        return 0.0 if self.started_at is None else max(self.seconds, now - self.started_at)


@dataclass(eq=False, slots=True)
class Replicate:
    spec: StudySpec
    seed: int
    resume_from: Checkpoint | None = None
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)
    run: Run | None = None
    finished: bool = False
    reports: list[tuple[float, Values]] = field(default_factory=list)
    # `points` also has the steps that still lack an objective.
    points: dict[float, Values] = field(default_factory=dict)
    curve: dict[float, Values] = field(default_factory=dict)
    latest: dict[str, float] = field(default_factory=dict)

    @property
    def values(self) -> Values:
        return scoring.scored(self.spec, self.curve, self.latest)

    def record(self, step: float, metrics: Values) -> None:
        self.reports.append((step, metrics))
        self.latest.update(metrics)
        point = self.points[step] = {**self.points[step], **metrics} if step in self.points else metrics
        if all(name in point for name in self.spec.metrics):
            self.curve[step] = point

    def cut_back(self, keep: int) -> None:
        kept = self.reports[:keep]
        self.reports, self.points, self.latest = [], {}, {}
        self.curve.clear()
        for step, metrics in kept:
            self.record(step, metrics)

    @property
    def score_checkpoint(self) -> Checkpoint | None:
        """The weights that earned the scores, if they were saved."""
        if not (self.checkpoints and self.curve):
            return None
        step, scores = scoring.score_step(self.spec.objectives[0], self.curve), self.values
        earned = [each.metric for each in self.spec.objectives if each.score != "mean"]
        for checkpoint in reversed(self.checkpoints.values()):
            if checkpoint.step == step and all(checkpoint.metrics.get(name) == scores[name] for name in earned):
                return checkpoint
        return None


class Trial:
    """Satisfies `TrialView`, which documents its members."""

    def __init__(self, spec: StudySpec, number: int, params: Params, seeds: list[int]) -> None:
        self.spec = spec
        self.number = number
        self.params: Params = MappingProxyType(params)
        self.replicates = [Replicate(spec, seed) for seed in seeds]
        self.state: TrialState = PENDING
        self.reason = Reason.NONE
        self.message = ""
        self.parent: int | None = None
        self.confirms: int | None = None
        self.step_budget: int | None = None
        self.first_step = 0
        self.previous_step = 0
        self.step: float = 0
        self.runs: list[Run] = []
        self.curve = self.replicates[0].curve if len(seeds) == 1 else {}
        # The curve's judged steps, ascending. `decided` also has those that an interruption cut off.
        self.judged_steps: list[int] = []
        self.decided: set[int] = set()
        self._values: Values | None = None

    @property
    def has_ended(self) -> bool:
        return self.state in TERMINAL

    @property
    def values(self) -> Values:
        if self._values is None:
            latest = [replicate.latest for replicate in self.replicates]
            merged = latest[0] if len(latest) == 1 else scoring.aggregate(self.spec, latest)
            self._values = MappingProxyType(scoring.scored(self.spec, self.curve, merged))
        return self._values

    @property
    def losses(self) -> Losses | None:
        return scoring.to_losses(self.spec, self.values) if self.curve and self.state is not FAILED else None

    @property
    def violation(self) -> float:
        return scoring.violation(self.spec, self.values, reported_only=True) if self.spec.constraints else 0.0

    @property
    def can_be_best(self) -> bool:
        """It has scores, and has shown that it keeps every constraint."""
        return self.tier[0] < INFEASIBLE and all(each.metric in self.values for each in self.spec.constraints)

    @property
    def tier(self) -> tuple[int, float]:
        if self.state is FAILED or not self.curve:
            return UNSCORED, 0
        if violation := self.violation:
            return INFEASIBLE, violation
        if self.state is COMPLETED:
            return RAN_TO_END if self.confirms is None else CONFIRMED, 0
        if all(objective.score == "best" for objective in self.spec.objectives):
            return RAN_TO_END, 0
        return STOPPED_EARLY, -self.step

    @property
    def seconds(self) -> float:
        return sum(run.seconds for run in self.runs)

    @property
    def can_resume(self) -> bool:
        return all(replicate.finished or replicate.resume_from for replicate in self.replicates)

    def checkpoint_at(self, step: float) -> Checkpoint | None:
        return next((each for each in reversed(self.replicates[0].checkpoints.values()) if each.step == step), None)

    def has_checkpoint(self, step: float) -> bool:
        return self.checkpoint_at(step) is not None

    def record(self, replicate: Replicate, step: float, metrics: Values) -> bool:
        """Returns whether the trial now has every objective at this step, from every replicate."""
        replicate.record(step, metrics)
        self._values = None
        return self._add_step(step)

    def cut_back(self, replicate: Replicate) -> None:
        """Forgets what the replicate reported after its checkpoint, since those weights are lost."""
        own = replicate.resume_from
        replicate.cut_back(own.reports if own and own.trial is self else 0)
        if len(self.replicates) > 1:
            self.curve.clear()
        self._values, self.step, self.judged_steps = None, self.first_step, []
        for step in list(replicate.curve):
            self._add_step(step)

    def _add_step(self, step: float) -> bool:
        if len(self.replicates) > 1 and all(step in each.curve for each in self.replicates):
            self.curve[step] = scoring.aggregate(self.spec, [each.curve[step] for each in self.replicates])
        if step not in self.curve:
            return False
        self.step = max(self.step, step)
        if is_judged(step):
            place = bisect_left(self.judged_steps, step)
            if self.judged_steps[place : place + 1] != [step]:
                self.judged_steps.insert(place, int(step))
            self.previous_step = self.judged_steps[place - 1] if place else self.first_step
            self.decided.add(int(step))
        return True

    def compact(self) -> None:
        """Drops what only an unfinished trial needs."""
        self.decided = set()
        for replicate in self.replicates:
            replicate.reports, replicate.points = [], {}


def with_nan(metrics: dict[str, float | None], objectives: tuple[str, ...]) -> Values:
    """A report's metrics as the curve holds them: an objective is finite or absent."""
    return {
        name: math.nan if value is None else value
        for name, value in metrics.items()
        if value is not None or name not in objectives
    }
