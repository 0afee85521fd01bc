"""Decides at which reports a trainer is asked for a checkpoint."""

import math
from collections.abc import Mapping

from msgspec import Struct

from tunefork_sidecar.steps import Pace
from tunefork_sidecar.wire import Assignment, Saving, violation

Metrics = Mapping[str, float | None]


class Saver(Struct):
    """Follows one run's reports and saves."""

    pace: Pace
    # The step of the latest report, and the objectives and constrained metrics that it has so far.
    step: float
    point: dict[str, float | None] = {}
    # How many of those metrics the last step with an objective came to have.
    usual_metrics: int = 0
    # Under `score: best`, the lowest loss of the earlier feasible steps, for each set of metrics that they had.
    records: dict[str, float] = {}
    count: int = 0
    saved_at: float = 0.0
    is_point_saved: bool = False

    @classmethod
    def of(cls, job: Assignment) -> Saver:
        return cls(job.pace or Pace(job.step, job.step), job.step)

    def wants(self, job: Assignment, step: float, metrics: Metrics, elapsed: float) -> bool:
        saving = job.saving
        if saving is None:
            return False
        is_due = elapsed - self.saved_at >= saving.interval and self.ends_step(job, step, metrics)
        if job.last_step is None or is_due:
            return True
        if job.has_objective(metrics):
            pace = self.pace.after(step)
            if saving.every_step or saving.steps.crossed(pace.previous, step) or _may_be_last(job, saving, pace):
                return True
        elif step == self.step and self.is_point_saved:
            return False
        elif step >= job.last_step or saving.steps.crossed(self.step, step):
            return True
        return bool(saving.signs) and self._is_record(job, saving, step, metrics)

    def ends_step(self, job: Assignment, step: float, metrics: Metrics) -> bool:
        """Whether the weights at this report seem to be those that its step will end with."""
        return (self.pace.after(step) if job.has_objective(metrics) else self.pace).has_all_reports(step)

    @property
    def has_saved_whole_step(self) -> bool:
        """Whether the trainer could stop now, and neither lose nor skip anything when it resumes."""
        has_metrics = self.step != self.pace.step or len(self.point) >= self.usual_metrics
        return self.is_point_saved and has_metrics and self.pace.has_all_reports(self.step)

    def first_wanted(self, job: Assignment) -> float:
        """No report below this step is saved, except as time passes."""
        saving, pace = job.saving, self.pace
        if saving is None:
            return math.inf
        if job.last_step is None or saving.every_step or saving.signs:
            return 0
        # The margin allows for a next gap that is longer than the last.
        near_end = (pace.last_report_from(min(job.last_step, saving.end or math.inf)) + pace.step) / 2
        return max(min(near_end, saving.steps.first_after(pace.previous)), 0)

    def note(self, job: Assignment, step: float, metrics: Metrics) -> None:
        """Takes in a report, whether or not it is saved."""
        if step != self.step:
            if job.saving and job.saving.signs:
                self.records = self._records_so_far(job.saving)
            if job.has_objective(self.point):
                self.usual_metrics = len(self.point)
            self.step, self.point, self.is_point_saved = step, {}, False
        self.point |= _watched(job, metrics)
        if job.has_objective(metrics):
            self.pace, self.is_point_saved = self.pace.after(step), False

    def saved(self, elapsed: float) -> int:
        """Counts a finished save of the latest report, and returns its number."""
        self.count, self.saved_at, self.is_point_saved = self.count + 1, elapsed, True
        return self.count

    def _is_record(self, job: Assignment, saving: Saving, step: float, metrics: Metrics) -> bool:
        """Whether this step could turn out to be the trial's best.

        A step that lacks a constrained metric may never count, so it is no bar to steps that have the metric.
        """
        is_same_step = step == self.step
        point = (self.point if is_same_step else {}) | _watched(job, metrics)
        records = self.records if is_same_step else self._records_so_far(saving)
        whole = _names(dict.fromkeys([*job.objectives, *job.constrained]))
        bars = [records.get(_names(point), math.inf), records.get(whole, math.inf), *saving.records.values()]
        return _feasible_loss(saving, point) < min(bars)

    def _records_so_far(self, saving: Saving) -> dict[str, float]:
        names, loss = _names(self.point), _feasible_loss(saving, self.point)
        return self.records | {names: loss} if loss < self.records.get(names, math.inf) else self.records


def _may_be_last(job: Assignment, saving: Saving, pace: Pace) -> bool:
    assert job.last_step is not None
    return pace.may_be_last(job.last_step) or (saving.end is not None and pace.previous < saving.end <= pace.step)


def _watched(job: Assignment, metrics: Metrics) -> dict[str, float | None]:
    return {name: metrics[name] for name in (*job.objectives, *job.constrained) if name in metrics}


def _names(point: Metrics) -> str:
    return "\n".join(sorted(point))


def _feasible_loss(saving: Saving, point: Metrics) -> float:
    ((metric, sign),) = saving.signs.items()
    value = point.get(metric)
    return math.inf if value is None or violation(saving.bounds, point) else sign * value
