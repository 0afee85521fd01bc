"""The `carbs` sampler."""

from typing import Annotated

import moocore
import numpy as np
from numpy.random import Generator
from pydantic import Field

from tunefork.numerics import Floats, Indices
from tunefork.numerics.acquisition import log_expected_improvement, log_probability_below
from tunefork.numerics.cube import Cube
from tunefork.numerics.history import History, Table
from tunefork.numerics.search import neighbours
from tunefork.numerics.selection import best_rows, evenly
from tunefork.numerics.surrogate import Surrogates, likely
from tunefork.plugins import Params, StudySpec, StudyView
from tunefork.samplers.common.model_based import ModelBased, ModelOptions
from tunefork.spec.study import Metric

CANDIDATES, MAX_FRONT = 512, 32
# The front starts at the best of this share of the cheapest trials. The very cheapest is seldom worth a search.
CHEAP_SHARE = 0.2


class CarbsOptions(ModelOptions):
    """The options of the `carbs` sampler."""

    startup_trials: Annotated[int, Field(ge=1, le=100_000)] = 5
    """How many results to gather before the models are used. Those of a `warmStart` count."""
    cost: Metric | None = None
    """The reported metric that is a trial's cost, a positive number. If unset, the seconds that it trained for."""
    max_cost: Annotated[float, Field(gt=0)] | None = None
    """Stay away from points that are predicted to cost more than this. No trial is stopped for it."""
    radius: Annotated[float, Field(gt=0, le=1)] = 0.2
    """How far to search from the front, as a share of each range."""


class Carbs(ModelBased[CarbsOptions]):
    """Searches near the trials that no cheaper trial beats, so it learns on cheap trials and moves on to costly ones.

    This is cost-aware Pareto-region Bayesian search (CARBS, Fetterman et al. 2023), for one objective. Gaussian
    processes predict each candidate's loss, cost, and chance of failing or breaking a constraint. It picks the highest
    expected improvement on the cost/score front, at the candidate's cost or a random higher one, weighted by nearness
    and the chance of success. Unlike the paper, it never repeats a point, and it interpolates the front.

    `cost` names the cost, `maxCost` limits it, and `radius` sets how far to search. The search starts near the points
    in `enqueue`, if there are any. A trial that reports NaN fails, which lowers the chance of success near it.
    Replayable when `cost` names a metric, since measured seconds vary.
    """

    options_model = CarbsOptions

    def __init__(self, options: CarbsOptions, spec: StudySpec) -> None:
        super().__init__(options, spec)
        if len(spec.objectives) > 1:
            raise ValueError("trades one objective against cost; name the other as its `cost`, or use gpEi")
        self._history = History(spec, options.cost)
        self._surrogates = Surrogates()
        self._description = ""

    def describe(self) -> str:
        return self._description

    def explore(self, study: StudyView, table: Table, rng: Generator) -> Params | None:
        if not study.spec.enqueue or len(table) >= self._options.startup_trials:
            return super().explore(study, table, rng)
        given = table.cube.encode(study.space.nearest(study.spec.space.check(each)) for each in study.spec.enqueue)
        radii = np.full(CANDIDATES, self._options.radius)
        near = neighbours(table.cube, rng.choice(given, CANDIDATES), radii, rng)
        return table.cube.best_untried(study, near, np.zeros(CANDIDATES), rng)

    def propose(self, table: Table, pending: Floats, rng: Generator) -> tuple[Floats, Floats]:
        cube, centres = table.cube, table.units[_front(table)]
        lacks_cost = self._options.cost and table.ran_to_end.any() and np.isnan(_log_costs(table)).all()
        self._description = (
            f"ignoring cost, since no trial has reported a positive {self._options.cost}" if lacks_cost else ""
        )
        self._surrogates.read(table)
        loss = self._surrogates.loss(0, pending)
        cost = self._surrogates.model("cost", _log_costs)
        log_success, front = self._surrogates.log_success(), cube.features(centres)

        # Radii vary, or in many dimensions every candidate would be about as far out as any other.
        radii = self._options.radius * rng.random(CANDIDATES)
        candidates = neighbours(cube, rng.choice(centres, CANDIDATES), radii, rng)
        features = cube.features(candidates)
        log_costs, cost_variances = cost.predict(features)
        reached = np.vstack([front, likely(log_success, cube.features(pending))])
        to_beat = _loss_to_beat(cost.predict(reached)[0], loss.predict(reached)[0], log_costs, rng)
        scores = log_expected_improvement(*loss.predict(features), to_beat)
        scores += self._log_nearness(cube, features, front) + log_success(features)
        if self._options.max_cost:
            scores += log_probability_below(log_costs, cost_variances, np.log(self._options.max_cost))
        return candidates, scores

    def _log_nearness(self, cube: Cube, features: Floats, front: Floats) -> Floats:
        """A Gaussian weight around the nearest trial of the front. It always reaches the next step or choice."""
        reach = np.where(cube.is_choice, 1, np.maximum(self._options.radius, 1 / cube.sizes))[cube.groups]
        squares = [(((features - member) / reach) ** 2).sum(axis=1) for member in front]
        nearness: Floats = -np.min(squares, axis=0) / 2
        return nearness


def _log_costs(table: Table) -> Floats:
    """A trial that was cut short does not show what a whole one costs."""
    is_known = table.ran_to_end & np.isfinite(table.costs) & (table.costs > 0)
    return np.log(np.where(is_known, table.costs, np.nan))


def _front(table: Table) -> Indices:
    """The feasible trials that no cheaper one beats. Until there is one with a cost, the best of the others."""
    log_costs, losses = _log_costs(table), table.losses[:, 0]
    rows = np.flatnonzero(table.feasible & ~np.isnan(log_costs))
    if not len(rows):
        return best_rows(table, 1)
    floored = np.maximum(log_costs[rows], np.quantile(log_costs[rows], CHEAP_SHARE))
    front = rows[moocore.is_nondominated(np.column_stack([floored, losses[rows]]))]
    return evenly(front[np.argsort(losses[front])], MAX_FRONT)


def _loss_to_beat(front_costs: Floats, front_losses: Floats, costs: Floats, rng: Generator) -> Floats:
    """The loss to beat at each log cost. Costs are raised to a random threshold, to avoid only the cheapest points."""
    order = np.argsort(front_costs)
    threshold = rng.uniform(front_costs.min(), front_costs.max())
    best_so_far = np.minimum.accumulate(front_losses[order])
    to_beat: Floats = np.interp(np.maximum(costs, threshold), front_costs[order], best_so_far)
    return to_beat
