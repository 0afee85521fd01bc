"""Models the trials' ranks with a Gaussian process, to estimate the effect of changing one parameter alone.

Comparing trials directly would mislead, because an adaptive sampler moves all parameters together.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from tunefork.engine.trial import Trial
from tunefork.numerics import Flags, Floats
from tunefork.numerics.cube import Cube
from tunefork.numerics.gp import GaussianProcess
from tunefork.plugins import Space

# The model is fitted to this many each of the best trials, the earliest (which explore most) and a random sample.
MAX_EACH = 80
FOLDS = 5


class Surrogate:
    """Predicts a point's rank as a normal score, so its unit is one standard deviation. Lower is better."""

    def __init__(self, space: Space, trials: Sequence[Trial], ranks: Floats) -> None:
        self.cube = Cube(space)
        drawn = np.random.default_rng(0).permutation(len(trials))
        wanted = [*ranks.argsort(kind="stable")[:MAX_EACH], *range(min(MAX_EACH, len(trials))), *drawn]
        rows = sorted(list(dict.fromkeys(wanted))[: 3 * MAX_EACH], key=lambda row: ranks[row])
        # The best come first.
        self.units = self.cube.encode(trials[row].params for row in rows)
        self._features, self._scores = self.cube.features(self.units), ndtri(ranks[rows])
        self._model = self._fit(np.ones(len(rows), dtype=bool))

    def _fit(self, rows: Flags) -> _Model:
        return _Model.fit(self._features[rows], self._scores[rows], groups=self.cube.groups)

    @cached_property
    def explained(self) -> float:
        """The cross-validated R², or 0 if that is negative."""
        folds, errors = np.arange(len(self.units)) % FOLDS, np.zeros(len(self.units))
        for held_out in (folds == fold for fold in range(FOLDS)):
            errors[held_out] = self._fit(~held_out).predict(self._features[held_out])[0] - self._scores[held_out]
        return max(1 - float(np.mean(errors**2) / self._scores.var()), 0) if np.ptp(self._scores) else 0.0

    def predict(self, points: Floats) -> Floats:
        return self._model.predict(self.cube.features(points))[0]

    def error_ratio_without(self, column: int) -> float:
        """The factor by which errors grow without this parameter. The extra 0.05 steadies a ratio of tiny errors."""
        masked = np.where(self.cube.groups == column, 0.5, self._features)
        return (1.05 - _Model(masked, self._scores, self._model.hyperparameters).skill) / (1.05 - self._model.skill)

    def effect(self, points: Floats, column: int, old: float, new: float) -> tuple[float, float]:
        """The mean change at these points when one parameter goes from `old` to `new`, and its standard error."""
        moved = np.vstack([points, points])
        moved[:, column] = np.repeat([old, new], len(points))
        return self._model.contrast(self.cube.features(moved), np.repeat([-1.0, 1.0], len(points)) / len(points))


class _Model(GaussianProcess):
    def contrast(self, x: Floats, weights: Floats) -> tuple[float, float]:
        """The mean and deviation of a weighted sum of the function's values. The weights add up to 0."""
        cross = weights @ self._covariance(x, None)
        prior = weights @ _Model(x, weights, self.hyperparameters)._covariance(x, None) @ weights
        variance = max(float(prior - ((self._whitener @ cross) ** 2).sum()), 1e-12)
        return self._scale * float(cross @ self._weights), self._scale * float(np.sqrt(variance))
