"""Which trials are the best few, with one objective or several."""

import moocore
import numpy as np

from tunefork.numerics import Floats, Indices
from tunefork.numerics.cube import rescaled
from tunefork.numerics.history import Table
from tunefork.numerics.hypervolume import NonDominatedRegion

# A larger front is thinned to this before hypervolumes are compared.
MAX_FRONT = 512


def best_rows(table: Table, count: int) -> Indices:
    """Up to `count` rows that did not fail, best first: by tier, then non-dominated rank, then hypervolume."""
    order = table.order[~table.failed[table.order]]
    if table.losses.shape[1] == 1:
        return order[:count]
    best = order[:0]
    while len(order) and len(best) < count:
        tier = order[(table.tiers[order] == table.tiers[order[0]]).all(axis=1)]
        ranks = moocore.pareto_rank(table.losses[tier])
        for rank in np.unique(ranks)[: count - len(best)]:
            if len(best) < count:
                front = evenly(tier[ranks == rank], MAX_FRONT)
                best = np.concatenate([best, front[_most_valuable(table.losses[front], count - len(best))]])
        order = order[len(tier) :]
    return best


def evenly(rows: Indices, count: int) -> Indices:
    """At most `count` of the rows, evenly spaced, with the first and the last."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), count)).round().astype(np.intp)]


def _most_valuable(front: Floats, count: int) -> Indices:
    """Greedy hypervolume subset selection, with each objective scaled to the front's extent."""
    if len(front) <= count:
        return np.arange(len(front))
    return NonDominatedRegion(rescaled(front), np.full(front.shape[1], 1.1), count).chosen
