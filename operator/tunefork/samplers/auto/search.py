"""Bayesian optimisation on forecasts of the final loss, which is what `auto` does when trials have curves."""

from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from tunefork.numerics import Floats
from tunefork.numerics.cube import Cube
from tunefork.numerics.curves.forecasts import Forecaster, Forecasts
from tunefork.plugins import AlgorithmState, Options, Params, Sampler, StudySpec, StudyView, Suggestion
from tunefork.samplers.qmc import Qmc

# The first trials follow a Sobol sequence in the inner part of each range, since users centre a range on a good guess.
INITIAL_TRIALS, INNER = 14, 0.7
# The model waits for this many trials to report.
MIN_TRIALS = 3
# A local search draws this many candidates near the best few trials, at about this distance in each parameter, and half
# as many anywhere. It then draws again near the best few candidates, this many times.
CANDIDATES, ANCHORS, RADIUS, REFINEMENTS = 128, 3, 0.2, 2
# A global search takes the best of only this many random points, in case the model is wrong about the best region.
GLOBAL_CANDIDATES = 16
# The share of searches that are global, and the standard deviations taken off a candidate's forecast. These are the
# values at the start. Both fall to 0 as the budget is spent.
GLOBAL_SHARE, OPTIMISM = 0.85, 1.6
# A candidate close to another trial would add little information, and is penalised. The radius is a share of the
# spacing that the trials would have on a grid.
CROWDING_RADIUS, CROWDING_PENALTY = 0.13, 1.2


class CurveSearch(Sampler):
    """Suggests the candidate with the lowest confidence bound on its final loss."""

    draw_share = INNER

    def __init__(self, options: Options, spec: StudySpec) -> None:
        super().__init__(options, spec)
        self._forecaster = Forecaster(spec)
        self._sobol = Qmc(options, spec)
        # A short study keeps two thirds of its trials for the model.
        self._initial_trials = min(INITIAL_TRIALS, (spec.budget.trials or 3 * INITIAL_TRIALS) // 3)

    def state(self) -> AlgorithmState | None:
        return AlgorithmState("auto-curves", 2, self._forecaster.state())

    def restore_state(self, state: AlgorithmState) -> None:
        # Version 1 held the kernel of another model. The new one is fitted from the trials.
        if (state.kind, state.version) != ("auto-curves", 1):
            self._forecaster.restore_state(state.expect("auto-curves", 2))

    def continue_from(self, earlier: Self, study: StudyView) -> None:
        self._forecaster.continue_from(earlier._forecaster)

    def suggest(self, study: StudyView, rng: Generator) -> Suggestion | None:
        is_initial = len(study.trials) + len(study.priors) < self._initial_trials
        forecasts = None if is_initial else self._forecaster.read(study)
        if forecasts is None or (~forecasts.failed).sum() < MIN_TRIALS:
            params = self._initial_point(study, rng)
        else:
            params = self._most_promising(study, forecasts, rng)
        return None if params is None else Suggestion(params)

    def _initial_point(self, study: StudyView, rng: Generator) -> Params | None:
        cube, drawn = Cube(study.space), self._sobol.suggest(study, rng)
        units = cube.encode([drawn.params] if drawn else [])
        # If all the initial trials have failed, try the outer parts too.
        if len(study.ended) < self._initial_trials:
            units = np.where(cube.is_choice, units, 0.5 + INNER * (units - 0.5))
        return cube.best_untried(study, cube.snap(units), np.zeros(len(units)), rng)

    def _most_promising(self, study: StudyView, forecasts: Forecasts, rng: Generator) -> Params | None:
        table = self._forecaster.table
        cube, units = table.cube, table.rows["units"]
        left = _budget_left(study)
        taken = np.vstack([forecasts.features, cube.features(units[table.rows["running"]])])
        radius = CROWDING_RADIUS * len(units) ** (-1 / cube.width)

        def acquisition(points: Floats) -> Floats:
            """Lower is better."""
            features = cube.features(points)
            gaps = cdist(features, taken, "sqeuclidean").min(axis=1) / cube.width
            crowding: Floats = CROWDING_PENALTY * np.exp(-gaps / (2 * radius**2))
            return forecasts.of_points(features).scalar_bounds(OPTIMISM * left) + crowding

        if rng.random() < GLOBAL_SHARE * left:
            candidates = cube.random(rng, GLOBAL_CANDIDATES)
        else:
            best = np.lexsort((forecasts.of_trials.scalar_bounds(0), forecasts.failed))[:ANCHORS]
            anchors = units[forecasts.numbers[best] + table.priors]
            candidates = np.vstack([_near(cube, anchors, rng), cube.random(rng, CANDIDATES // 2)])
            for _ in range(REFINEMENTS):
                anchors = candidates[np.argsort(acquisition(candidates))[:ANCHORS]]
                candidates = np.vstack([anchors, _near(cube, anchors, rng)])
        return cube.best_untried(study, candidates, -acquisition(candidates), rng)


def _budget_left(study: StudyView) -> float:
    """The share that is left of the tightest budget."""
    trials = study.spec.budget.trials
    shares = (study.work_left, max(1 - len(study.trials) / trials, 0) if trials else None)
    return min((each for each in shares if each is not None), default=0.5)


def _near(cube: Cube, anchors: Floats, rng: Generator) -> Floats:
    """Random points near the anchors. They are reflected at the bounds, since clipping would pile them up there."""
    centres = anchors[np.arange(CANDIDATES) % len(anchors)]
    steps = RADIUS * 2 ** rng.uniform(-1, 1, (len(centres), 1)) * rng.standard_normal(centres.shape)
    moved = np.where(cube.is_choice, centres, 1 - np.abs(1 - (centres + steps) % 2))
    is_redrawn = np.isnan(centres) | (cube.is_choice & (rng.random(centres.shape) < RADIUS))
    return cube.snap(np.where(is_redrawn, rng.random(centres.shape), moved))
