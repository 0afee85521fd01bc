"""Which parameters a fork may change, and PBT's way of changing them."""

from typing import TYPE_CHECKING

from tunefork.plugins import Params, Range, Space

if TYPE_CHECKING:
    from numpy.random import Generator

SHRINK, GROW = 0.8, 1.2
# As shares of a linear range: what counts as zero, which no factor moves, and how far it is moved instead.
NEAR_ZERO, STEP_FROM_ZERO = 0.001, 0.1


def mutable_ranges(space: Space) -> list[Range]:
    return [each for each in space.dimensions if isinstance(each, Range) and each.mutable and each.size != 1]


def perturb(space: Space, params: Params, rng: Generator) -> dict[str, float]:
    """New values for the mutable parameters, of which at least one differs."""
    grows = [(each, bool(rng.integers(2))) for each in mutable_ranges(space) if each.name in params]
    moved = {each.name: _scaled(each, float(params[each.name]), up) for each, up in grows}
    if all(value == params[name] for name, value in moved.items()):  # Each was pushed against its bound.
        return {each.name: _scaled(each, float(params[each.name]), not up) for each, up in grows}
    return moved


def _scaled(dimension: Range, value: float, grows: bool) -> float:
    width, direction = dimension.high - dimension.low, 1 if grows == (value >= 0) else -1
    if not dimension.log and dimension.step is None and abs(value) < NEAR_ZERO * width:
        return dimension.snap(value + direction * STEP_FROM_ZERO * width)
    scaled = dimension.snap(value * (GROW if grows else SHRINK))
    if scaled == value and dimension.step:  # It was rounded back.
        return dimension.snap(value + direction * dimension.step)
    return scaled
