"""Which parameters decide a trial's rank: their total effects (Jansen 1999) on the surrogate, over the whole space.

Taken over the trials themselves, they would overlook whichever parameter the sampler had settled first.
"""

from contextlib import suppress

import numpy as np
from msgspec import Struct
from threadpoolctl import threadpool_limits

from tunefork.analysis.finding import Inconclusive, ObjectiveView
from tunefork.engine.state import StudyState

POINTS = 500
# A surrogate that explains less than this could blame the wrong parameters.
MIN_EXPLAINED = 0.5


class Importance(Struct, frozen=True):
    metric: str
    trials: int
    # The share of the variance of unseen trials' ranks that the parameters explain, from 0 to 1.
    explained: float
    # Each parameter's share of that, largest first. They add up to 1.
    shares: dict[str, float]


def importance(state: StudyState) -> list[Importance]:
    """One for each objective, leaving out those for which the trials are too few or too noisy to tell."""
    with threadpool_limits(1):
        return weigh([ObjectiveView(state, objective) for objective in state.spec.objectives])


def weigh(views: list[ObjectiveView]) -> list[Importance]:
    found = []
    for view in views:
        with suppress(Inconclusive):
            found.append(_importance(view))
    return found


def _importance(view: ObjectiveView) -> Importance:
    surrogate = view.explained(MIN_EXPLAINED)
    cube = surrogate.cube
    points, others = np.random.default_rng(0).random((2, POINTS, cube.width))
    usual, effects = surrogate.predict(cube.snap(points)), np.zeros(cube.width)
    for column in range(cube.width):
        redrawn = np.where(np.arange(cube.width) == column, others, points)
        effects[column] = np.mean((surrogate.predict(cube.snap(redrawn)) - usual) ** 2)
    shares = sorted(zip(cube.space.by_name, (effects / effects.sum()).tolist(), strict=True), key=lambda each: -each[1])
    return Importance(view.metric, len(view.trials), surrogate.explained, dict(shares))
