"""Transforms losses into numbers that a Gaussian process can model."""

import math

import numpy as np
from scipy.special import ndtri

from tunefork.numerics import Flags, Floats


def warped_losses(losses: Floats, is_final: Flags, steps: Floats) -> Floats:
    """One objective on about a standard normal scale, lower being better.

    Final losses keep their shape. Those of trials stopped early come behind them all, by furthest step and then by
    loss, as normal quantiles of their ranks: only their order can be trusted.
    """
    if is_final.all():
        compressed = _compressed(losses)
        return np.asarray((compressed - compressed.mean()) / (compressed.std() or 1))
    quantiles = ndtri((np.arange(len(losses)) + 0.5) / len(losses))
    count, warped = int(is_final.sum()), np.empty(len(losses))
    if count:
        final = _compressed(losses[is_final])
        warped[is_final] = quantiles[0] + (quantiles[count - 1] - quantiles[0]) * final / (final.max() or 1)
    early = np.column_stack([-steps[~is_final], losses[~is_final]])
    _, places, ties = np.unique(early, axis=0, return_inverse=True, return_counts=True)
    warped[~is_final] = quantiles[count + (ties.cumsum() - (ties + 1) // 2)[places]]
    return warped


class LossScale:
    """Maps losses to about [-2, 2]. It stretches the differences near the best, and levels off far behind it."""

    # The scale is about linear up to this share of a usual trial's gap to the best.
    KNEE = 0.4

    def __init__(self, curves: Floats) -> None:
        """`curves` has a row for each trial, and NaN where it has no loss."""
        known = ~np.isnan(curves)
        # Halved, so that the gap between the largest floats is finite.
        self._half_best = float(curves[known].min()) / 2
        gaps = latest(curves) / 2 - self._half_best
        gaps = np.sort(gaps[gaps > 0])
        self._usual_gap = float(gaps[len(gaps) // 2]) if len(gaps) else abs(self._half_best) or 1.0
        bent = self._bent(curves[known])
        self._centre, self._spread = float(bent.mean()), max(float(bent.std()), 0.1)
        # The value of an infinite loss.
        self.worst = -self._centre / self._spread

    def warp(self, losses: Floats) -> Floats:
        return (self._bent(losses) - self._centre) / self._spread

    def unwarp(self, value: float) -> float:
        bent = value * self._spread + self._centre
        return 2 * (self._half_best + (bent**-2 - self.KNEE) * self._usual_gap) if bent < -1e-9 else math.inf

    def _bent(self, losses: Floats) -> Floats:
        with np.errstate(over="ignore"):
            bent: Floats = -1 / np.sqrt((losses / 2 - self._half_best) / self._usual_gap + self.KNEE)
        return bent


def latest(curves: Floats) -> Floats:
    """The last number in each row, or NaN if it has none."""
    return curves[np.arange(len(curves)), -1 - np.isnan(curves[:, ::-1]).argmin(axis=1)]


def warped_excesses(excesses: Floats) -> Floats:
    """Keeps zero and the sign, and compresses extreme values."""
    bounded = excesses.clip(-1e100, 1e100)
    warped: Floats = np.arcsinh(bounded / max(float(np.median(np.abs(bounded))), 1e-100))
    return warped


def _compressed(losses: Floats) -> Floats:
    """Zero at the best, linear near it and levelling off far away, so that diverged trials cannot flatten the rest."""
    # Halved, so that the gap between the largest floats is finite.
    gaps: Floats = losses / 2 - losses.min() / 2
    if not gaps.any():
        return gaps
    gaps /= gaps.max()
    median, upper_quartile = np.quantile(gaps[gaps > 0], [0.5, 0.75])
    gaps /= gaps + min(4 * upper_quartile, 50 * median)
    return gaps
