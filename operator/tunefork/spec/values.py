"""The values that a choice may have: any JSON value, of a bounded size."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, WithJsonSchema

from tunefork.spec.model import UNTYPED
from tunefork_sidecar.params_file import to_json
from tunefork_sidecar.wire import Value

MAX_TEXT = 1024
MAX_JSON = 4096
MAX_DEPTH = 16


class HashableList(list[Value]):
    """A list that an algorithm can count, or use as a key, as it does any other choice. Do not change it."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))


class HashableDict(dict[str, Value]):
    """A mapping that an algorithm can count, or use as a key, as it does any other choice. Do not change it."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def hashable(value: Value) -> Value:
    if isinstance(value, list):
        return HashableList(map(hashable, value))
    return HashableDict(hashable_point(value)) if isinstance(value, dict) else value


def hashable_point(params: Mapping[str, Value]) -> dict[str, Value]:
    return {name: hashable(value) for name, value in params.items()}


def is_scalar(value: object) -> bool:
    return isinstance(value, bool | int | float | str)


def as_text(value: Value) -> str:
    """A value as a program gets it in an argument. Null, a list and a mapping are written as JSON."""
    return str(value) if isinstance(value, int | float | str) and not isinstance(value, bool) else to_json(value)


def choice_value(given: Any) -> Value:
    """The value as the API server would return it, so that a local run agrees with a cluster. Raises ValueError."""
    value = _normalised(given, MAX_DEPTH)
    if not is_scalar(value) and len(to_json(value)) > MAX_JSON:
        raise ValueError(f"should be at most {MAX_JSON} characters as JSON; choose among the names of files instead")
    return value


def _normalised(value: Any, depth: int) -> Value:
    if depth < 0:
        raise ValueError(f"nests more than {MAX_DEPTH} levels deep")
    if isinstance(value, list | tuple):
        return HashableList(_normalised(item, depth - 1) for item in value)
    if isinstance(value, dict):
        items = {as_text(_normalised(key, 0)): _normalised(item, depth - 1) for key, item in value.items()}
        return HashableDict(sorted(items.items()))
    if isinstance(value, str):
        if len(value) > MAX_TEXT or "\0" in value:
            raise ValueError(f"should be at most {MAX_TEXT} characters, none of them NUL")
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(f"should be finite, but is {value}")
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if isinstance(value, int) and abs(value) >= 2**63:
        raise ValueError(f"is too large for a whole number: {value}; quote it")
    if value is None or isinstance(value, int):
        return value
    raise ValueError(f"should be a string, a number, a boolean, null, a list or a mapping, but is {value!r:.80}")


ChoiceValue = Annotated[Any, AfterValidator(choice_value), WithJsonSchema({**UNTYPED, "nullable": True})]
