"""A Gaussian process over a trial's parameters and its progress, which predicts the value at the last step.

A value is the sum of four terms:

- a surface over the parameters (Matérn 5/2), which drifts as training goes on;
- the trial's own deviation from that surface, which drifts too;
- a level for each step, which all trials share;
- noise.

Time is counted in doublings of the step. How fast the surface drifts is fitted, so a study learns how much its
early steps say about its last. Inputs should span about [0, 1], and values about [-2, 2].
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from tunefork.numerics import Floats, Indices
from tunefork.numerics.gp import cholesky, matern, matern_distances

# Log-normal priors, as (median, deviation of the logarithm). A length's median is multiplied by the root of the
# number of parameters. The others are the variances of the surface, of a trial's own term and of the noise, and
# the number of doublings over which the surface's correlation falls to 1/e.
LENGTH_PRIOR = (0.22, 0.7)
OTHER_PRIORS = ((1.0, 0.7), (0.07, 1.0), (0.01, 1.0), (6.0, 0.7))
# The same number of doublings for a trial's own term and for the levels.
MEMORY = 3.5
# Correlation in time falls as exp(-gap ** this). Above 1, a trial that is catching up is expected to keep doing so.
SMOOTHNESS = 1.4
LEVEL_VARIANCE = 2.0
MAX_FIT_EVALUATIONS = 10


@dataclass(frozen=True)
class Observations:
    """The values that the process is conditioned on."""

    # One row a trial, and the parameter that each column belongs to.
    features: Floats
    groups: Indices
    # Each step's time. The last is the end of training.
    times: Floats
    # For each value, its trial and its step.
    trials: Indices
    steps: Indices
    values: Floats


class CurveProcess:
    """The posterior of the final values, given the observations.

    `kernel` holds the hyperparameters, each in standard deviations from the median of its prior.
    """

    def __init__(self, seen: Observations, kernel: Sequence[float] = (), *, fit: bool = False) -> None:
        self._seen, count = seen, int(seen.groups.max()) + 1
        priors = [(LENGTH_PRIOR[0] * math.sqrt(count), LENGTH_PRIOR[1])] * count + list(OTHER_PRIORS)
        self._medians, self._spreads = np.array(priors).T
        self._gaps = np.abs(seen.times[:, None] - seen.times)
        self._persistence = np.exp(-((self._gaps / MEMORY) ** SMOOTHNESS))
        self._levels = LEVEL_VARIANCE * (1 + np.exp(-self._gaps / MEMORY) + np.eye(len(seen.times)))
        self._step_pairs = seen.steps[:, None] * len(seen.times) + seen.steps
        # The pairs of values that one trial gave.
        self._own_pairs = np.flatnonzero(seen.trials[:, None] == seen.trials)
        self._own_terms = self._persistence.take(self._step_pairs.take(self._own_pairs))
        self.kernel: Floats = np.array(kernel) if kernel else np.zeros(len(priors))
        if fit:
            from scipy.optimize import minimize  # It is slow to import, which validation should not pay.

            self.kernel = minimize(
                self.cost,
                self.kernel,
                jac=True,
                method="L-BFGS-B",
                bounds=[(-6, 6)] * len(priors),
                options={"maxfun": MAX_FIT_EVALUATIONS, "maxls": 4, "ftol": 1e-3},
            ).x
        self._condition(self.kernel)

    def forecast(self) -> tuple[Floats, Floats]:
        """The mean and the deviation of the final value of each trial that has been seen."""
        seen = self._seen
        cross = self._surface[:, seen.trials] * self._drift[-1, seen.steps]
        cross[seen.trials, np.arange(len(seen.trials))] += self._own * self._persistence[-1, seen.steps]
        return self._posterior(cross)

    def predict(self, features: Floats) -> tuple[Floats, Floats]:
        """The same for trials that have reported nothing."""
        surface = matern(matern_distances((features - 0.5) / self._lengths, self._scaled))
        return self._posterior(surface[:, self._seen.trials] * self._drift[-1, self._seen.steps])

    def _posterior(self, cross: Floats) -> tuple[Floats, Floats]:
        """Until a trial has ended, the deviation leaves out the final level, which would swamp the rest."""
        level = self._levels[-1, self._seen.steps]
        has_ended = self._seen.steps.max() == len(self._levels) - 1
        explained = blas.dtrsm(1.0, self._factor, (cross + has_ended * level).T, lower=1)
        prior = self._drift[-1, -1] + self._own + has_ended * self._levels[-1, -1]
        variance = np.maximum(prior - np.einsum("ij,ij->j", explained, explained), 0) + self._noise
        return (cross + level) @ self._weights, np.sqrt(variance)

    def _condition(self, kernel: Floats) -> None:
        seen, natural = self._seen, self._medians * np.exp(self._spreads * kernel)
        signal, self._own, self._noise, memory = natural[-4:].tolist()
        self._lengths: Floats = natural[seen.groups]
        self._scaled = (seen.features - 0.5) / self._lengths
        self._distances = matern_distances(self._scaled, self._scaled)
        self._surface = matern(self._distances.copy())
        self._decay: Floats = (self._gaps / memory) ** SMOOTHNESS
        self._drift = signal * np.exp(-self._decay)
        covariance = self._surface[:, seen.trials][seen.trials]
        covariance *= self._drift.take(self._step_pairs)
        covariance += self._levels.take(self._step_pairs)
        covariance.flat[self._own_pairs] += self._own * self._own_terms
        self._factor = cholesky(covariance, np.full(len(seen.values), self._noise))
        self._weights: Floats = lapack.dpotrs(self._factor, seen.values, lower=1)[0]

    def cost(self, kernel: Floats) -> tuple[float, Floats]:
        """The negative log posterior of the hyperparameters, and its gradient."""
        self._condition(kernel)
        seen, weights = self._seen, self._weights
        value = seen.values @ weights / 2 + np.log(self._factor.diagonal()).sum() + kernel @ kernel / 2

        triangle = lapack.dpotri(self._factor, lower=1)[0]
        # Twice the cost's derivative by each entry of the covariance.
        sensitivity = triangle + triangle.T - np.outer(weights, weights)
        sensitivity.flat[:: len(weights) + 1] -= triangle.diagonal()
        by_own = self._own * sensitivity.take(self._own_pairs) @ self._own_terms
        by_noise = self._noise * sensitivity.trace()
        sensitivity *= self._drift.take(self._step_pairs)
        slope = ((1 + self._distances) * np.exp(-self._distances))[:, seen.trials][seen.trials] * sensitivity
        scaled = self._scaled[seen.trials]
        by_column = 5 / 3 * (slope.sum(axis=1) @ scaled**2 - np.einsum("ij,ij->j", scaled, slope @ scaled))
        sensitivity *= self._surface[:, seen.trials][seen.trials]
        by_memory = SMOOTHNESS * np.vdot(sensitivity, self._decay.take(self._step_pairs))
        others = np.array([sensitivity.sum(), by_own, by_noise, by_memory]) / 2
        return float(value), np.concatenate([np.bincount(seen.groups, by_column), others]) * self._spreads + kernel
