import numpy as np

from tunefork.numerics import Floats, Indices
from tunefork.samplers.common.genetic import Genetic


class Nsga2(Genetic):
    """Breeds from a population kept by non-dominated rank, then by crowding distance (NSGA-II, Deb et al. 2002).

    It suits two or three objectives and a few hundred trials. It is steady-state: each trial, enqueued and forked
    ones too, competes for a place as it ends, so it never waits for a generation. Trials that ran to their end
    outrank pruned ones, and those the infeasible. A warm start's trials are parents until the population is full.

    Replayable. A trial that reports NaN fails, and is never a parent.
    """

    def order(self, losses: Floats, fronts: Indices) -> Indices:
        crowding = np.zeros(len(losses))
        for front in np.flatnonzero(np.bincount(fronts) > 1):
            crowding[fronts == front] = crowding_distances(losses[fronts == front])
        return np.lexsort((-crowding, fronts))


def crowding_distances(front: Floats) -> Floats:
    """The sides of the box between each point's neighbours, summed. It is infinite at the front's ends."""
    distances = np.zeros(len(front))
    for values in front.T:
        order = np.argsort(values, kind="stable")
        if (extent := values[order[-1]] - values[order[0]]) > 0:
            distances[order[1:-1]] += (values[order[2:]] - values[order[:-2]]) / extent
            distances[order[[0, -1]]] = np.inf
    return distances
