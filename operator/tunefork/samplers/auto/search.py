"""Bayesian optimisation on forecasts of the final loss, which is what `auto` does when trials have curves."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from tunefork.numerics import Floats
from tunefork.numerics.cube import Cube
from tunefork.numerics.curves.forecasts import Forecaster, Forecasts
from tunefork.plugins import AlgorithmState, Options, Params, Sampler, StudySpec, StudyView, Suggestion
from tunefork.samplers.qmc import Qmc

# The first trials follow a Sobol sequence in the inner part of each range, since a range is drawn round a good guess.
OPENING_TRIALS, INNER = 14, 0.7
# The model waits for this many trials to report.
MIN_TRIALS = 3
# This many candidates are drawn near the best few trials, at about this distance in each parameter, and half as many
# anywhere. Forecasts are too rough to repay climbing to their exact peak.
CANDIDATES, ANCHORS, RADIUS = 128, 3, 0.25
# The share of later trials that is random, in case the model is wrong. Most of them stop at the first rung.
RANDOM_SHARE = 0.25
# A candidate is judged by its forecast less this many deviations.
OPTIMISM = 0.5
# One that is close to another trial would tell little, and is penalised. The radius is a share of the spacing that
# the trials would have on a grid.
CROWDING_RADIUS, CROWDING_PENALTY = 0.2, 1.2


class CurveSearch(Sampler):
    def __init__(self, options: Options, spec: StudySpec) -> None:
        super().__init__(options, spec)
        self._forecaster = Forecaster(spec)
        self._sobol = Qmc(options, spec)
        # A short study keeps two thirds of its trials for the model.
        self._opening = min(OPENING_TRIALS, (spec.budget.trials or 3 * OPENING_TRIALS) // 3)

    def state(self) -> AlgorithmState | None:
        return AlgorithmState("auto-curves", 2, self._forecaster.state())

    def restore_state(self, state: AlgorithmState) -> None:
        # Version 1 held the kernel of another model. The new one is fitted from the trials.
        if (state.kind, state.version) != ("auto-curves", 1):
            self._forecaster.restore_state(state.expect("auto-curves", 2))

    def suggest(self, study: StudyView, rng: Generator) -> Suggestion | None:
        is_opening = len(study.trials) + len(study.priors) < self._opening
        forecasts = None if is_opening else self._forecaster.read(study)
        if forecasts is None or (~forecasts.failed).sum() < MIN_TRIALS:
            params = self._opening_point(study, rng)
        elif rng.random() < RANDOM_SHARE:
            params = self._forecaster.table.cube.any_untried(study, rng)
        else:
            params = self._most_promising(study, forecasts, rng)
        return None if params is None else Suggestion(params)

    def _opening_point(self, study: StudyView, rng: Generator) -> Params | None:
        cube, drawn = Cube(study.space), self._sobol.suggest(study, rng)
        units = cube.encode([drawn.params] if drawn else [])
        # If the whole opening has failed, the outer parts are worth a try.
        if len(study.ended) < self._opening:
            units = np.where(cube.is_choice, units, 0.5 + INNER * (units - 0.5))
        return cube.best_untried(study, cube.snap(units), np.zeros(len(units)), rng)

    def _most_promising(self, study: StudyView, forecasts: Forecasts, rng: Generator) -> Params | None:
        table = self._forecaster.table
        cube, units = table.cube, table.rows["units"]
        best = np.lexsort((forecasts.of_trials.merits(0), forecasts.failed))[:ANCHORS]
        anchors = units[forecasts.numbers[best] + table.priors]
        candidates = np.vstack([_near(cube, anchors, rng), cube.random(rng, CANDIDATES // 2)])
        features = cube.features(candidates)

        taken = np.vstack([forecasts.features, cube.features(units[table.rows["running"]])])
        gaps = cdist(features, taken, "sqeuclidean").min(axis=1) / cube.width
        radius = CROWDING_RADIUS * len(units) ** (-1 / cube.width)
        merits = forecasts.of_points(features).merits(OPTIMISM) + CROWDING_PENALTY * np.exp(-gaps / (2 * radius**2))
        return cube.best_untried(study, candidates, -merits, rng)


def _near(cube: Cube, anchors: Floats, rng: Generator) -> Floats:
    """Steps are reflected at the bounds. Clipped, they would pile up there, where the model is least sure."""
    centres = anchors[np.arange(CANDIDATES) % len(anchors)]
    steps = RADIUS * 2 ** rng.uniform(-1, 1, (len(centres), 1)) * rng.standard_normal(centres.shape)
    moved = np.where(cube.is_choice, centres, 1 - np.abs(1 - (centres + steps) % 2))
    is_redrawn = np.isnan(centres) | (cube.is_choice & (rng.random(centres.shape) < RADIUS))
    return cube.snap(np.where(is_redrawn, rng.random(centres.shape), moved))
