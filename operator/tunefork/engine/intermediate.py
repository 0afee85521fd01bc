"""Decides whether intermediate values may stand for the objective.

An intermediate value is one that a program measures on its way to a result, as an Optuna objective does. It may be
another metric, and may even fall where the result rises. So algorithms see it only once completed trials have shown
that the two agree. It follows that it is never the score of the best trial.
"""

import math
from dataclasses import dataclass, field

# The metric under which intermediate values are always recorded.
INTERMEDIATE = "intermediate"
# If a result is not simply the last intermediate value, their order is compared in this many trials, and at most.
MIN_TRIALS, MAX_TRIALS = 5, 50


@dataclass(slots=True)
class Agreement:
    """How the last intermediate values of the first completed trials compare with their results."""

    pairs: list[tuple[float, float]] = field(default_factory=list)
    are_equal: bool = True
    # Kendall's S: how many more pairs of trials the two put in the same order than in the opposite one.
    concordance: int = 0

    def observe(self, intermediate: float, result: float) -> None:
        if len(self.pairs) < MAX_TRIALS:
            self.are_equal &= math.isclose(intermediate, result, rel_tol=1e-6)
            self.concordance += sum(_sign(intermediate - one) * _sign(result - other) for one, other in self.pairs)
            self.pairs.append((intermediate, result))

    @property
    def is_shown(self) -> bool:
        return bool(self.pairs) and (self.are_equal or (len(self.pairs) >= MIN_TRIALS and self.concordance > 0))

    @property
    def is_refuted(self) -> bool:
        return len(self.pairs) >= MIN_TRIALS and self.concordance < 0


def _sign(difference: float) -> int:
    return (difference > 0) - (difference < 0)
