"""Maximises an acquisition function over the unit cube."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from tunefork.numerics import Floats
from tunefork.numerics.cube import Cube

# From rows of the cube to a score for each.
Acquisition = Callable[[Floats], Floats]

RANDOM_POINTS, LOCAL_POINTS = 512, 192
# How many local searches start from each of those pools, and about how many steps they take.
STARTS, MAX_EVALUATIONS = 2, 30
FINITE_DIFFERENCE = 1e-6


def neighbours(cube: Cube, centres: Floats, radii: Floats, rng: Generator) -> Floats:
    """One point near each centre. However small its radius, a step or a choice can still change."""
    moved = centres + radii[:, None] * rng.standard_normal(centres.shape)
    jumps = np.where(cube.is_choice, rng.random(centres.shape), moved + rng.choice([-1, 1], centres.shape) / cube.sizes)
    moved = np.where(cube.is_choice, centres, moved)
    moved = np.where(rng.random(centres.shape) < 1 / (1 + np.isfinite(cube.sizes).sum()), jumps, moved)
    return cube.snap(np.where(np.isnan(centres), rng.random(centres.shape), moved))


def maximise(acquisition: Acquisition, cube: Cube, anchors: Floats, rng: Generator) -> tuple[Floats, Floats]:
    """Scores random points and the anchors' neighbours, and refines the best. Returns all points and their scores."""
    pools = [cube.random(rng, RANDOM_POINTS), _scatter(cube, anchors, rng)]
    scores = [acquisition(pool) for pool in pools]
    # Both pools give starts, or all would lie on one peak.
    starts = np.vstack([pool[np.argsort(-score)[:STARTS]] for pool, score in zip(pools, scores, strict=True)])
    pools.append(cube.snap(_local_search(acquisition, cube, starts)))
    if np.isfinite(cube.sizes).any():
        pools[-1] = np.vstack([pools[-1], _scatter(cube, pools[-1], rng)])
    scores.append(acquisition(pools[-1]))
    return np.vstack(pools), np.concatenate(scores)


def _scatter(cube: Cube, anchors: Floats, rng: Generator) -> Floats:
    radii = np.exp(rng.uniform(np.log(0.005), np.log(0.3), LOCAL_POINTS))
    return neighbours(cube, anchors[np.arange(LOCAL_POINTS) % len(anchors)], radii, rng)


def _local_search(acquisition: Acquisition, cube: Cube, starts: Floats) -> Floats:
    """L-BFGS-B on all starts at once, over the active ranges, as if they had no steps.

    One call scores every finite difference, which costs little more than scoring the starts alone.
    """
    from scipy.optimize import minimize  # Imported late, to keep validation fast.

    is_free = ~np.isnan(starts) & ~cube.is_choice & (cube.sizes > 1)
    rows, columns = np.nonzero(is_free)
    points = starts.copy()

    def cost(values: Floats) -> tuple[float, Floats]:
        points[is_free] = values
        nudged = points[rows]
        nudged[np.arange(len(rows)), columns] += FINITE_DIFFERENCE
        here, there = np.split(acquisition(np.vstack([points, nudged])), [len(points)])
        return -float(here.sum()), (here[rows] - there) / FINITE_DIFFERENCE

    if len(rows):
        points[is_free] = minimize(
            cost,
            starts[is_free],
            jac=True,
            method="L-BFGS-B",
            bounds=[(0, 1)] * len(rows),
            options={"maxfun": MAX_EVALUATIONS, "maxls": 8, "ftol": 1e-5},
        ).x
    return points
