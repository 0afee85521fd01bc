"""The `nsga3` sampler."""

from collections import Counter
from contextlib import suppress
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from tunefork.numerics import Floats, Indices
from tunefork.plugins import StudySpec
from tunefork.samplers.common.genetic import Genetic, GeneticOptions


class Nsga3(Genetic):
    """Breeds new points from a population that is selected by non-dominated rank, then by reference direction.

    This is NSGA-III (Deb and Jain 2014). Each trial belongs to the nearest of some evenly spread directions, and those
    with the fewest members are preferred, also in the tournaments that pick parents. Unlike crowding distance, that
    covers a front of three or more objectives. Its options, and all else, are as in `nsga2`. Replayable.
    """

    def __init__(self, options: GeneticOptions, spec: StudySpec) -> None:
        super().__init__(options, spec)
        objectives = len(spec.objectives)
        if options.population_size < objectives:
            raise ValueError(f"populationSize is below the number of objectives; raise it to {objectives} or more")
        directions = reference_directions(objectives, options.population_size)
        self._directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)

    def order(self, losses: Floats, fronts: Indices) -> Indices:
        points = losses / _intercepts(losses, fronts)
        along = points @ self._directions.T
        niches = along.argmax(axis=1)
        off_line = (points**2).sum(axis=1) - along.max(axis=1) ** 2
        # Serving the emptiest niche first is the same as sorting by how many were there before each member.
        ahead = np.zeros(len(points))
        counts: Counter[int] = Counter()
        for row in np.lexsort((off_line, fronts)):
            ahead[row] = counts[niches[row]]
            counts[niches[row]] += 1
        return np.lexsort((off_line, ahead, fronts))


def reference_directions(objectives: int, limit: int) -> Floats:
    """At most `limit` points spread over the unit simplex."""
    outer = _lattice(objectives, limit)
    if (outer > 0).all(axis=1).any() or limit - len(outer) < objectives:
        return outer
    # A coarse lattice lies wholly on the simplex's faces, so a second, half as large, goes inside it.
    return np.vstack([outer, (_lattice(objectives, limit - len(outer)) + 1 / objectives) / 2])


def _lattice(objectives: int, limit: int) -> Floats:
    """The finest lattice of Das and Dennis (1998) that has at most `limit` points."""
    divisions = max(count for count in range(1, limit + 1) if comb(count + objectives - 1, count) <= limit)
    shares = combinations_with_replacement(range(objectives), divisions)
    return np.array([np.bincount(each, minlength=objectives) / divisions for each in shares])


def _intercepts(losses: Floats, fronts: Indices) -> Floats:
    """Where the plane through the extreme points cuts each axis or, if it does not, the first front's extent."""
    weights = np.maximum(np.eye(losses.shape[1]), 1e-6)
    extremes = losses[(losses[:, None, :] / weights).max(axis=2).argmin(axis=0)]
    with suppress(np.linalg.LinAlgError):
        slopes = np.linalg.solve(extremes, np.ones(len(extremes)))
        if ((slopes > 1e-6) & (slopes < 1e6)).all():
            return np.asarray(np.minimum(1 / slopes, 1), dtype=float)
    extent = losses[fronts == 0].max(axis=0)
    return np.where(extent > 1e-6, extent, 1.0)
