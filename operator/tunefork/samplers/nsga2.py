"""The `nsga2` sampler."""

import numpy as np

from tunefork.numerics import Floats, Indices
from tunefork.samplers.common.genetic import Genetic


class Nsga2(Genetic):
    """Breeds new points from a population that is selected by non-dominated rank, then by crowding distance.

    This is NSGA-II (Deb et al. 2002). It suits two or three objectives and a few hundred trials. It never waits for a
    generation: every trial, even an enqueued or forked one, competes for a place when it ends. Completed trials rank
    above pruned ones, and those above infeasible ones. A warm start's trials fill the places that are empty.

    The options set the population's size and the rates of crossover and mutation. A trial that reports NaN fails, and
    is never a parent. Replayable.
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
