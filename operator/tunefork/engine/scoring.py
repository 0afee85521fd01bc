"""Arithmetic on scores: signs, constraints, targets and the aggregate of several seeds."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, median

from tunefork.plugins.views import Losses, Values
from tunefork.spec.study import StudySpec
from tunefork_sidecar import wire


def to_losses(spec: StudySpec, values: Values) -> Losses:
    return tuple([objective.sign * values[objective.metric] for objective in spec.objectives])


def violation(spec: StudySpec, values: Values) -> float:
    """How far the values are outside the constraints. It is infinite if a constrained metric is missing."""
    return wire.violation(spec.bounds, values) if all(name in values for name in spec.constrained) else math.inf


def meets_target(spec: StudySpec, values: Values) -> bool:
    return violation(spec, values) == 0 and all(
        objective.sign * values[objective.metric] <= objective.sign * objective.target
        for objective in spec.objectives
        if objective.target is not None
    )


def aggregate(spec: StudySpec, replicates: Sequence[Values]) -> dict[str, float]:
    """Combines each metric that every replicate has. The order in which they reported makes no difference."""
    combine = _AGGREGATES[spec.seed_aggregate]
    columns = {name: [each.get(name) for each in replicates] for name in replicates[0]}
    return {
        name: math.nan if any(map(math.isnan, values)) else combine(values)
        for name, column in columns.items()
        if len(values := [value for value in column if value is not None]) == len(column)
    }


def mean(values: Sequence[float]) -> float:
    try:
        return fmean(values)
    except OverflowError:
        return sum(value / len(values) for value in values)


def _interquartile_mean(values: Sequence[float]) -> float:
    cut = len(values) // 4
    return mean(sorted(values)[cut : len(values) - cut])


_AGGREGATES: dict[str, Callable[[Sequence[float]], float]] = {
    "mean": mean,
    "median": median,
    "iqm": _interquartile_mean,
}
