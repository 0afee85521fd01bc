"""The sampler interface. A sampler chooses what the next trial tries."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from tunefork.plugins.algorithm import Algorithm
from tunefork.plugins.views import StudyView
from tunefork.spec.space import Params

if TYPE_CHECKING:
    from numpy.random import Generator


@dataclass(frozen=True)
class Suggestion:
    """The point for a new trial."""

    params: Params
    # The trial is stopped at this step, and ranks like any other that was stopped early.
    steps: int | None = None


class Sampler(Algorithm, ABC):
    """Chooses each new trial's parameters. Subclass it, and implement `suggest`."""

    # Whether it still works when `study.space` grows between calls.
    follows_open_bounds: bool = True
    # In a space in code, a trial draws a parameter that is not known yet from this share of its range, in the middle.
    draw_share: float = 1.0

    def continue_from(self, earlier: Self, study: StudyView) -> None:
        if self.follows_open_bounds:
            super().continue_from(earlier, study)

    @abstractmethod
    def suggest(self, study: StudyView, rng: Generator) -> Suggestion | None:
        """The next point, which becomes trial `len(study.trials)`, or None if no untried one is left.

        `rng` depends on the study's seed and `study.draws` alone. Use no other randomness.
        """
