"""The region that a Pareto front leaves undominated, as disjoint boxes, and what a further point would add."""

import numpy as np

from tunefork.numerics import Floats, Indices
from tunefork.numerics.acquisition import log_expected_improvement

# With many objectives boxes multiply fast, so no further point is added once there are this many.
MAX_BOXES = 256


class NonDominatedRegion:
    """Adds mutually non-dominated points greedily, each time the one that gains the most hypervolume.

    There is one box for each local upper bound (Lacour et al. 2017). Corners are kept as ranks, which cannot tie.
    """

    def __init__(self, points: Floats, reference: Floats, count: int) -> None:
        size, width = points.shape
        self._columns = np.arange(width)
        self._ranks = points.argsort(axis=0, kind="stable").argsort(axis=0) + 1
        # The value of each rank in each objective.
        self._levels = np.vstack([np.full(width, -np.inf), np.sort(points, axis=0), reference])
        # For each box and objective, the point that bounds the box there.
        self._bounding: Indices = np.eye(width, dtype=np.intp)[None] * (size + 1)
        self._set_corners()

        chosen: list[int] = []
        gains = self._gains(points)
        while len(chosen) < count and len(self._upper) < MAX_BOXES and gains.max(initial=0) > 0:
            chosen.append(int(gains.argmax()))
            self._add(self._ranks[chosen[-1]])
            gains = self._gains(points)
        gains[chosen] = np.inf
        rest = np.argsort(-gains, kind="stable")[len(chosen) : count]
        # Up to `count` of the points, most valuable first.
        self.chosen: Indices = np.concatenate([np.array(chosen, dtype=np.intp), rest])

    def log_expected_gain(self, means: Floats, variances: Floats) -> Floats:
        """LogEHVI for independent normal losses, one column an objective. It is exact: a sum over the boxes."""
        by_box = np.zeros((len(means), len(self._upper)))
        by_level = np.full((len(means), len(self._levels)), -np.inf)
        for column in self._columns:
            by_level[:, 1:] = log_expected_improvement(
                means[:, column, None], variances[:, column, None], self._levels[1:, column]
            )
            upper, lower = by_level[:, self._upper[:, column]], by_level[:, self._lower[:, column]]
            by_box += upper + np.log(np.maximum(-np.expm1(np.minimum(lower - upper, 0)), 1e-300))
        largest = by_box.max(axis=1)
        total: Floats = largest + np.log(np.exp(by_box - largest[:, None]).sum(axis=1))
        return total

    def _gains(self, points: Floats) -> Floats:
        volumes = np.ones((len(points), len(self._upper)))
        for column, levels in enumerate(self._levels.T):
            lower = np.maximum(levels[self._lower[:, column]], points[:, column, None])
            volumes *= np.maximum(levels[self._upper[:, column]] - lower, 0)
        gains: Floats = volumes.sum(axis=1)
        return gains

    def _add(self, point: Indices) -> None:
        is_cut = (point < self._upper).all(axis=1)
        cut = self._bounding[is_cut]
        # A bound lowered in one objective survives if the points that hold it in the others still do.
        boxes, columns = np.nonzero(point > (cut * (self._columns[:, None] != self._columns)).max(axis=1))
        lowered = cut[boxes]
        lowered[np.arange(len(boxes)), columns] = point
        self._bounding = np.concatenate([self._bounding[~is_cut], lowered])
        self._set_corners()

    def _set_corners(self) -> None:
        self._upper = self._bounding[:, self._columns, self._columns]
        self._lower = (self._bounding * (self._columns[:, None] < self._columns)).max(axis=1)
