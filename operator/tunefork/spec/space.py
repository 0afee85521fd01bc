"""The search space: which points exist, and how they map to the unit cube."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import TypeGuard, cast

from tunefork.errors import suggestion
from tunefork.spec.model import FieldError
from tunefork.spec.parameters import OpenBounds, Parameter
from tunefork.spec.values import as_text, choice_value, hashable, is_scalar
from tunefork_sidecar.wire import Value

Params = Mapping[str, Value]
# None stands for an inactive parameter. Null, a list or a mapping is a NUL, which no string has, and then its JSON.
PointKey = tuple[bool | int | float | str | None, ...]


@dataclass(frozen=True)
class Choice:
    """An unordered dimension. Each value owns an equal slice of the unit interval."""

    name: str
    when: Mapping[str, Sequence[Value]]
    choices: Sequence[Value]
    default: Value = None

    @property
    def size(self) -> int:
        return len(self.choices)

    @property
    def has_default(self) -> bool:
        """Null needs no `default`, since Kubernetes may drop a field that is null."""
        return self.default is not None or None in self.choices

    def __contains__(self, value: object) -> bool:
        return value in self.choices

    def value_at(self, index: int) -> Value:
        return self.choices[index]

    def decode(self, unit: float) -> Value:
        return self.choices[min(max(int(unit * self.size), 0), self.size - 1)]

    def encode(self, value: Value) -> float:
        return (self.choices.index(value) + 0.5) / self.size

    def snap(self, value: Value) -> Value:
        return self.choices[self.choices.index(value)]


@dataclass(frozen=True)
class Range:
    """An ordered dimension. With a step, each value owns the slice that rounds to it."""

    name: str
    when: Mapping[str, Sequence[Value]]
    low: float
    high: float
    log: bool
    step: float | None
    whole: bool
    mutable: bool
    limits: tuple[float, float]
    default: Value = None

    @property
    def has_default(self) -> bool:
        return self.default is not None

    @cached_property
    def size(self) -> int | None:
        """How many values there are, or None if the range is continuous."""
        if self.step is None:
            return 1 if self.low == self.high else None
        return int((_exact(self.high) - _exact(self.low)) / _exact(self.step)) + 1

    @cached_property
    def edges(self) -> tuple[float, float]:
        """What 0 and 1 of the unit interval stand for: logarithms, on a log scale."""
        low, high = self.low, self.high
        if self.step is not None and self.size is not None:
            high = low + (self.size - 0.5) * self.step
            low = max(low - self.step / 2, low / 2) if self.log else low - self.step / 2
        return (math.log(low), math.log(high)) if self.log else (low, high)

    def __contains__(self, value: object) -> bool:
        if not _is_number(value):
            return False
        return self.low <= value <= self.high and math.isclose(self.snap(value), value, rel_tol=1e-12)

    def value_at(self, index: int) -> float:
        if self.whole:
            return int(self.low) + index * int(self.step or 0)
        return float(_exact(self.low) + index * _exact(self.step or 0))

    def snap(self, value: Value) -> float:
        """The nearest value that the dimension has."""
        bounded = min(max(as_number(value), self.low), self.high)
        if self.step is None or self.size is None:
            return bounded
        return self.value_at(min(round((bounded - self.low) / self.step), self.size - 1))

    def decode(self, unit: float) -> float:
        low, high = self.edges
        position = low + (high - low) * unit
        return self.snap(math.exp(position) if self.log else position)

    def encode(self, value: Value) -> float:
        low, high = self.edges
        position = math.log(as_number(value)) if self.log else as_number(value)
        return (position - low) / (high - low) if high > low else 0.5

    def widened(self, side: int) -> Range:
        """The range with one bound (0 for low, 1 for high) moved out by half its width, up to its limit."""
        low, high = self.edges
        position = high + (high - low) / 2 if side else low - (high - low) / 2
        bound = math.exp(min(position, 700)) if self.log else position
        bound = min(bound, self.limits[1]) if side else max(bound, self.limits[0])
        if self.step is not None:
            # Whole steps from the old low, so that every point tried so far stays in the range.
            bound = self.value_at(int((_exact(bound) - _exact(self.low)) / _exact(self.step)))
        return replace(self, high=max(bound, self.high)) if side else replace(self, low=bound)


Dimension = Choice | Range


def _exact(number: float) -> Decimal:
    return Decimal(repr(number))


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_number(value: Value) -> float:
    """The value of a parameter that is known to be a range."""
    return float(cast("float", value))


def key_of(value: Value) -> bool | int | float | str:
    return value if isinstance(value, bool | int | float | str) else "\0" + json.dumps(value, sort_keys=True)


def value_of_key(part: bool | int | float | str | None) -> Value:
    return hashable(json.loads(part[1:])) if isinstance(part, str) and part.startswith("\0") else part


def _widens(new: Dimension, old: Dimension) -> bool:
    if not (isinstance(new, Range) and isinstance(old, Range)):
        return new == old
    is_alike = replace(old, low=new.low, high=new.high, limits=new.limits) == new
    return is_alike and old.low in new and old.high <= new.high


def checked_value(dimension: Dimension, value: object) -> Value:
    with suppress(ValueError):
        if isinstance(dimension, Range):
            value = float(value) if isinstance(value, str) else value  # Some YAML writers quote 1e-4.
        elif not is_scalar(value):
            value = choice_value(value)
        elif value == "null" and value not in dimension and None in dimension:
            value = None  # A merge patch keeps this, but drops a field that is null.
    if value not in dimension:
        shown = "null" if value is None else repr(value)
        raise FieldError(dimension.name, f"{shown} is not among the parameter's values")
    return dimension.snap(cast("Value", value))


def _has_value_in(dimension: Dimension, params: Params) -> bool:
    return dimension.name in params and params[dimension.name] in dimension


def is_active(dimension: Dimension, params: Params) -> bool:
    return all(name in params and params[name] in values for name, values in dimension.when.items())


class Space:
    """The set of points that a study may try. Each dimension comes after those that its `when` names."""

    # Whether trials add to it by calling `suggest_*`. It is then a `CodeSpace`.
    is_in_code = False

    def __init__(self, dimensions: Iterable[Dimension]) -> None:
        self.dimensions = tuple(dimensions)
        self.by_name = {dimension.name: dimension for dimension in self.dimensions}

    def __len__(self) -> int:
        return len(self.dimensions)

    @property
    def declared(self) -> Space:
        """The part that the Study declares."""
        return self

    def decode(self, units: Iterable[float]) -> dict[str, Value]:
        """The point at a position in the unit cube, without its inactive parameters."""
        params: dict[str, Value] = {}
        for dimension, unit in zip(self.dimensions, units, strict=True):
            if is_active(dimension, params):
                params[dimension.name] = dimension.decode(float(unit))
        return params

    def encode(self, params: Params) -> list[float]:
        """A point's position in the unit cube, with NaN for an inactive parameter."""
        return [each.encode(params[each.name]) if each.name in params else math.nan for each in self.dimensions]

    def key(self, params: Params) -> PointKey:
        return tuple([key_of(params[name]) if name in params else None for name in self.by_name])

    def point_of(self, key: PointKey) -> dict[str, Value]:
        return {name: value_of_key(part) for name, part in zip(self.by_name, key, strict=True) if part is not None}

    def check(self, params: Mapping[str, object]) -> dict[str, Value]:
        """The point with each value in its dimension's own type. Raises FieldError if it is not in the space.

        A parameter that the point omits gets its default, if it has one.
        """
        point: dict[str, Value] = {}
        for name in params.keys() - self.by_name.keys():
            raise FieldError(name, f"is not a parameter; {suggestion(name, self.by_name)}")
        for dimension in self.dimensions:
            name = dimension.name
            if not is_active(dimension, point):
                if params.get(name) is not None:
                    raise FieldError(name, "is inactive at this point because of its `when`; leave it out")
            elif name in params or dimension.has_default:
                point[name] = checked_value(dimension, params.get(name, dimension.default))
            else:
                raise FieldError(name, "is missing")
        return point

    def with_defaults(self, params: Params) -> dict[str, Value]:
        """The point, with the default of each active parameter that it lacks."""
        point = dict(params)
        for dimension in self.dimensions:
            if dimension.has_default and is_active(dimension, point):
                point.setdefault(dimension.name, dimension.default)
        return point

    def outside(self, params: Params) -> tuple[str, ...]:
        """The parameters that keep a point out of the space: by their value, their absence or their presence."""
        misfits = (
            each.name
            for each in self.dimensions
            if (not _has_value_in(each, params) if is_active(each, params) else each.name in params)
        )
        return (*misfits, *(name for name in params if name not in self.by_name))

    def can_run(self, params: Params) -> bool:
        """Whether a new trial may have this point."""
        return not self.outside(params)

    def nearest(self, params: Params) -> dict[str, Value]:
        """The point of the space that is most like any point. A parameter with no near value takes its middle."""
        point: dict[str, Value] = {}
        for dimension in filter(lambda each: is_active(each, point), self.dimensions):
            value = params.get(dimension.name)
            if _has_value_in(dimension, params) or (isinstance(dimension, Range) and _is_number(value)):
                point[dimension.name] = dimension.snap(value)
            else:
                point[dimension.name] = dimension.decode(0.5)
        return point

    def widens(self, earlier: Space) -> bool:
        """Whether this is the earlier space, but for ranges that have grown."""
        return self.by_name.keys() == earlier.by_name.keys() and all(
            map(_widens, self.dimensions, earlier.dimensions, strict=True)
        )

    @property
    def is_finite(self) -> bool:
        return all(dimension.size is not None for dimension in self.dimensions)

    def points(self) -> Iterator[dict[str, Value]]:
        """Every point of a finite space, once, with the last parameter changing fastest."""

        def extend(params: dict[str, Value], rest: Sequence[Dimension]) -> Iterator[dict[str, Value]]:
            if not rest:
                yield params
            elif not is_active(rest[0], params):
                yield from extend(params, rest[1:])
            else:
                for index in range(rest[0].size or 0):
                    yield from extend({**params, rest[0].name: rest[0].value_at(index)}, rest[1:])

        return extend({}, self.dimensions)

    def size(self, limit: int) -> int | None:
        """The number of points, or None if there are more than `limit`."""
        count = sum(1 for _ in islice(self.points(), limit + 1)) if self.is_finite else limit + 1
        return count if count <= limit else None

    def with_bounds(self, name: str, low: float, high: float) -> Space:
        return Space(
            replace(each, low=low, high=high) if each.name == name and isinstance(each, Range) else each
            for each in self.dimensions
        )


def build_space(parameters: Sequence[Parameter]) -> Space:
    """Raises FieldError where the parameters contradict each other."""
    dimensions: dict[str, Dimension] = {}
    for index, parameter in enumerate(parameters):
        if parameter.name in dimensions:
            raise FieldError(f"parameters[{index}].name", f"{parameter.name!r} is used twice")
        dimensions[parameter.name] = _dimension(parameter)
    for index, parameter in enumerate(parameters):
        for name, values in parameter.when.items():
            if problem := _condition_problem(name, values, dimensions):
                raise FieldError(f"parameters[{index}].when.{name}", problem)
    try:
        order = TopologicalSorter({name: each.when for name, each in dimensions.items()}).static_order()
        return Space([dimensions[name] for name in order])
    except CycleError as error:
        raise FieldError("parameters", f"the `when` conditions form a cycle: {' -> '.join(error.args[1])}") from None


def _dimension(parameter: Parameter) -> Dimension:
    given = parameter.float or parameter.int
    if given is None:
        return Choice(parameter.name, parameter.when, parameter.choice or (), parameter.default)
    hard, whole = given.open or OpenBounds(), parameter.int is not None
    limits = given.low if hard.low is None else hard.low, given.high if hard.high is None else hard.high
    name, when = parameter.name, parameter.when
    return Range(
        name, when, given.low, given.high, given.log, given.step, whole, given.mutable, limits, parameter.default
    )


def _condition_problem(name: str, values: Sequence[Value], dimensions: Mapping[str, Dimension]) -> str | None:
    parent = dimensions.get(name)
    if parent is None:
        return f"is not a parameter; {suggestion(name, dimensions)}"
    if isinstance(parent, Range) and (parent.mutable or not parent.whole):
        return "`when` can depend only on a choice, or on an int that is not mutable"
    missing = (repr(value) if is_scalar(value) else as_text(value) for value in values if value not in parent)
    return next((f"{name} is never {value}" for value in missing), None)
