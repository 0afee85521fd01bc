"""A trial, its replicates (one for each seed), their runs and their checkpoints.

A `series` has the metrics as they were reported, and gives the result. A `curve` is what algorithms see: one point for
each whole step that is complete, however the trainer reports.
"""

import math
from bisect import bisect_left
from collections.abc import Container, Iterable, Mapping
from dataclasses import InitVar, dataclass, field
from itertools import takewhile
from types import MappingProxyType
from typing import Any, NamedTuple

from msgspec import json

from tunefork.engine import scoring, v1_results
from tunefork.engine.events import RULES, Reason
from tunefork.engine.lifecycle import COMPLETED, FAILED, PENDING, TERMINAL
from tunefork.engine.series import Series, Step, is_summary_step
from tunefork.engine.timing import Timing
from tunefork.plugins import Losses, Params, Space, StudySpec, TrialState, Values
from tunefork.spec.values import hashable_point
from tunefork_sidecar.steps import Pace
from tunefork_sidecar.wire import Order, Value, violation

CONFIRMED, RAN_TO_END, STOPPED_EARLY, INFEASIBLE, UNSCORED = range(5)


class Report(NamedTuple):
    """A report as a replicate keeps it, so that the replicate can be rolled back."""

    step: Step
    metrics: dict[str, float]
    # A later report may still change this step.
    pending: bool = False
    last: bool = False


@dataclass(eq=False, repr=False, slots=True)
class Checkpoint:
    """Weights that a run has saved."""

    name: str
    trial: Trial
    step: Step
    metrics: Values
    # How many of the replicate's reports, and seconds of training, these weights hold.
    reports: int
    seconds: float
    # In bytes, or 0 if it is not known.
    size: int = 0
    # The trials that were forked from it.
    children: list[Trial] = field(default_factory=list)


@dataclass(eq=False, repr=False, slots=True)
class Run:
    """One execution of a replicate, from its `source` checkpoint or from the beginning."""

    number: int
    trial: Trial
    replicate: Replicate
    source: Checkpoint | None
    step: Step
    launched_at: float = 0.0
    worker: int = 0
    # The GPUs that its Pods asked for.
    gpus: float = 0.0
    # The version of the program that it runs, and the digest of its code if the study has any.
    version: int = 1
    code: str | None = None
    seq: int = 0
    saves: int = 0
    started_at: float | None = None
    seconds: float = 0.0
    order: Order | None = None
    ordered_at: float = 0.0
    # When its current hold began, and how long its earlier holds lasted. See the module `holding`.
    held_since: float | None = None
    held_seconds: float = 0.0
    # The end of each rank's output.
    tails: dict[int, str] = field(default_factory=dict)
    # Whether it has reported an objective, and whether it has changed one at its latest step.
    has_objective: bool = False
    has_rewritten_step: bool = False
    # Its only objective so far was on a line that named no step.
    may_be_baseline: bool = False
    # Its latest intermediate value, unless its steps came out of order, and whether its result is still to come.
    intermediate: float | None = None
    owes_result: bool = False
    # The step of its latest report, if that offered a save, and the answer. See `SaveRequested`.
    offered_step: Step | None = None
    is_save_requested: bool = False
    pause_once_saved: str | None = None
    timing: Timing = field(default_factory=Timing)

    @property
    def is_held(self) -> bool:
        return self.held_since is not None

    def end_hold(self, now: float) -> None:
        if self.held_since is not None:
            self.held_seconds, self.held_since = self.held_seconds + now - self.held_since, None

    def seconds_trained(self, seconds: float) -> float:
        """How long its trial has trained at `seconds` into this run. That includes its checkpoint, and no hold."""
        inherited = self.source.seconds if self.source and self.source.trial is self.trial else 0.0
        return inherited + seconds - self.held_seconds

    @property
    def reports_inherited(self) -> int:
        """How many of its replicate's reports that checkpoint holds."""
        return self.source.reports if self.source and self.source.trial is self.trial else 0

    def seconds_at(self, now: float) -> float:
        return 0.0 if self.started_at is None else max(self.seconds, now - self.started_at)


@dataclass(eq=False, repr=False, slots=True)
class Replicate:
    """A trial on one of its seeds."""

    trial: Trial
    seed: int
    series: Series
    resume_from: Checkpoint | None = None
    # A checkpoint saved in mid-step. A trainer resumes after the checkpoint's step, so it waits until that is over.
    mid_step_save: Checkpoint | None = None
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)
    # Its ${trial.dir}. That is stored as a checkpoint is, but holds no step, so nothing resumes or forks from it.
    folder: Checkpoint | None = None
    run: Run | None = None
    finished: bool = False
    reports: list[Report] = field(default_factory=list)
    curve: dict[Step, Values] = field(default_factory=dict)
    # For each whole step that a report at a fractional step completed, that fractional step.
    fractions: dict[int, Step] = field(default_factory=dict)
    pace: Pace = field(default_factory=Pace)
    # The step that has every objective but is not yet complete.
    pending_step: Step | None = None
    reported_last: bool = False
    # Set once it has ended with its final weights unsaved.
    saves_every_step: bool = False
    # Both count only since the last checkpoint: all interruptions, and the evictions for using more than it requested.
    restarts: int = 0
    evictions: int = 0
    # The signature of each crash after which it was resumed.
    crashes: list[str] = field(default_factory=list)

    @property
    def spec(self) -> StudySpec:
        return self.series.spec

    @property
    def values(self) -> Values:
        """Its metrics at the step of its trial's score."""
        trial, series = self.trial, self.series
        if series is trial.series:
            return trial.values
        if trial.rules < RULES:
            return v1_results.values(series, series.latest)
        if trial.score_step is None:
            return {}
        steps = trial.series.scored
        means = {name: scoring.mean([series.scored[step][name] for step in steps]) for name in self.spec.mean_metrics}
        return series.values_at(trial.score_step, is_finished=trial.state is COMPLETED) | means

    @property
    def score_checkpoint(self) -> Checkpoint | None:
        """The weights that earned the scores, if they were saved."""
        if self.trial.rules < RULES and self.series.scored:
            return self._saved(v1_results.score_step(self.series, self.spec.objectives[0]), self.values)
        step = self.trial.score_step
        return None if step is None else self.weights_at(step)

    def weights_at(self, step: float) -> Checkpoint | None:
        """The checkpoint that matches the step's final objectives."""
        point, end = self.series.at(step), self.spec.last_step
        return self._saved(step, point) or (
            self._saved(end, point) if end and is_summary_step(self.spec, step) else None
        )

    def _saved(self, step: float, values: Values) -> Checkpoint | None:
        """The step's checkpoint that matches `values`. It may lack an objective that was measured after the save."""
        earned = [name for name in self.spec.metrics if name not in self.spec.mean_metrics]
        for checkpoint in reversed(list(self.saves_up_to(step))):
            known = {name: checkpoint.metrics[name] for name in earned if name in checkpoint.metrics}
            is_enough = len(known) == len(earned) or (known and self.trial.rules == RULES)
            if checkpoint.step == step and is_enough and all(values[name] == known[name] for name in known):
                return checkpoint
        return None

    def saves_up_to(self, step: float) -> Iterable[Checkpoint]:
        """Its checkpoints, without the many that a seed keeps under `score: best` while it is ahead of the others."""
        if self.spec.best_objective is None or len(self.trial.replicates) == 1:
            return self.checkpoints.values()
        return takewhile(lambda checkpoint: checkpoint.step <= step, self.checkpoints.values())

    def ends_current_step(self, step: float, metrics: Container[str]) -> bool:
        """Whether a report shows that the step of the latest objective is over. Folds may come in any order."""
        return step > self.pace.step or (step < self.pace.step and self.has_objective(metrics))

    def rewrites_current_step(self, step: float, metrics: Mapping[str, float | None]) -> bool:
        """Whether a report changes an objective at the step of the latest objective."""
        point = self.series.scored.get(step) if step == self.pace.step else None
        return point is not None and any(metrics.get(name, point[name]) != point[name] for name in self.spec.metrics)

    def has_objective(self, metrics: Container[str]) -> bool:
        return any(name in metrics for name in self.spec.metrics)

    def record(self, report: Report) -> int | None:
        """Adds a report, and returns the whole step that it completes or adds to."""
        step = report.step
        self.reports.append(report)
        self.series.add(step, report.metrics)
        if self.has_objective(report.metrics):
            self.reported_last &= step == self.pace.step
            self.pace = self.pace.after(step)
        self.reported_last |= report.last
        if step not in self.series.scored:
            return None
        if report.pending:
            self.pending_step = step
            return None
        return self.complete(step)

    def complete(self, step: float, *, is_final: bool = False) -> int | None:
        """A whole step is completed by the first report at or past it, or by the last report of all."""
        if step == self.pending_step:
            self.pending_step = None
        whole = int(step)
        reached = next(reversed(self.curve), self.trial.first_step)
        if whole < 1 or not (step == whole or whole > reached or self.fractions.get(whole) == step):
            if not is_final:
                return None
            whole += 1
        if step != whole:
            self.fractions[whole] = step
        else:
            self.fractions.pop(whole, None)
        self.curve[whole] = self.series.scored[step]
        return whole


@dataclass(eq=False, repr=False, slots=True)
class Trial:
    """One point of the space, and all that it has reported. It implements `TrialView`, which documents most members."""

    spec: StudySpec
    number: int
    params: Params
    seeds: InitVar[list[int]]
    state: TrialState = PENDING
    reason: Reason = Reason.NONE
    message: str = ""
    parent: int | None = None
    # The trial that this one runs again: on new seeds for `confirmTop`, or after a failure.
    confirms: int | None = None
    retries: int | None = None
    # A user asked for this retry, so it runs even if the budget is spent.
    is_outside_budget: bool = False
    failed_run: int | None = None
    step_budget: int | None = None
    # Why the scheduler would prune it, if that was left to its program.
    prune_advice: str | None = None
    rules: int = RULES
    first_step: int = 0
    revision: int = 0
    # For a space in code: the values that its program gets if it asks, and whether a user gave them. Any other value is
    # drawn, as it is for the trial `draws_as` if that is set. See the module `discovery`.
    offers: dict[str, Value] = field(default_factory=dict)
    is_enqueued: bool = False
    draws_as: int | None = None
    draw_share: float = 1.0
    # After an edit: the parameters that keep it out of the space, and where samplers see it in spite of them.
    outside: tuple[str, ...] = ()
    nearest: dict[str, Value] | None = None
    # The parameters that were added after it ran, and whose defaults are in `params`.
    defaulted: tuple[str, ...] = ()
    # The `resource.max` that it trained for, if that has been raised since.
    earlier_max: int | None = None
    # If it began after a raise, the earlier `resource.max`. It cannot outrank the earlier trials in fewer steps.
    steps_to_lead: int = 0
    # What its program has set, as a JSON object. A snapshot could not hold every number that JSON can.
    attributes_json: bytes = b"{}"
    # The digest of the code that it began with, or that its parent ran. See `Versions.code_for`.
    code: str | None = None
    runs: list[Run] = field(default_factory=list)
    # Every step that has been judged, even if an interruption has since removed it from the curve.
    decided: set[int] = field(default_factory=set)
    # The step that the latest report completed, and whether it had never been judged.
    just_completed: tuple[int, bool] | None = None
    replicates: list[Replicate] = field(init=False)
    # The rest is combined from the replicates. With one seed, `series` and `curve` are that replicate's own.
    series: Series = field(init=False)
    curve: dict[Step, Values] = field(init=False)
    step: Step = field(init=False)
    previous_step: int = field(init=False)
    judged_steps: list[int] = field(init=False)
    violations: dict[int, float] = field(init=False)
    _values: Values | None = None

    def __post_init__(self, seeds: list[int]) -> None:
        self.params = MappingProxyType(hashable_point(self.params))
        self.replicates = [Replicate(self, seed, Series(self.spec)) for seed in seeds]
        self._reset(self.spec)

    def _reset(self, spec: StudySpec) -> None:
        """Clears what was combined from the replicates."""
        only = self.replicates[0] if len(self.replicates) == 1 else None
        self.series, self.curve = (only.series, only.curve) if only else (Series(spec), {})
        self.step = self.previous_step = self.first_step
        self.spec, self.judged_steps, self.violations, self._values = spec, [], {}, None

    @property
    def has_ended(self) -> bool:
        return self.state in TERMINAL

    @property
    def is_rejected(self) -> bool:
        return self.state is FAILED or (self.reason is Reason.SELF_PRUNED and not self.series.scored)

    @property
    def is_current(self) -> bool:
        return not self.outside and self.earlier_max is None

    @property
    def has_reported(self) -> bool:
        return any(replicate.series.latest for replicate in self.replicates)

    @property
    def attributes(self) -> dict[str, Any]:
        return json.decode(self.attributes_json, type=dict[str, Any])

    @property
    def reached(self) -> float:
        """The furthest step with every objective, as the trainer numbered it."""
        return max(self.series.last, self.first_step)

    @property
    def score_step(self) -> float | None:
        if not self.series.scored:
            return None
        if self.rules < RULES:
            return v1_results.score_step(self.series, self.spec.objectives[0])
        return self.series.score_step

    @property
    def values(self) -> Values:
        if self._values is None:
            self._values = MappingProxyType(self._result())
        return self._values

    def _result(self) -> dict[str, float]:
        if self.rules < RULES or (step := self.score_step) is None:
            latest = [replicate.series.latest for replicate in self.replicates]
            merged = latest[0] if len(latest) == 1 else scoring.aggregate(self.spec, latest)
            return v1_results.values(self.series, merged)
        is_finished = all(replicate.finished for replicate in self.replicates)
        each = [replicate.series.values_at(step, is_finished=is_finished) for replicate in self.replicates]
        return (each[0] if len(each) == 1 else scoring.aggregate(self.spec, each)) | self.series.means()

    @property
    def losses(self) -> Losses | None:
        return scoring.to_losses(self.spec, self.values) if self.series.scored and self.state is not FAILED else None

    @property
    def violation(self) -> float:
        if self.reason is Reason.OUT_OF_MEMORY:
            return math.inf
        return violation(self.spec.bounds, self.values) if self.spec.constraints else 0.0

    def violation_at(self, step: int) -> float | None:
        if not self.spec.constraints:
            return 0.0
        if step in self.violations:
            return self.violations[step]
        return self.violation if self.has_ended and self.has_reported_constraints else None

    @property
    def has_reported_constraints(self) -> bool:
        return all(name in self.values for name in self.spec.constrained)

    @property
    def can_be_best(self) -> bool:
        """Whether it has scores, and has shown that it meets every constraint."""
        return self.tier[0] < INFEASIBLE and self.has_reported_constraints

    @property
    def tier(self) -> tuple[int, float]:
        if self.state is FAILED or not self.series.scored:
            return UNSCORED, 0
        if violation := self.violation:
            return INFEASIBLE, violation
        if self.earlier_max is not None:
            return self._earlier_tier(self.earlier_max)
        if self.state is COMPLETED:
            return RAN_TO_END if self.confirms is None else CONFIRMED, 0
        if self.spec.scores_best and (not self.steps_to_lead or self.reached > self.steps_to_lead):
            return RAN_TO_END, 0
        return STOPPED_EARLY, -self.reached

    def _earlier_tier(self, length: int) -> tuple[int, float]:
        """A positive detail puts it behind the current trials of its tier. Longer trainings come first."""
        if self.state is COMPLETED and self.confirms is not None:
            return RAN_TO_END, 1 / (length + 0.5)
        if self.state is COMPLETED or self.spec.scores_best:
            return RAN_TO_END, 1 / length
        return STOPPED_EARLY, 1 / (length + self.reached / (self.reached + 1))

    @property
    def seconds(self) -> float:
        return sum(run.seconds for run in self.runs)

    @property
    def versions(self) -> list[int]:
        """The versions of the program that it has run."""
        return sorted({run.version for run in self.runs if run.started_at is not None})

    @property
    def can_resume(self) -> bool:
        return all(replicate.finished or replicate.resume_from for replicate in self.replicates)

    def checkpoint_at(self, step: float) -> Checkpoint | None:
        """The checkpoint at a step of the curve."""
        replicate = self.replicates[0]
        reported = replicate.fractions.get(int(step), step)
        return next((each for each in reversed(replicate.checkpoints.values()) if each.step == reported), None)

    def has_checkpoint(self, step: float) -> bool:
        run = self.replicates[0].run
        return self.checkpoint_at(step) is not None or (run is not None and run.offered_step == step)

    def record(self, replicate: Replicate, report: Report) -> int | None:
        """Adds a report, and returns the step of the curve that is new or has changed."""
        if report.step in self.curve and replicate.has_objective(report.metrics):
            self.revision += 1
        whole = replicate.record(report)
        self._combine(report.step)
        return self._add_step(whole)

    def finish(self, replicate: Replicate) -> int | None:
        """Marks the replicate as finished, and returns the step of the curve that this completes."""
        replicate.finished, series = True, replicate.series
        step = series.last if replicate.pending_step is None else replicate.pending_step
        return self._add_step(replicate.complete(step, is_final=True) if series.scored else None)

    def use_rules(self, rules: int) -> None:
        self.rules, self._values = rules, None

    def roll_back(self, replicate: Replicate) -> None:
        """Forgets what the replicate reported after its checkpoint, since those weights are lost."""
        own, replicate.mid_step_save = replicate.resume_from, None
        self._replay(self.spec, {replicate: replicate.reports[: own.reports if own and own.trial is self else 0]})

    def drop_baseline(self, replicate: Replicate, metrics: Container[str]) -> None:
        """Forgets the values of these metrics so far, which were measured before training."""
        kept = [
            report._replace(metrics={name: value for name, value in report.metrics.items() if name not in metrics})
            for report in replicate.reports
        ]
        self._replay(self.spec, {replicate: kept})

    def rescore(self, spec: StudySpec) -> None:
        """Switches to a new spec. If the objectives or the resource changed, the trial's reports are dropped."""
        if (spec.objectives, spec.resource) != (self.spec.objectives, self.spec.resource):
            self._replay(spec, {replicate: [] for replicate in self.replicates})
            return
        self.violations = {}
        self.use_spec(spec)

    def use_spec(self, spec: StudySpec) -> None:
        """Switches to a spec under which its reports still hold."""
        self.spec, self._values = spec, None
        for series in (self.series, *(replicate.series for replicate in self.replicates)):
            series.rescore(spec)

    def locate(self, space: Space) -> None:
        """Takes the defaults of the parameters that it ran without, and finds whether it lies in the space."""
        # It keeps a value whose parameter has since lost its default, so that the field can be removed later.
        stale = {name for name in self.defaulted if name not in space.by_name or space.by_name[name].has_default}
        kept = {name: value for name, value in self.params.items() if name not in stale}
        self.params = MappingProxyType(space.with_defaults(kept))
        self.defaulted = tuple(name for name in self.params if name in self.defaulted or name not in kept)
        # An enqueued value may lie outside the bounds that the program gives.
        excused = {name for name in self.offers if name in space.by_name and name not in space.declared.by_name}
        self.outside = tuple(name for name in space.outside(self.params) if name not in excused)

    def add_params(self, asked: Params) -> None:
        self.params = MappingProxyType({**self.params, **hashable_point(asked)})
        self.defaulted = tuple(name for name in self.defaulted if name not in asked)

    def inherit_offers(self, source: Trial) -> None:
        """Whatever neither has asked for yet, it then gets the value that `source` would."""
        unchanged = (name for name in source.offers if self.params.get(name) == source.params.get(name))
        self.offers, self.is_enqueued = {name: source.offers[name] for name in unchanged}, source.is_enqueued
        self.draws_as = source.number if source.draws_as is None else source.draws_as
        self.draw_share = source.draw_share

    def _replay(self, spec: StudySpec, kept: dict[Replicate, list[Report]]) -> None:
        for each, reports in kept.items():
            each.series, each.reports, each.curve, each.fractions = Series(spec), [], {}, {}
            each.pace, each.pending_step, each.reported_last = _pace_at_start(each), None, False
            for report in reports:
                each.record(report)
        self._reset(spec)
        first = self.replicates[0]
        for step in list(first.series.points):
            self._combine(step)
        for step in list(first.curve):
            self._add_step(int(step))
        self.revision += 1

    def _combine(self, step: float) -> None:
        if len(self.replicates) > 1 and all(step in each.series.points for each in self.replicates):
            self.series.add(step, scoring.aggregate(self.spec, [each.series.points[step] for each in self.replicates]))

    def _add_step(self, step: int | None) -> int | None:
        self._values = self.just_completed = None
        if step is None or not all(step in each.curve for each in self.replicates):
            return None
        if len(self.replicates) > 1:
            self.curve[step] = scoring.aggregate(self.spec, [each.curve[step] for each in self.replicates])
        if self.spec.constraints:
            known = {**self.series.latest, **self.curve[step]}
            if all(name in known for name in self.spec.constrained):
                self.violations[step] = violation(self.spec.bounds, known)
        place = bisect_left(self.judged_steps, step)
        if self.judged_steps[place : place + 1] != [step]:
            self.judged_steps.insert(place, step)
            self.just_completed = step, step not in self.decided
        self.step = max(self.step, step)
        self.previous_step = self.judged_steps[place - 1] if place else self.first_step
        self.decided.add(step)
        return step

    def compact(self) -> None:
        """Drops what only an unfinished trial needs."""
        self.decided, self.series.points = set(), {}
        for replicate in self.replicates:
            replicate.reports, replicate.series.points = [], {}


def _pace_at_start(replicate: Replicate) -> Pace:
    source = replicate.resume_from
    return inherited_pace(source) if source and source.trial is not replicate.trial else Pace()


def inherited_pace(source: Checkpoint) -> Pace:
    parents = source.trial.replicates[0].pace
    return Pace(source.step, source.step, parents.counts_from_zero, expected_reports=parents.expected_reports)


def with_nan(metrics: dict[str, float | None], objectives: tuple[str, ...]) -> dict[str, float]:
    """A report's metrics as the series holds them: an objective is finite or absent."""
    return {
        name: math.nan if value is None else value
        for name, value in metrics.items()
        if value is not None or name not in objectives
    }
