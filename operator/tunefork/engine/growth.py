"""Widens an open bound when the best trials gather near it."""

from itertools import islice

from tunefork.engine.context import Context
from tunefork.engine.events import BoundGrown
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.plugins import Range

# A bound grows when 3 of the best 4 trials, out of at least 8, lie in the fifth of the range next to it.
MIN_TRIALS, TOP, MIN_NEAR_BOUND, MARGIN = 8, 4, 3, 0.2


def grow_bounds(context: Context) -> None:
    state = context.state
    if not state.spec.has_open_bounds or len(state.ranking.ended) < MIN_TRIALS:
        return
    best = list(islice((trial for trial in state.ranking.ended if trial.is_current), TOP))
    for name in state.space.by_name:
        for side in (0, 1):
            dimension = state.space.by_name[name]
            if isinstance(dimension, Range) and _best_are_near_bound(dimension, side, best):
                wider = dimension.widened(side)
                if wider != dimension:
                    context.emit(BoundGrown(name, wider.low, wider.high))


def grown_ranges(state: StudyState) -> list[Range]:
    first, now = state.spec.space.by_name, state.space.declared.dimensions
    return [each for each in now if isinstance(each, Range) and each != first[each.name]]


def _best_are_near_bound(dimension: Range, side: int, best: list[Trial]) -> bool:
    values = [trial.params[dimension.name] for trial in best if dimension.name in trial.params]
    outermost = dimension.decode(side)
    return (
        sum(value == outermost or abs(dimension.encode(value) - side) <= MARGIN for value in values) >= MIN_NEAR_BOUND
    )
