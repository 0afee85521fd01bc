"""What is known about a parameter that trials ask for in code, and the dimension that it becomes."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from msgspec.structs import replace

from tunefork.engine.events import Discovered
from tunefork.plugins import Choice, Params, Range, Space
from tunefork.spec.code_space import CodeSpace
from tunefork.spec.space import Dimension, as_number
from tunefork.spec.values import hashable
from tunefork_sidecar.wire import Distribution, Value

# An int with more values than this is not taken to decide whether another parameter is asked for.
MAX_PARENT_VALUES = 64


def with_discovered(space: Space, discovered: Mapping[str, Discovered]) -> Space:
    """The space of a study. A parameter that the Study declares hides a discovered one of the same name."""
    declared = space.declared
    dimensions = dict(declared.by_name)
    for name, known in discovered.items():
        if name not in dimensions:
            dimensions[name] = dimension_of(name, known, _usable(known.when, dimensions))
    found = list(dimensions.values())[len(declared) :]
    return CodeSpace(declared, found) if discovered or space.is_in_code else declared


def _usable(when: Mapping[str, list[Value]], earlier: Mapping[str, Dimension]) -> dict[str, list[Value]]:
    """An edit of the Study may have changed the parameters that a condition names."""
    parents = (earlier[name] for name in when if name in earlier and _can_be_parent(earlier[name]))
    return {each.name: [each.snap(value) for value in when[each.name] if value in each] for each in parents}


def dimension_of(name: str, known: Discovered, when: Mapping[str, Sequence[Value]]) -> Dimension:
    among = known.among
    if among.kind == "choice":
        return Choice(name, when, list(map(hashable, among.choices)))
    # A fork could move a parameter past bounds that depend on the other parameters.
    is_mutable = among.kind == "float" and not known.varies
    limits = among.low, among.high
    return Range(name, when, among.low, among.high, among.log, among.step, among.kind == "int", is_mutable, limits)


def widened(known: Discovered, asked: Distribution) -> Discovered:
    """It then has every value of both. They must be of one kind."""
    old = known.among
    if old == asked:
        return known
    if old.kind == "choice":
        added = [each for each in asked.choices if each not in old.choices]
        return replace(known, among=replace(old, choices=[*old.choices, *added]))
    step = old.step if _share_a_grid(old, asked) else 1 if old.kind == "int" else None
    among = replace(old, low=min(old.low, asked.low), high=max(old.high, asked.high), step=step)
    return replace(known, among=among, varies=old.kind == "float")


def _share_a_grid(one: Distribution, other: Distribution) -> bool:
    if one.step is None or one.step != other.step:
        return False
    steps = (Decimal(repr(one.low)) - Decimal(repr(other.low))) / Decimal(repr(one.step))
    return steps == steps.to_integral_value()


def infer_condition(
    earlier: Iterable[Dimension], asked: Sequence[Params], skipped: Sequence[Params]
) -> dict[str, list[Value]]:
    """A short `when` that holds at every point that asked for a parameter, and at few of those that did not.

    It need not be right. Where it wrongly leaves the parameter out, the trial draws a value, which corrects it.
    """
    # Of parents that explain as much, the first here is taken: the one with the fewest values, and then the latest.
    parents = sorted(filter(_can_be_parent, reversed(list(earlier))), key=lambda each: each.size or 0)
    candidates = {each.name: values for each in parents if (values := _values_among(each, asked))}
    when: dict[str, list[Value]] = {}
    while skipped and candidates:
        unexplained = {
            name: [point for point in skipped if name in point and point[name] in values]
            for name, values in candidates.items()
        }
        best = min(unexplained, key=lambda name: len(unexplained[name]))
        if len(unexplained[best]) == len(skipped):
            break
        when[best], skipped = candidates.pop(best), unexplained[best]
    return when


def _can_be_parent(dimension: Dimension) -> bool:
    if isinstance(dimension, Choice):
        return True
    return dimension.whole and not dimension.mutable and (dimension.size or 0) <= MAX_PARENT_VALUES


def _values_among(parent: Dimension, points: Sequence[Params]) -> list[Value]:
    """The values that these points have, and for an int those between. It is empty if any point lacks the parent."""
    if not points or any(parent.name not in point for point in points):
        return []
    seen = {point[parent.name] for point in points}
    if isinstance(parent, Choice):
        return [each for each in parent.choices if each in seen]
    low, high = min(map(as_number, seen)), max(map(as_number, seen))
    return [each for each in map(parent.value_at, range(parent.size or 0)) if low <= each <= high]
