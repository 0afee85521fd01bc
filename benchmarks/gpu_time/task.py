"""A tuning problem, and the rules that every method plays by."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tunefork.plugins import Choice, Params, Space
from tunefork.spec.model import parse
from tunefork.spec.parameters import Parameter
from tunefork.spec.space import build_space, is_active


@dataclass(frozen=True)
class Setting:
    workers: int = 4
    # What a start or a resume costs, in average steps.
    switch: float = 0.5

    @property
    def save(self) -> float:
        """What saving a checkpoint costs, in average steps."""
        return self.switch / 5


class Report(NamedTuple):
    # The worker time spent so far, in average full trainings.
    cost: float
    trial: int
    step: int
    score: float
    is_last: bool


@dataclass
class Task:
    parameters: list[dict[str, Any]]
    direction: str
    # The length of the longest training.
    steps: int
    # (params, seed) -> the seconds that each step takes, and the score after it.
    train: Callable[[Params, int], tuple[np.ndarray, np.ndarray]]
    # The final scores, and the mean training time, of random configurations.
    finals: np.ndarray
    full_seconds: float
    # The mean length of a training, if lengths differ.
    mean_steps: float | None = None

    @property
    def sign(self) -> int:
        return 1 if self.direction == "minimize" else -1

    @cached_property
    def space(self) -> Space:
        return space_of(self.parameters)

    @cached_property
    def _sorted_losses(self) -> np.ndarray:
        return np.sort(self.sign * self.finals)

    def suggest(self, trial) -> None:
        """Asks a trial of Optuna's or of ours for each active parameter."""
        for each in self.space.dimensions:
            if not is_active(each, trial.params):
                continue
            if isinstance(each, Choice):
                trial.suggest_categorical(each.name, each.choices)
            elif each.whole:
                trial.suggest_int(each.name, int(each.low), int(each.high), log=each.log)
            else:
                trial.suggest_float(each.name, each.low, each.high, log=each.log)

    def share_ahead(self, score: float) -> float:
        """The share of random configurations that end strictly better. None counts as half of one, so it has a log."""
        return max(float(np.searchsorted(self._sorted_losses, self.sign * score)), 0.5) / len(self.finals)

    @property
    def step_seconds(self) -> float:
        return self.full_seconds / (self.mean_steps or self.steps)


def space_of(parameters: list[dict[str, Any]]) -> Space:
    return build_space([parse(Parameter, each, "parameters") for each in parameters])


def number(name: str, low: float, high: float, *, log: bool = False, when: Mapping | None = None) -> dict[str, Any]:
    """An int parameter if both bounds are ints, and otherwise a float."""
    kind = "int" if isinstance(low, int) and isinstance(high, int) else "float"
    return {"name": name, kind: {"low": low, "high": high, "log": log}, "when": dict(when or {})}
