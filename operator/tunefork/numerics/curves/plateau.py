"""Detects trials that learn nothing, such as classifiers that always predict one class.

They settle at one loss at once, which can be better than the early loss of every trial that does learn. A model that
took them at face value would search nowhere else.
"""

import numpy as np

from tunefork.numerics import Floats
from tunefork.numerics.warping import latest

# This many trials must have ended where they began, and at one loss, to within this share of the first losses' spread.
MIN_TRIALS, TOLERANCE = 3, 0.01


def plateau_penalties(curves: Floats) -> Floats:
    """What to add to each trial's losses, so that those on a plateau look mediocre.

    `curves` has a row for each trial, from the first rung to the final loss, and NaN where it has none.
    """
    halves, penalties = curves / 2, np.zeros(len(curves))
    first, final = halves[:, 0], halves[:, -1]
    if curves.shape[1] == 1 or (~np.isnan(first + final)).sum() < MIN_TRIALS:
        return penalties
    starts = np.sort(first[~np.isnan(first)])
    spread = starts[3 * len(starts) // 4] - starts[0]
    flat = np.sort(final[np.abs(first - final) < TOLERANCE * spread])
    for low, high in zip(flat, flat[MIN_TRIALS - 1 :], strict=False):
        if high - low < TOLERANCE * spread:
            penalties[np.abs(latest(halves) - low) < TOLERANCE * spread] = 2 * spread
            break
    return penalties
