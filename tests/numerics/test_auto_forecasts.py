"""The model of where a trial will end."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from tests.studies import manifest
from tunefork.engine.view import AlgorithmView
from tunefork.numerics.curves.forecasts import MAX_VALUES, Forecaster
from tunefork.numerics.curves.lengths import Lengths
from tunefork.numerics.curves.process import CurveProcess, Observations
from tunefork.numerics.curves.table import CurveTable
from tunefork.numerics.warping import LossScale
from tunefork.plugins.views import rank_key
from tunefork.testing import simulate

LAST = 16


def study_of(train, trials, **fields):
    return AlgorithmView(
        simulate(manifest(**{"resource": {"max": LAST}, "budget": {"trials": trials}} | fields), train).state
    )


def table_of(study):
    table = CurveTable(study.spec)
    table.read(study)
    return table


@pytest.mark.parametrize(("score", "expected"), [("last", [3, 1, 4]), ("best", [3, 1, 1]), ("mean", [3, 2, 3])])
def test_a_curve_is_read_as_the_objective_scores_it(score, expected):
    objectives = [{"metric": "loss", "direction": "minimize", "score": score}]
    study = study_of(
        lambda _: [(1, {"loss": each}) for each in (3, 1, 4, 4)], 1, objectives=objectives, resource={"max": 4}
    )
    assert table_of(study).rows["values"][0, [0, 1, -1], 0].tolist() == expected


def test_the_gradient_of_the_fit_is_that_of_its_cost():
    rng = np.random.default_rng(0)
    trials, steps = np.nonzero(np.arange(3) <= rng.integers(3, size=(9, 1)))
    seen = Observations(
        rng.random((9, 4)), np.array([0, 1, 1, 2]), np.array([-3.0, -1, 0]), trials, steps, rng.normal(size=len(trials))
    )
    process, kernel = CurveProcess(seen), rng.normal(size=7)
    slopes = approx_fprime(kernel, lambda each: process.cost(each)[0], 1e-6)
    assert process.cost(kernel)[1] == pytest.approx(slopes, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("size", [1e-12, 1, 1e300])
def test_the_scale_keeps_the_order_of_losses_of_any_size_and_can_be_undone(size):
    losses = size * np.array([-3, -2.9, -1, 0, 5, 1e6])
    scale = LossScale(losses[:, None])
    warped = scale.warp(losses)
    assert (np.diff([*warped, scale.worst]) > 0).all()
    assert [scale.unwarp(each) / size for each in warped] == pytest.approx(losses / size, abs=1e-6)


@pytest.mark.parametrize("reverses", [False, True])
def test_it_learns_from_finished_trials_whether_a_good_start_means_a_good_end(reverses):
    def train(params):
        weights = np.linspace(1, -1 if reverses else 1, LAST)
        return [(1, {"loss": 2 / step + weight * params["x"]}) for step, weight in enumerate(weights, 1)]

    # Hyperband trains a few trials of every kind to the end, and stops the others early.
    study = study_of(train, 40, scheduler={"hyperband": {}})
    forecasts = Forecaster(study.spec).read(study)
    xs = np.array([study.trials[number].params["x"] for number in forecasts.numbers])
    stopped = ~forecasts.finished
    assert stopped.sum() > 15
    agreement = np.corrcoef(xs[stopped], forecasts.of_trials.means[stopped, 0])[0, 1]
    assert agreement * (-1 if reverses else 1) > 0.8


def test_a_forecast_is_surer_the_further_the_trial_got():
    rng = np.random.default_rng(0)

    def train(params):
        return [(1, {"loss": 1 / step + each}) for step, each in enumerate(rng.normal(0, 0.1, LAST).cumsum(), 1)]

    study = study_of(train, 50, scheduler={"asha": {"reduction": 2}})
    forecasts = Forecaster(study.spec).read(study)
    deviations = [forecasts.of_trials.deviations[forecasts.levels == level].mean() for level in (0, 3, 4)]
    assert deviations[0] > deviations[1] > deviations[2] == 0


def test_a_long_study_is_modelled_from_a_bounded_sample_that_has_its_best_trial_and_the_one_in_question():
    study = study_of(lambda params: [(1, {"loss": params["x"] + 1 / step}) for step in range(1, LAST + 1)], 400)
    worst = max(study.trials, key=lambda trial: trial.params["x"])
    forecasts = Forecaster(study.spec).read(study, worst)
    assert (~np.isnan(forecasts.values)).sum() <= MAX_VALUES
    assert {min(study.trials, key=rank_key).number, worst.number} <= set(forecasts.numbers.tolist())


def lengths_expected(steps_of, last_step, trials):
    """For each trial, what would be budgeted before it starts and what it took."""
    parameters = [{"name": "epochs", "int": {"low": 2, "high": 16}}, {"name": "batch", "choice": [8, 16, 32]}]
    fields = {"parameters": parameters, "resource": {"max": last_step}}
    study = study_of(lambda params: [(1, {"loss": 1})] * steps_of(params), trials, **fields)
    table = table_of(study)
    table.rows["length"][-1] = 0  # As if the last were still to run.
    return Lengths(table, study).of(SimpleNamespace(number=trials - 1, step=0)), study.trials[-1].step


def test_one_trial_shows_that_a_parameter_is_the_number_of_steps():
    expected, taken = lengths_expected(lambda params: params["epochs"], 16, trials=2)
    assert expected == taken < 16


def test_a_few_trials_show_that_the_steps_are_the_epochs_over_the_batch_size():
    expected, taken = lengths_expected(lambda params: params["epochs"] * 64 // params["batch"], 128, trials=6)
    assert expected == taken


def test_a_parameter_that_only_looks_like_the_number_of_steps_is_not_taken_for_it():
    assert lengths_expected(lambda params: 16, 16, trials=2) == (16, 16)
