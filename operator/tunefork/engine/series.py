"""Holds metrics by the step at which they were reported, and chooses the step that gives a trial's result."""

from dataclasses import dataclass, field
from fractions import Fraction

from tunefork.plugins import StudySpec, Values
from tunefork_sidecar.wire import violation

# A whole step is an int, and stays one in a snapshot.
Step = int | float
# Lower is better: how far a step is outside the constraints, its loss, and the step.
StepKey = tuple[float, float, float]


@dataclass(slots=True)
class _Summary:
    """A running summary of every scored step except the newest, which may still change."""

    # For `score: best`, the best step among those that had the same objectives and constrained metrics.
    leaders: dict[frozenset[str], StepKey] = field(default_factory=dict)
    has_violation: bool = False
    # For `score: mean`. Fractions add up exactly, in any order.
    sums: dict[str, Fraction] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Series:
    """The metrics of one replicate, or of their aggregate. Adding a report and scoring take constant time."""

    spec: StudySpec
    points: dict[Step, Values] = field(default_factory=dict)
    # The points that have every objective, and the furthest of their steps.
    scored: dict[Step, Values] = field(default_factory=dict)
    last: Step = 0
    # Under `score: best`, the points that lack some objective but have the one that chooses the step.
    partial: dict[Step, Values] = field(default_factory=dict)
    latest: dict[str, float] = field(default_factory=dict)
    # The metrics that were reported at more than one step. Any other describes the trial as a whole.
    varying: set[str] = field(default_factory=set)
    # The latest step to have become a candidate for the result.
    newest: Step | None = None
    _summary: _Summary | None = None

    def rescore(self, spec: StudySpec) -> None:
        """Switches to a spec with other constraints."""
        self.spec, self._summary = spec, None

    def add(self, step: float, metrics: Values) -> None:
        earlier = self.points.get(step, {})
        self.varying.update(name for name in metrics if name in self.latest and name not in earlier)
        self.latest.update(metrics)
        point = self.points[step] = {**earlier, **metrics} if earlier else metrics
        spec, is_scored = self.spec, all(name in point for name in self.spec.metrics)
        if not (is_scored or (spec.best_objective and spec.best_objective.metric in point and not spec.mean_metrics)):
            return
        if step not in self.scored and step not in self.partial:
            if self._summary and self.newest is not None:
                self._summarise(self._summary, self.newest)
            self.newest = step
        elif step != self.newest and any(name in metrics for name in spec.required_metrics):
            self._summary = None
        if is_scored:
            self.partial.pop(step, None)
            self.scored[step], self.last = point, max(self.last, step)
        else:
            self.partial[step] = point

    def at(self, step: float) -> Values:
        """The metrics of a step that is a candidate for the result."""
        return self.scored.get(step) or self.partial[step]

    @property
    def score_step(self) -> float:
        """The step that the result is taken from. Under `score: best`, it is the best step that meets the constraints.

        An objective that was reported once holds for every step. A step that lacks a constrained metric uses its latest
        value. But once the trial has broken a constraint, only the steps at which that metric was measured count.
        """
        if self.spec.best_objective is None:
            return self.last
        has_violation = self._summarised().has_violation or violation(self.spec.bounds, self.latest)
        measured = self.varying.intersection(self.spec.required_metrics if has_violation else self.spec.metrics)

        def step_key(step: float) -> tuple[int, StepKey]:
            point = self.at(step)
            return len(measured.difference(point)), self._step_key(step, {**self.latest, **point})

        return min(self.candidate_steps(), key=step_key)

    def candidate_steps(self) -> set[float]:
        """The steps that give the score, or may still come to give it."""
        if self.newest is None:
            return set()
        if self.spec.best_objective is None:
            return {self.last}
        return {self.newest, *(step for _, _, step in self._summarised().leaders.values())}

    def best_loss(self) -> float | None:
        """Under `score: best`, the loss to beat: the lowest at an earlier step that is known to be feasible."""
        leader = self._summarised().leaders.get(frozenset(self.spec.required_metrics))
        return leader[1] if leader and leader[0] == 0 else None

    def values_at(self, step: float, *, is_finished: bool) -> dict[str, float]:
        """The objectives, and then every other metric that holds for the weights of this step."""
        spec, point = self.spec, self.at(step)
        is_final = is_finished and spec.best_objective is None
        others = {
            name: value
            for name, value in self.latest.items()
            if name in point or name not in self.varying or name in spec.required_metrics or is_final
        }
        return {**dict.fromkeys(spec.metrics, 0.0), **others, **point}

    def means(self) -> dict[str, float]:
        """The score of each objective that has `score: mean`."""
        if not self.spec.mean_metrics or self.newest is None:
            return {}
        sums, newest = self._summarised().sums, self.scored[self.newest]
        return {
            name: float((sums.get(name, 0) + Fraction(newest[name])) / len(self.scored))
            for name in self.spec.mean_metrics
        }

    def _step_key(self, step: float, point: Values) -> StepKey:
        objective = self.spec.best_objective
        assert objective is not None
        return violation(self.spec.bounds, point), objective.sign * point[objective.metric], step

    def _summarised(self) -> _Summary:
        if self._summary is None:
            self._summary = _Summary()
            for step in {*self.scored, *self.partial} - {self.newest}:
                self._summarise(self._summary, step)
        return self._summary

    def _summarise(self, summary: _Summary, step: float) -> None:
        point = self.at(step)
        if self.spec.best_objective:
            names, step_key = frozenset(point).intersection(self.spec.required_metrics), self._step_key(step, point)
            summary.leaders[names] = min(summary.leaders.get(names, step_key), step_key)
            summary.has_violation |= step_key[0] > 0
        for name in self.spec.mean_metrics:
            summary.sums[name] = summary.sums.get(name, 0) + Fraction(point[name])


def is_summary_step(spec: StudySpec, step: float) -> bool:
    """A line that repeats the result after training is counted as the step after `resource.max`."""
    return spec.last_step is not None and spec.last_step < step <= spec.last_step + 1
