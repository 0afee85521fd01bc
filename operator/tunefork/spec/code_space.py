"""A search space of which trials have discovered some or all, by calling `suggest_*`."""

from collections.abc import Iterable, Mapping
from itertools import batched

from tunefork.spec.model import FieldError
from tunefork.spec.space import Dimension, Params, PointKey, Range, Space, checked_value, key_of, value_of_key
from tunefork.spec.values import choice_value
from tunefork_sidecar.wire import Value


class CodeSpace(Space):
    """The declared dimensions, and then the discovered ones.

    The program decides which of the latter it asks for, so their `when` is only an inference, and a point may lack any
    of them. A point may also have parameters that are still to be discovered.
    """

    is_in_code = True

    def __init__(self, declared: Space, discovered: Iterable[Dimension] = ()) -> None:
        self._declared, self._discovered = declared, tuple(discovered)
        super().__init__([*declared.dimensions, *self._discovered])

    @property
    def declared(self) -> Space:
        return self._declared

    def key(self, params: Params) -> PointKey:
        """A point keeps its key whatever is discovered."""
        others = sorted(params.keys() - self._declared.by_name.keys())
        return (*self._declared.key(params), *(part for name in others for part in (name, key_of(params[name]))))

    def point_of(self, key: PointKey) -> dict[str, Value]:
        others = batched(key[len(self._declared) :], 2, strict=True)
        point = self._declared.point_of(key[: len(self._declared)])
        return point | {str(name): value_of_key(part) for name, part in others}

    def check(self, params: Mapping[str, object]) -> dict[str, Value]:
        point = self._declared.check(self._declared_part(params))
        for name, value in params.items():
            if name not in self.by_name:
                try:
                    point[name] = choice_value(value)
                except ValueError as error:
                    raise FieldError(name, str(error)) from None
            elif name not in self._declared.by_name:
                point[name] = checked_value(self.by_name[name], value)
        return point

    def with_defaults(self, params: Params) -> dict[str, Value]:
        return self._declared.with_defaults(params)

    def outside(self, params: Params) -> tuple[str, ...]:
        others = (name for name in params if name not in self._declared.by_name)
        misfits = (name for name in others if name not in self.by_name or params[name] not in self.by_name[name])
        return (*self._declared.outside(self._declared_part(params)), *misfits)

    def can_run(self, params: Params) -> bool:
        return not self._declared.outside(self._declared_part(params))

    def with_bounds(self, name: str, low: float, high: float) -> Space:
        return CodeSpace(self._declared.with_bounds(name, low, high), self._discovered)

    def _declared_part[T](self, params: Mapping[str, T]) -> dict[str, T]:
        return {name: value for name, value in params.items() if name in self._declared.by_name}


# Algorithms see this until a parameter is known, so none needs code for an empty space. No trial has a value in it.
UNKNOWN_SPACE = CodeSpace(Space(()), [Range("", {}, 0, 1, False, None, whole=False, mutable=True, limits=(0, 1))])
