"""A multivariate Parzen estimator on the unit cube."""

import math

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri

from tunefork.numerics import Floats
from tunefork.numerics.cube import Cube


class Parzen:
    """A mixture of one kernel at each point, and a uniform kernel that has the weight of an average point.

    A kernel is a product over the dimensions: a truncated normal for a range, and for a choice a coin that either
    keeps the value or draws any. It is uniform in a dimension that is inactive at its point.
    """

    def __init__(self, cube: Cube, points: Floats, weights: Floats, bandwidths: Floats) -> None:
        """For a choice, the bandwidth is the chance of drawing any value."""
        self._cube, self._bandwidths = cube, bandwidths
        self._points = np.vstack([points, np.full(cube.width, np.nan)])
        self._weights = np.append(weights, weights.mean() if len(weights) else 1.0)
        self._weights /= self._weights.sum()

    def sample(self, rng: Generator, count: int) -> Floats:
        kernels = np.searchsorted(self._weights.cumsum()[:-1], rng.random(count))
        centres, widths = self._points[kernels], self._bandwidths
        quantiles, coins = rng.random((2, *centres.shape))
        low, high = ndtr(-centres / widths), ndtr((1 - centres) / widths)
        near = np.where(self._cube.is_choice, centres, centres + widths * ndtri(low + quantiles * (high - low)))
        is_free = np.isnan(centres) | (self._cube.is_choice & (coins < widths))
        return self._cube.snap(np.where(is_free, quantiles, near))

    def log_density(self, units: Floats) -> Floats:
        """Over each point's active dimensions, relative to the uniform density."""
        logs = self._log_ranges(units)
        for column in np.flatnonzero(self._cube.is_choice):
            chance, gaps = self._bandwidths[column], np.abs(units[:, column, None] - self._points[:, column])
            kept = math.log(chance + (1 - chance) * self._cube.sizes[column])
            logs += (gaps < 1e-9) * kept + (gaps >= 1e-9) * math.log(chance)
        largest = logs.max(axis=1)
        logs -= largest[:, None]
        # Far kernels add nothing, and an exponential that underflows is slow.
        np.exp(np.maximum(logs, -60, out=logs), out=logs)
        density: Floats = largest + np.log(logs @ self._weights)
        return density

    def _log_ranges(self, units: Floats) -> Floats:
        """One row a point, one column a kernel. The square is multiplied out, which makes it a matrix product."""
        ranges = ~self._cube.is_choice
        widths = self._bandwidths[ranges]
        asked, centres = units[:, ranges] / widths, self._points[:, ranges] / widths
        is_asked, is_centred = ~np.isnan(asked), ~np.isnan(centres)
        asked, centres = np.where(is_asked, asked, 0), np.where(is_centred, centres, 0)
        masses = (ndtr(1 / widths - centres) - ndtr(-centres)) * (widths * math.sqrt(math.tau))
        constants = (np.log(masses) + centres * centres / 2) * is_centred
        logs: Floats = (
            np.hstack([asked, -asked * asked / 2, -1.0 * is_asked]) @ np.hstack([centres, is_centred, constants]).T
        )
        return logs
