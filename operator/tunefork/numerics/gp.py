"""The Gaussian process: a Matérn 5/2 kernel with a length scale for each input (Rasmussen and Williams 2006).

Inputs should span about [0, 1]. Outputs are standardised inside, and predictions come back in their own units.
With `times`, the kernel is multiplied by (1 - forgetting)^(|t - t'| / 2) (Bogunovic et al. 2016).
"""

import copy
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack

from tunefork.numerics import Floats, Indices

MIN_NOISE = 1e-6
# A fit reads at most this many points, and evaluates the likelihood about this many times.
MAX_FIT_POINTS, MAX_FIT_EVALUATIONS = 256, 40


@dataclass(frozen=True)
class Hyperparameters:
    """The kernel's settings. `signal` and `noise` are variances, as shares of the outputs' variance."""

    # One for each column of the inputs, or one for all.
    lengths: Floats | float = 0.5
    signal: float = 1.0
    noise: float = 1e-3
    forgetting: float = 0.0
    # The prior mean: this many of the outputs' deviations above their mean.
    offset: float = 0.0


class GaussianProcess:
    """The posterior under given hyperparameters. Use `fit` to choose them too."""

    def __init__(self, x: Floats, y: Floats, hyperparameters: Hyperparameters, *, times: Floats | None = None) -> None:
        self.hyperparameters = hyperparameters
        self._centre, self._scale = _moments(y, hyperparameters.offset)
        self._observe(x, (y - self._centre) / self._scale, np.zeros(len(y)), times)

    @classmethod
    def fit(cls, x: Floats, y: Floats, *, groups: Indices | None = None, times: Floats | None = None) -> Self:
        """The posterior under the most probable hyperparameters."""
        return cls(x, y, fit_hyperparameters(x, y, groups=groups, times=times), times=times)

    @property
    def noise_variance(self) -> float:
        return self.hyperparameters.noise * self._scale**2

    @property
    def skill(self) -> float:
        """The leave-one-out R²: the share of the variance explained when each point is predicted from the others."""
        errors = self._weights / np.einsum("ij,ij->j", self._whitener, self._whitener)
        return 1 - float(np.mean(errors**2))

    def predict(self, x: Floats, times: Floats | None = None) -> tuple[Floats, Floats]:
        """The mean and variance of the function itself, without the noise of observing it."""
        cross = self._covariance(x, times)
        mean = cross @ self._weights
        explained = blas.dtrmm(1.0, self._whitener, cross.T, lower=1, overwrite_b=1) if cross.size else cross.T
        variance = np.maximum(self.hyperparameters.signal - np.einsum("ij,ij->j", explained, explained), 1e-12)
        return self._centre + self._scale * mean, self._scale**2 * variance

    def with_pending(self, x: Floats, times: Floats | None = None) -> Self:
        """As if `x` had been observed, exactly as predicted: the mean stays, and the variance near them falls."""
        if not len(x):
            return self
        believed = self._covariance(x, times) @ self._weights
        exact = np.full(len(x), MIN_NOISE - self.hyperparameters.noise)
        other = copy.copy(self)
        other._observe(
            np.vstack([self._x, x]),
            np.concatenate([self._y, believed]),
            np.concatenate([self._extra_noise, exact]),
            None if self._times is None or times is None else np.concatenate([self._times, times]),
        )
        return other

    def _observe(self, x: Floats, y: Floats, extra_noise: Floats, times: Floats | None) -> None:
        self._x, self._y, self._extra_noise, self._times = x, y, extra_noise, times
        self._scaled = (x - 0.5) / self.hyperparameters.lengths
        factor = cholesky(self._covariance(x, times), self.hyperparameters.noise + extra_noise)
        self._whitener: Floats = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0] if len(y) else factor
        self._weights = self._whitener.T @ (self._whitener @ y)

    def _covariance(self, x: Floats, times: Floats | None) -> Floats:
        covariance = matern(matern_distances((x - 0.5) / self.hyperparameters.lengths, self._scaled))
        covariance *= self.hyperparameters.signal
        if times is not None and self._times is not None:
            covariance *= (1 - self.hyperparameters.forgetting) ** (np.abs(times[:, None] - self._times) / 2)
        return covariance


def fit_hyperparameters(
    x: Floats, y: Floats, *, groups: Indices | None = None, times: Floats | None = None, offset: float = 0.0
) -> Hyperparameters:
    """The most probable hyperparameters. Columns of `x` with the same number in `groups` share a length scale."""
    from scipy.optimize import minimize  # Imported late, to keep validation fast.

    centre, scale = _moments(y, offset)
    rows = np.linspace(0, len(y) - 1, min(len(y), MAX_FIT_POINTS)).round().astype(int)
    groups = np.arange(x.shape[1]) if groups is None else groups
    evidence = Evidence(x[rows], (y[rows] - centre) / scale, groups, None if times is None else times[rows])
    if len(y) < 2:
        return replace(evidence.unpack(evidence.start), offset=offset)
    found = minimize(
        evidence.cost,
        evidence.start,
        jac=True,
        method="L-BFGS-B",
        bounds=evidence.bounds,
        options={"maxfun": MAX_FIT_EVALUATIONS, "ftol": 1e-4, "gtol": 1e-2},
    )
    return replace(evidence.unpack(found.x), offset=offset)


class Evidence:
    """The negative log posterior of the hyperparameters' logarithms: lengths, signal, noise and decay rate."""

    def __init__(self, x: Floats, y: Floats, groups: Indices, times: Floats | None) -> None:
        self._x, self._y, self._groups = x - 0.5, y, groups
        self._gaps = None if times is None else np.abs(times[:, None] - times) / 2
        count = int(groups.max(initial=-1)) + 1
        # Log-normal priors, as (median, deviation of the logarithm, lowest, highest). Distances grow with the
        # root of the dimension, so lengths do too (Hvarfner et al. 2024).
        priors = [(0.25 * math.sqrt(count + 1), 1.0, 0.01, 100.0)] * count
        priors += [(1.0, 1.5, 0.01, 1000.0), (1e-3, 3.0, MIN_NOISE, 10.0), (0.05, 1.5, 1e-4, 5.0)]
        medians, self._deviations, lowest, highest = np.array(priors).T
        self.start: Floats = np.log(medians)
        self.bounds = list(zip(np.log(lowest).tolist(), np.log(highest).tolist(), strict=True))

    def unpack(self, logarithms: Floats) -> Hyperparameters:
        signal, noise, decay = np.exp(logarithms[-3:]).tolist()
        forgetting = 0.0 if self._gaps is None else -math.expm1(-decay)
        return Hyperparameters(np.exp(logarithms[self._groups]), signal, noise, forgetting)

    def cost(self, logarithms: Floats) -> tuple[float, Floats]:
        """The value and its gradient."""
        given = self.unpack(logarithms)
        scaled = self._x / given.lengths
        distances = matern_distances(scaled, scaled)
        envelope = given.signal * np.exp(-distances)
        log_retention = 0.0 if self._gaps is None else self._gaps * math.log1p(-given.forgetting)
        if self._gaps is not None:
            envelope *= np.exp(log_retention)
        slope = envelope * (1 + distances)
        covariance = slope + envelope * distances * distances / 3
        factor = cholesky(covariance, np.full(len(self._y), given.noise))
        weights = lapack.dpotrs(factor, self._y, lower=1)[0]
        value = self._y @ weights / 2 + np.log(factor.diagonal()).sum()

        triangle = lapack.dpotri(factor, lower=1, overwrite_c=1)[0]
        # Twice the cost's derivative by each entry of the covariance.
        sensitivity = triangle + triangle.T - np.outer(weights, weights)
        sensitivity.flat[:: len(weights) + 1] -= triangle.diagonal()
        slope *= sensitivity
        by_column = 5 / 3 * (slope.sum(axis=1) @ scaled**2 - np.einsum("ij,ij->j", scaled, slope @ scaled))
        covariance *= sensitivity
        by_decay = 0.0 if self._gaps is None else (covariance * log_retention).sum()
        others = np.array([covariance.sum(), given.noise * sensitivity.trace(), by_decay]) / 2
        gradient = np.concatenate([np.bincount(self._groups, by_column), others])

        z_scores = (logarithms - self.start) / self._deviations
        return float(value + z_scores @ z_scores / 2), gradient + z_scores / self._deviations


def _moments(y: Floats, offset: float) -> tuple[float, float]:
    if not len(y):
        return 0.0, 1.0
    centre, scale = float(y.mean()), float(y.std())
    scale = scale if scale > max(1e-14 * abs(centre), 1e-100) else 1.0
    return centre + offset * scale, scale


def matern_distances(a: Floats, b: Floats) -> Floats:
    """The distance between each row of `a` and each row of `b`, times the square root of 5."""
    squares: Floats = (-10 * a) @ b.T
    squares += 5 * np.einsum("ij,ij->i", a, a)[:, None]
    squares += 5 * np.einsum("ij,ij->i", b, b)
    np.abs(squares, out=squares)
    np.sqrt(squares, out=squares)
    return squares


def matern(distances: Floats) -> Floats:
    """The Matérn 5/2 correlation. It overwrites its argument."""
    correlation = distances / 3
    correlation += 1
    correlation *= distances
    correlation += 1
    correlation *= np.exp(np.negative(distances, out=distances), out=distances)
    return correlation


def cholesky(covariance: Floats, noise: Floats) -> Floats:
    """The lower factor of the covariance with noise on its diagonal, and more noise if rounding needs it."""
    for jitter in (0.0, 1e-8, 1e-6, 1e-4, 1e-2, 1.0):
        noisy = covariance.copy()
        noisy.flat[:: len(noise) + 1] += noise + jitter
        factor, failed_at = lapack.dpotrf(noisy.T, lower=1, clean=1, overwrite_a=1)
        if not failed_at:
            return np.asarray(factor)
    raise ValueError("the Gaussian process was given points that are not finite")
