"""Turns the `space` of `optimize` into a Study's `parameters`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tunefork.errors import SpecError

Space = Mapping[str, Any] | Sequence[Mapping[str, Any]]

_KINDS = ("float", "int", "choice")
_FORMS = (
    'a list of choices, a range(), {"float": {"low": 0.001, "high": 1, "log": True}} or {"int": {"low": 1, "high": 8}}'
)


def parameters(space: Space) -> list[Any]:
    if isinstance(space, Mapping):
        return list(_parameters(space, ""))
    if isinstance(space, list | tuple):
        return list(space)
    raise SpecError(f"space: should be a dict, or a list as in a Study's `parameters`, but is {space!r:.80}")


def _parameters(space: Mapping[str, Any], prefix: str) -> Iterator[dict[str, Any]]:
    for key, given in space.items():
        name = f"{prefix}{key}"
        if not isinstance(given, Mapping):
            yield {"name": name, **_short_form(name, given)}
        elif any(kind in given for kind in _KINDS):
            yield {"name": name, **given}
        elif given and given.keys().isdisjoint({"low", "high", "min", "max", "values", "distribution", "grid_search"}):
            yield from _parameters(given, f"{name}.")
        else:
            raise SpecError(f"space[{name!r}]: should be {_FORMS}, but is {given!r:.80}")


def _short_form(name: str, given: object) -> dict[str, Any]:
    if isinstance(given, range) and given:
        low, high = sorted([given[0], given[-1]])
        return {"int": {"low": low, "high": high, "step": abs(given.step)}}
    if isinstance(given, list | np.ndarray):
        return {"choice": given}
    if given is None or isinstance(given, str | int | float | np.generic):
        return {"choice": [given]}
    cause = "A tuple could mean bounds or choices. " if isinstance(given, tuple) else ""
    raise SpecError(f"space[{name!r}]: is {given!r:.80}. {cause}Give {_FORMS}")
