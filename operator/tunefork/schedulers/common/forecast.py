"""Extrapolates a learning curve to its last step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# A curve is an asymptote plus one decay: exponential at these rates per span seen, or a power law.
RATES = np.geomspace(0.5, 16, 11)[:, None]
POWERS = np.geomspace(0.25, 4, 9)[:, None]
MIN_POINTS = 3


class Forecast(NamedTuple):
    """A predicted loss, with its standard deviation."""

    mean: float
    deviation: float


def forecast(steps: Sequence[float], losses: Sequence[float], horizon: int) -> Forecast:
    """A cautious forecast of the loss at `horizon`.

    Real curves are noisy, so the best of many plain extrapolations is nearly always too good. This one improves by no
    more than the curve's later half did, at most halves a positive loss, and adds one standard deviation.
    """
    if len(steps) < MIN_POINTS:
        return Forecast(losses[-1], np.inf)
    mean, deviation = extrapolate(steps, losses, horizon)
    lowest = min(losses)
    floor = lowest - (losses[len(losses) // 2 - 1] - lowest)
    return Forecast(max(mean, floor, lowest / 2 if lowest > 0 else floor) + deviation, deviation)


def extrapolate(steps: Sequence[float], losses: Sequence[float], horizon: int) -> Forecast:
    """The loss at `horizon`, averaged over the decays by how well each fits. Later points weigh more."""
    scale = max(map(abs, losses)) or 1.0  # So that no square overflows.
    observed = np.array(losses) / scale
    times = np.array([*steps, horizon]) / steps[-1]
    shapes = np.vstack([np.exp(-RATES * times), (times / times[0]) ** -POWERS])
    weights = times[:-1] / times[:-1].sum()

    # Weighted least squares for every decay at once.
    centred = shapes - (shapes[:, :-1] @ weights)[:, None]
    seen, ahead = centred[:, :-1], centred[:, -1]
    level, spread = observed @ weights, seen**2 @ weights + 1e-300
    slopes = seen @ (weights * (observed - level)) / spread
    residual = (observed - level - slopes[:, None] * seen) ** 2 @ weights + 1e-24
    means = level + slopes * ahead
    freedom = len(steps) - 2
    variances = residual / freedom * (1 + ahead**2 / spread)

    posterior = (residual.min() / residual) ** (freedom / 2)
    posterior /= posterior.sum()
    mean = posterior @ means
    return Forecast(float(mean) * scale, float(np.sqrt(posterior @ (variances + (means - mean) ** 2))) * scale)
