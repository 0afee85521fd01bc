"""The values that one call of `suggest_*` may return, and how it picks one of them."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from decimal import Decimal
from random import Random
from typing import Any, Iterable, Mapping

MAX_WHOLE = 2**53
MAX_CHOICES, MAX_CHOICES_BYTES = 1000, 64 * 1024


class Numbers:
    """A range of floats or ints."""

    def __init__(self, kind: str, low: float, high: float, step: float | None, log: bool) -> None:
        self.kind, self._log = kind, bool(log)
        self._low, self._high = self._number("low", low), self._number("high", high)
        self._step = None if step is None else self._number("step", step)
        if self._low > self._high:
            raise ValueError(f"low ({low}) is above high ({high})")
        if self._step is not None and self._step <= 0:
            raise ValueError(f"step should be above 0, but is {step}")
        if log and self._low <= 0:
            raise ValueError(f"a log range must start above 0, not at {low}")
        if log and self._step != (1 if kind == "int" else None):
            raise ValueError("a log range cannot have a step")
        if self._step:
            if (self._high - self._low) / self._step > 2 * MAX_WHOLE:
                raise ValueError(f"step ({step}) is too small for the range; leave it out")
            self._high = self._at_index(int((_exact(self._high) - _exact(self._low)) / _exact(self._step)))

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "low": self._low, "high": self._high, "step": self._step, "log": self._log}

    def draw(self, unit: float) -> float:
        low, high = self._edges()
        position = low + (high - low) * unit
        return self._nearest(math.exp(position) if self._log else position)

    def adapt(self, offer: Any) -> float:
        """A value outside the range is reflected into it. Clipping would pile the trials up at the bounds."""
        low, high = self._edges()
        if not isinstance(offer, (int, float)) or (self._log and offer <= 0) or low == high:
            return self._low
        if self._low <= offer <= self._high:
            return self._nearest(offer)
        unit = ((math.log(offer) if self._log else offer) - low) / (high - low)
        return self.draw(1 - abs(1 - unit % 2) if math.isfinite(unit) else 0.5)

    def accept(self, enqueued: Any) -> float:
        """An enqueued number is used even if it lies outside the range."""
        value = self._number("the enqueued value", enqueued)
        if self._log and value <= 0:
            raise ValueError(f"the enqueued value is {value}, which a log range cannot have")
        return value

    def to_python(self, value: Any) -> float:
        return self._number("its value in the Study", value)

    def _number(self, what: str, given: Any) -> float:
        is_whole = self.kind == "int"
        with suppress(TypeError, ValueError, OverflowError):
            number = float(given)
            if abs(number) < (MAX_WHOLE if is_whole else 1e299) and (number.is_integer() or not is_whole):
                return int(number) if is_whole else number
        wanted = "a whole number between -2**53 and 2**53" if is_whole else "a finite number"
        raise ValueError(f"{what} should be {wanted}, but is {given!r:.100}")

    def _edges(self) -> tuple[float, float]:
        """Each value owns the part of the range that rounds to it."""
        margin = (self._step or 0) / 2
        low, high = self._low - margin, self._high + margin
        return (math.log(low), math.log(high)) if self._log else (low, high)

    def _nearest(self, value: float) -> float:
        value = min(max(value, self._low), self._high)
        return self._at_index(round((value - self._low) / self._step)) if self._step else float(value)

    def _at_index(self, index: int) -> float:
        value = _exact(self._low) + index * _exact(self._step or 0)
        return int(value) if self.kind == "int" else float(value)


class Choices:
    """Any Python objects. The study knows each by a JSON value."""

    kind = "choice"

    def __init__(self, choices: Iterable[Any]) -> None:
        self._objects: list[Any] = []
        self._values: list[Any] = []
        given = sorted(choices, key=repr) if isinstance(choices, (set, frozenset)) else list(choices)
        if not 0 < len(given) <= MAX_CHOICES:
            raise ValueError(f"there should be 1 to {MAX_CHOICES} choices, but there are {len(given)}")
        for choice in given:
            value = _as_json(choice)
            if value in self._values and repr(self.to_python(value)) != repr(choice):
                value = repr(choice)  # To Python, 1 equals 1.0 and True. To a library, they may differ.
                if " at 0x" in value:
                    raise ValueError(f"two choices are named {_as_json(choice)!r}; choose among the keys of a dict")
            if value not in self._values:
                self._objects.append(choice)
                self._values.append(value)
        if len(json.dumps(self._values)) > MAX_CHOICES_BYTES:
            raise ValueError(f"the choices take more than {MAX_CHOICES_BYTES} bytes as JSON; give them shorter names")

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "choices": self._values}

    def draw(self, unit: float) -> Any:
        return self._values[int(unit * len(self._values))]

    def adapt(self, offer: Any) -> Any:
        """An offer that is not among the choices always gets the same substitute, so that a sampler can learn that."""
        is_known = offer in self._values
        return self._values[self._values.index(offer)] if is_known else self.draw(Random(repr(offer)).random())

    def accept(self, enqueued: Any) -> Any:
        if enqueued in self._values:
            return self.adapt(enqueued)
        for value in self._values:  # `tunefork enqueue` gives text.
            if enqueued in (str(value), json.dumps(value), json.dumps(value, separators=(",", ":"))):
                return value
        raise ValueError(f"the enqueued value {enqueued!r:.100} is not among the choices")

    def to_python(self, value: Any) -> Any:
        """A value that is not among the choices is one that the Study declares."""
        return self._objects[self._values.index(value)] if value in self._values else value


def _exact(number: float) -> Decimal:
    return Decimal(repr(number))


def _as_json(choice: Any) -> Any:
    if hasattr(choice, "tolist") and not isinstance(choice, type):  # NumPy's scalars and arrays.
        choice = choice.tolist()
    if choice is None or type(choice) in (bool, int, str):
        return choice
    if isinstance(choice, float):
        return choice if math.isfinite(choice) else str(choice)
    if isinstance(choice, (list, tuple)):
        return [_as_json(item) for item in choice]
    if isinstance(choice, Mapping):
        return {str(key): _as_json(item) for key, item in choice.items()}
    name = str(getattr(choice, "__name__", choice))
    if " at 0x" in name:
        raise ValueError(f"the choice {name} has no name that lasts between trials; choose among the keys of a dict")
    return name
