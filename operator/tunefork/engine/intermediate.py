"""Decides whether intermediate values may stand for the objective.

An intermediate value is one that a program measures on its way to a result, as an Optuna objective does. It may be
another metric, and may even fall where the result rises. So algorithms see it only once completed trials have shown
that the two agree. It follows that it is never the score of the best trial.
"""

import math
from dataclasses import dataclass, field
from itertools import combinations
from statistics import median

# The metric under which intermediate values are always recorded.
INTERMEDIATE = "intermediate"
# If a result is not simply the last intermediate value, their order is compared in this many trials, and at most.
MIN_TRIALS, MAX_TRIALS = 5, 50
# Intermediate values that vary this many times more or less than the results are on another scale.
SCALE_RATIO = 3


@dataclass(slots=True)
class Agreement:
    """How the last intermediate values of the first completed trials compare with their results."""

    pairs: list[tuple[float, float]] = field(default_factory=list)
    are_equal: bool = True
    # Kendall's S: how many more pairs of trials the two put in the same order than in the opposite one.
    concordance: int = 0
    # The slope and offset that put an intermediate value on the results' scale. Once set, they never change.
    line: tuple[float, float] | None = None

    def observe(self, intermediate: float, result: float) -> None:
        if len(self.pairs) < MAX_TRIALS:
            self.are_equal &= math.isclose(intermediate, result, rel_tol=1e-6)
            self.concordance += sum(_sign(intermediate - one) * _sign(result - other) for one, other in self.pairs)
            self.pairs.append((intermediate, result))
            if self.line is None and len(self.pairs) >= MIN_TRIALS and self.concordance > 0:
                self.line = _fitted_line(self.pairs)

    def as_objective(self, intermediate: float) -> float | None:
        """What algorithms see for an intermediate value, if anything. A model of curves needs them on one scale."""
        slope, offset = self.line or (1, 0)
        scaled = slope * intermediate + offset
        return scaled if self.is_shown and math.isfinite(scaled) else None

    @property
    def is_shown(self) -> bool:
        return bool(self.pairs) and (self.are_equal or (len(self.pairs) >= MIN_TRIALS and self.concordance > 0))

    @property
    def is_refuted(self) -> bool:
        return len(self.pairs) >= MIN_TRIALS and self.concordance < 0


def _fitted_line(pairs: list[tuple[float, float]]) -> tuple[float, float]:
    """Theil and Sen's line through the pairs that agree, or the identity if the two are on about the same scale."""
    slope = median((b - d) / (a - c) for (a, b), (c, d) in combinations(pairs, 2) if _sign(a - c) * _sign(b - d) > 0)
    results = [result for _, result in pairs]
    is_near = abs(median(result - each for each, result in pairs)) <= max(results) - min(results)
    if is_near and 1 / SCALE_RATIO <= slope <= SCALE_RATIO:
        return 1, 0
    return slope, median(result - slope * each for each, result in pairs)


def _sign(difference: float) -> int:
    return (difference > 0) - (difference < 0)
