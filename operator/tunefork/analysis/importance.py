"""Measures how much each parameter affects a trial's rank, as its total effect (Jansen 1999) on the surrogate.

The effects are averaged over the whole search space. An average over the trials would underrate a parameter that
the sampler converged on early.
"""

from contextlib import suppress

import numpy as np
from msgspec import Struct
from threadpoolctl import threadpool_limits

from tunefork.analysis.finding import Inconclusive, ObjectiveView
from tunefork.engine.state import StudyState

POINTS = 500
# A surrogate that explains less than this could name the wrong parameters.
MIN_EXPLAINED = 0.5


class Importance(Struct, frozen=True):
    """The importance of each parameter for one objective."""

    metric: str
    trials: int
    # The share of the variance of held-out trials' ranks that the parameters explain, from 0 to 1.
    explained: float
    # Each parameter's share of that, largest first. They add up to 1.
    shares: dict[str, float]


def importance(state: StudyState) -> list[Importance]:
    """Leaves out an objective if its trials are too few or too noisy."""
    with threadpool_limits(1):
        return importances([ObjectiveView(state, objective) for objective in state.spec.objectives])


def importances(views: list[ObjectiveView]) -> list[Importance]:
    found = []
    for view in views:
        with suppress(Inconclusive):
            found.append(_importance(view))
    return found


def _importance(view: ObjectiveView) -> Importance:
    surrogate = view.trusted_surrogate(MIN_EXPLAINED)
    cube = surrogate.cube
    points, others = np.random.default_rng(0).random((2, POINTS, cube.width))
    baseline, effects = surrogate.predict(cube.snap(points)), np.zeros(cube.width)
    for column in range(cube.width):
        redrawn = np.where(np.arange(cube.width) == column, others, points)
        effects[column] = np.mean((surrogate.predict(cube.snap(redrawn)) - baseline) ** 2)
    shares = sorted(zip(cube.space.by_name, (effects / effects.sum()).tolist(), strict=True), key=lambda each: -each[1])
    return Importance(view.metric, len(view.trials), surrogate.explained, dict(shares))
