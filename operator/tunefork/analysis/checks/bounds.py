"""Finds a range whose best trials are close to a bound, where results still improve toward that bound."""

import math

import numpy as np

from tunefork.analysis.finding import Finding, ObjectiveView
from tunefork.analysis.surrogate import Surrogate
from tunefork.plugins import Params, Range
from tunefork.results.formatting import format_value

NAME = "a crowded bound"
MIN_EXPLAINED = 0.3
# Most of the best few trials must lie in this share of the range beside the bound.
BEST, MARGIN = 5, 0.2
# Over one of these last fractions of the range, the surrogate must improve by this many standard errors.
FRACTIONS, MIN_Z_SCORE = (0.15, 0.05), 2.5


def check(view: ObjectiveView) -> list[Finding] | None:
    dimensions = enumerate(view.state.space.dimensions)
    ranges = [(column, each) for column, each in dimensions if isinstance(each, Range) and (each.size or 3) > 2]
    if not ranges:
        return None
    found = (_check_bound(view, column, each, side) for column, each in ranges for side in (0, 1))
    return [each for each in found if each]


def _check_bound(view: ObjectiveView, column: int, dimension: Range, side: int) -> Finding | None:
    surrogate, name, bound = view.trusted_surrogate(MIN_EXPLAINED), dimension.name, dimension.decode(side)
    best = [trial for trial in view.best_first if not trial.violation][:BEST]
    near = [
        trial.params
        for trial in best
        if name in trial.params
        and (trial.params[name] == bound or abs(dimension.encode(trial.params[name]) - side) <= MARGIN)
    ]
    if len(near) < BEST - 2 or near[0] is not best[0].params:
        return None
    inner, end = _worse_inside(surrogate, near, column, dimension, side), ("low", "high")[side]
    if inner is None or not (advice := _advice(view, dimension, side, end)):
        return None
    values = np.array([params[name] for params in near])
    span = " to ".join(dict.fromkeys(f"{each:.4g}" for each in (values.min(), values.max())))
    return Finding(
        NAME,
        f"The best trials by {view.metric} are close to the {end} bound of {name}",
        f"{len(near)} of the best {len(best)} have {name} at {span}, in a range of {format_value(dimension.low)} to "
        f"{format_value(dimension.high)}. With the other parameters fixed, {view.metric} still improves from "
        f"{inner:.4g} to {bound:.4g}.",
        advice,
        view.metric,
        name,
    )


def _worse_inside(surrogate: Surrogate, points: list[Params], column: int, dimension: Range, side: int) -> float | None:
    """A value just inside the bound at which these points would do significantly worse than at the bound."""
    units, bound = surrogate.cube.encode(points), dimension.decode(side)
    for fraction in FRACTIONS:
        inner = dimension.decode(abs(side - max(fraction, 1.5 / (dimension.size or math.inf))))
        change, error = surrogate.effect(units, column, dimension.encode(inner), dimension.encode(bound))
        if change < -MIN_Z_SCORE * error:
            return inner
    return None


def _advice(view: ObjectiveView, dimension: Range, side: int, end: str) -> str | None:
    """None if there is nothing to do."""
    name, bound = dimension.name, (dimension.low, dimension.high)[side]
    if dimension.widened(side) != dimension:
        return None  # The range is open, and can still grow by itself.
    wider = _wider(dimension, side)
    if wider == bound and view.spec.metrics[1:]:
        return None  # The bound is simply the end of the Pareto front.
    if wider == bound:
        return f"if {name} can go beyond {format_value(bound)}, widen its `{end}`. If not, make it a constant."
    if (first := view.spec.space.by_name.get(name)) is None:
        return f"move the `{end}` of {name} to {format_value(wider)} where the trainer asks for it, if it allows that."
    assert isinstance(first, Range)
    field = f"{end}: {format_value(wider)}"
    if (first.low, first.high)[side] != bound:  # The range has grown already, as far as `open` lets it.
        field = f"open: {{{field}}}"
    trade = f" That may extend the front toward better {view.metric}." if view.spec.metrics[1:] else ""
    return f"give {name} `{field}`, if the trainer allows it.{trade}"


def _wider(dimension: Range, side: int) -> float:
    """A new bound, half the range further out, or at most 10 times on a log scale. It does not cross 0 or 1."""
    low, high = dimension.low, dimension.high
    if dimension.log:
        factor = min(math.sqrt(high / low), 10)
        wider = high * factor if side else low / factor
    else:
        wider = high + (high - low) / 2 if side else low - (high - low) / 2
    wider = float(f"{wider:.2g}") if abs(wider) < 5 * (high - low) else wider
    if side and low >= 0 and high <= 1 and not dimension.whole:
        wider = min(wider, (1 + high) / 2)
    elif side and high < 0:
        wider = min(wider, high / 2)
    elif not side and low >= 0:
        wider = max(wider, min(low, 1) if dimension.whole else 0)
    if dimension.step:
        wider = dimension.value_at(math.trunc((wider - low) / dimension.step))
    return max(wider, high) if side else min(wider, low)
