"""A search space in code. A call never waits, because a trial comes with its sampler's values."""

from __future__ import annotations

from random import Random
from typing import Any, Callable, Iterable, Mapping, TypeVar, cast

from tunefork_trial.distributions import Choices, Numbers

MAX_NAME = 128
# Draws are spread evenly over up to 2 to the power of this many trials.
LEVELS = 10

T = TypeVar("T")


class Suggesting:
    """The `suggest_*` methods of a trial. They give the same values on every rank, and on every seed."""

    params: dict[str, Any]

    def __init__(self, offers: Mapping[str, Any]) -> None:
        self._offers: dict[str, Any] = offers["values"]
        self._are_enqueued: bool = offers["enqueued"]
        self._draw_seed: int = offers["seed"]
        self._draw_index: int = offers["index"]
        self._draw_share: float = offers["share"]
        # The kind of each parameter that this process has asked for, and what it got.
        self._suggested: dict[str, tuple[str, Any]] = {}

    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False
    ) -> float:
        """A number from `low` to `high`. With `step`, it is one of low, low + step, and so on."""
        return cast(float, self._suggest(name, lambda: Numbers("float", low, high, step, log)))

    def suggest_int(self, name: str, low: int, high: int, *, step: int = 1, log: bool = False) -> int:
        """A whole number from `low` to `high`."""
        return cast(int, self._suggest(name, lambda: Numbers("int", low, high, step or 0, log)))

    def suggest_categorical(self, name: str, choices: Iterable[T]) -> T:
        """One of the choices. One that is not a JSON value is recorded by its name."""
        return cast(T, self._suggest(name, lambda: Choices(choices)))

    def _suggest(self, name: str, describe: Callable[[], Numbers | Choices]) -> Any:
        if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME:
            raise TypeError(f"a parameter's name should be a string of 1 to {MAX_NAME} characters, not {name!r:.200}")
        try:
            distribution = describe()
            if name not in self._suggested:
                value = self._choose(name, distribution)
                self._suggested[name] = distribution.kind, distribution.to_python(value)
                self.params[name] = value
                self._record({"op": "suggested", "name": name, "value": value, "among": distribution.to_json()})
        except ValueError as error:
            raise ValueError(f"cannot suggest {name}: {error}") from None
        kind, suggested = self._suggested[name]
        if kind != distribution.kind:
            raise ValueError(f"cannot suggest {name} as {distribution.kind}: this trial has asked for it as {kind}")
        return suggested

    def _choose(self, name: str, distribution: Numbers | Choices) -> Any:
        if name in self.params:
            return self.params[name]
        if name not in self._offers:
            unit = _stratified(f"{self._draw_seed} {name}", self._draw_index)
            return distribution.draw(unit if distribution.kind == "choice" else 0.5 + self._draw_share * (unit - 0.5))
        return (distribution.accept if self._are_enqueued else distribution.adapt)(self._offers[name])

    def _record(self, line: dict[str, Any]) -> None:
        raise NotImplementedError


def _stratified(seed: str, index: int) -> float:
    """A random number from 0 to 1. Indexes 0 and 1 get one half each, 0 to 3 one quarter each, and so on.

    This is the van der Corput sequence, shuffled by the seed. With a seed for each name, the first trials form a Latin
    hypercube, though none knows what the others ask for.
    """
    unit = Random(f"{seed} {index}").random()
    for level in reversed(range(LEVELS)):
        flip = Random(f"{seed} {level} {index >> (level + 1)}").getrandbits(1)
        unit = (((index >> level) % 2 ^ flip) + unit) / 2
    return unit
