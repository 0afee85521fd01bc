"""Which parameters a fork may change, and how `pbt` changes them."""

from numpy.random import Generator

from tunefork.plugins import Params, Range, Space
from tunefork.spec.space import as_number

SHRINK, GROW = 0.8, 1.2
# Multiplying cannot move a value near zero, so it moves by a fixed amount. Both are shares of a linear range.
NEAR_ZERO, STEP_FROM_ZERO = 0.001, 0.1


def mutable_ranges(space: Space) -> list[Range]:
    return [each for each in space.dimensions if isinstance(each, Range) and each.mutable and each.size != 1]


def perturb(space: Space, params: Params, rng: Generator) -> dict[str, float]:
    """New values for the mutable parameters, of which at least one differs."""
    grows = [(each, bool(rng.integers(2))) for each in mutable_ranges(space) if each.name in params]
    moved = {each.name: _scaled(each, as_number(params[each.name]), up) for each, up in grows}
    if all(value == params[name] for name, value in moved.items()):  # Each was pushed against its bound.
        return {each.name: _scaled(each, as_number(params[each.name]), not up) for each, up in grows}
    return moved


def _scaled(dimension: Range, value: float, grows: bool) -> float:
    width, direction = dimension.high - dimension.low, 1 if grows == (value >= 0) else -1
    if not dimension.log and dimension.step is None and abs(value) < NEAR_ZERO * width:
        return dimension.snap(value + direction * STEP_FROM_ZERO * width)
    scaled = dimension.snap(value * (GROW if grows else SHRINK))
    if scaled == value and dimension.step:  # It was rounded back.
        return dimension.snap(value + direction * dimension.step)
    return scaled
