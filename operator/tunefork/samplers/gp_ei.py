"""The `gpEi` sampler."""

from collections.abc import Callable

import moocore
import numpy as np
from numpy.random import Generator

from tunefork.numerics import Floats
from tunefork.numerics.acquisition import log_expected_improvement
from tunefork.numerics.history import Table
from tunefork.numerics.hypervolume import NonDominatedRegion
from tunefork.numerics.search import maximise
from tunefork.numerics.selection import best_rows
from tunefork.numerics.surrogate import Surrogates, likely
from tunefork.plugins import StudySpec
from tunefork.samplers.common.model_based import ModelBased, ModelOptions

# For each objective, the search looks closely around this many of the best trials.
LOCAL_SEARCH_CENTRES = 4


class GpEi(ModelBased[ModelOptions]):
    """Models each loss with a Gaussian process, and tries the point with the highest expected improvement.

    This is Bayesian optimisation with LogEI, or LogEHVI for several objectives (Ament et al. 2023), multiplied by the
    modelled chance of not failing and of meeting each constraint. The kernel is Matérn 5/2, and losses are warped to
    limit the effect of outliers. Running trials are assumed to end as predicted. Trials that were stopped early count
    only by rank, behind the rest. The models use at most 256 trials: the best, the newest and some others.

    `startupTrials` sets when the model takes over. A trial that reports NaN fails, which lowers the chance of success
    near it. Replayable.
    """

    options_model = ModelOptions

    def __init__(self, options: ModelOptions, spec: StudySpec) -> None:
        super().__init__(options, spec)
        self._surrogates = Surrogates()

    def propose(self, table: Table, pending: Floats, rng: Generator) -> tuple[Floats, Floats]:
        table, cube = self._surrogates.read(table), table.cube
        models = [self._surrogates.loss(index, pending) for index in range(len(self.spec.objectives))]
        log_success = self._surrogates.log_success()

        def predict(features: Floats) -> Floats:
            """The means and the variances, each with a column for each objective."""
            return np.stack([model.predict(features) for model in models], axis=-1)

        # The loss to beat is the model's estimate for the trials so far, so one lucky report cannot distort it.
        reached = np.vstack([cube.features(table.units[table.feasible]), likely(log_success, cube.features(pending))])
        log_gain = _log_gain(predict(reached)[0])

        def acquisition(units: Floats) -> Floats:
            features = cube.features(units)
            return log_gain(*predict(features)) + log_success(features)

        return maximise(acquisition, cube, table.units[best_rows(table, LOCAL_SEARCH_CENTRES * len(models))], rng)


def _log_gain(reached: Floats) -> Callable[[Floats, Floats], Floats]:
    if not len(reached):
        # Any feasible point is a gain. Seek the likeliest one, and among equals the most uncertain.
        return lambda means, variances: np.log(variances).mean(axis=1) / 2
    if reached.shape[1] == 1:
        best = reached.min()
        return lambda means, variances: log_expected_improvement(means[:, 0], variances[:, 0], best)
    front = reached[moocore.is_nondominated(reached)]
    worst = reached.max(axis=0)
    reference = worst + 0.1 * np.maximum(worst - reached.min(axis=0), 1)
    return NonDominatedRegion(front, reference, len(front)).log_expected_gain
