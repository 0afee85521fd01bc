"""What tpe, gpEi and carbs all promise."""

import math
from statistics import median

import numpy as np
import pytest

from tests.studies import manifest, spec_of
from tunefork.engine.engine import Engine
from tunefork.engine.events import Prior, PriorsLoaded
from tunefork.plugins import TrialState
from tunefork.testing import simulate

pytestmark = pytest.mark.parametrize("sampler", ["tpe", "gpEi", "carbs"])

PLANE = [{"name": name, "float": {"low": -1, "high": 1}} for name in "xy"]
MIXED = [
    {"name": "lr", "float": {"low": 1e-5, "high": 1, "log": True}},
    {"name": "width", "int": {"low": 1, "high": 50, "step": 10}},
    {"name": "dropout", "float": {"low": 0, "high": 0.5, "step": 0.1}},
    {"name": "optimizer", "choice": ["adam", "sgd"]},
    {"name": "momentum", "float": {"low": 0, "high": 1}, "when": {"optimizer": ["sgd"]}},
]


def bowl(params):
    return (params["x"] - 0.3) ** 2 + (params["y"] + 0.4) ** 2


def network(params):
    return (math.log10(params["lr"]) + 3) ** 2 + abs(params["width"] - 31) / 20 + 1 - params.get("momentum", 0)


def run(sampler, loss, trials, restart_every=None, **spec):
    def train(params):
        metrics = loss(params)
        return [(1.0, metrics if isinstance(metrics, dict) else {"loss": metrics})]

    study = manifest(**{"sampler": {sampler: {}}, "parameters": PLANE, "budget": {"trials": trials}, **spec})
    result = simulate(study, train, restart_every=restart_every)
    assert result.succeeded, result.state.outcome
    return result


def test_search_closes_in_on_the_optimum_in_either_direction(sampler):
    objectives = [{"metric": "loss", "direction": "maximize"}]
    assert bowl(run(sampler, lambda params: -bowl(params), 45, objectives=objectives).best.params) < 2e-3


def test_mixed_conditional_space_is_learnt_and_its_steps_are_kept(sampler):
    points = [trial.params for trial in run(sampler, network, 40, parameters=MIXED).trials]
    assert all(("momentum" in params) == (params["optimizer"] == "sgd") for params in points)
    assert {params["width"] for params in points} <= {1, 11, 21, 31, 41}
    assert {params["dropout"] for params in points} <= {0, 0.1, 0.2, 0.3, 0.4, 0.5}
    assert min(map(network, points)) < 0.5


@pytest.mark.parametrize("parallelism", [1, 7])
def test_space_of_sixty_points_is_tried_once_each_across_restarts(sampler, parallelism):
    parameters = [
        {"name": "n", "int": {"low": 1, "high": 10}},
        {"name": "optimizer", "choice": ["adam", "sgd"]},
        {"name": "momentum", "float": {"low": 0.5, "high": 0.9, "step": 0.1}, "when": {"optimizer": ["sgd"]}},
    ]
    result = run(sampler, lambda params: params["n"], 70, 50, parameters=parameters, parallelism=parallelism)
    assert len({tuple(trial.params.items()) for trial in result.trials}) == len(result.trials) == 60


def test_restarts_change_nothing(sampler):
    plain, restarted = (run(sampler, network, 46, every, parameters=MIXED, parallelism=3) for every in (None, 7))
    assert plain.trials == restarted.trials


def test_it_learns_to_stay_away_from_batches_that_run_out_of_memory(sampler):
    def loss(params):
        if params["batch"] > 128:
            raise MemoryError
        return bowl(params) + 4 / params["batch"]

    parameters = [*PLANE, {"name": "batch", "int": {"low": 8, "high": 512}}]
    result = run(sampler, loss, 60, parameters=parameters, budget={"trials": 60, "failures": 60})
    # Of random points, 23 in 30 would fail.
    assert sum(trial.state == "Failed" for trial in result.trials[30:]) <= 8
    assert result.best.values["loss"] < 0.1


def test_it_finds_the_best_point_within_a_constraint(sampler):
    constraints = [{"metric": "size", "min": 600}]
    result = run(
        sampler, lambda params: {"loss": bowl(params), "size": 1000 * params["x"]}, 45, constraints=constraints
    )
    # The best feasible loss is 0.09.
    assert result.best.values["loss"] < 0.15


def test_pruned_trials_do_not_mislead_when_the_metric_worsens_with_training(sampler):
    def train(params):
        return [(1.0, {"loss": bowl(params) + 10 * step}) for step in range(1, 10)]

    spec = {"parameters": PLANE, "resource": {"max": 9}, "scheduler": {"asha": {}}, "budget": {"trials": 40}}
    trials = simulate(manifest(sampler={sampler: {}}, **spec), train).trials
    assert any(trial.state == "Pruned" for trial in trials)
    # Random points have a median of 0.8.
    assert median(bowl(trial.params) for trial in trials[25:]) < 0.3


@pytest.mark.parametrize("wild", [1e6, 1.7e308, math.nan])
def test_diverged_trials_do_not_hide_the_optimum(sampler, wild):
    result = run(sampler, lambda params: wild if params["x"] < -0.5 else bowl(params), 35)
    assert result.best.values["loss"] < 0.02


def test_constant_loss_is_no_trouble(sampler):
    assert len(run(sampler, lambda params: 1.0, 16).trials) == 16


def test_open_bound_is_followed_to_an_optimum_outside_the_first_range(sampler):
    parameters = [{"name": "x", "float": {"low": 0, "high": 1, "open": {"high": 10}}}]
    result = run(sampler, lambda params: (params["x"] - 2) ** 2, 45, parameters=parameters)
    assert result.best.params["x"] == pytest.approx(2, abs=0.2)


def first_suggestion(sampler, priors, running=()):
    """What a study samples first, knowing only some earlier results and the points that are running."""
    spec = spec_of(sampler={sampler: {}}, parameters=PLANE, enqueue=list(running), parallelism=len(running) + 1)
    points = [{"x": x, "y": y} for x, y in np.random.default_rng(0).uniform(-1, 1, (priors, 2)).tolist()]
    engine = Engine.open("study", spec, 0)
    engine.step(0, [PriorsLoaded([Prior(each, TrialState.COMPLETED, {"loss": bowl(each)}, 1, 1) for each in points])])
    return engine.state.trials[len(running)].params


@pytest.mark.parametrize("priors", [40, 1000])
def test_warm_start_guides_the_first_trial(sampler, priors):
    assert bowl(first_suggestion(sampler, priors)) < 0.1


def test_it_moves_away_from_a_spot_where_trials_are_running(sampler):
    spot = first_suggestion(sampler, 10)
    crowd = [{"x": spot["x"] + gap, "y": spot["y"]} for gap in (-0.002, -0.001, 0.001, 0.002)]
    assert math.dist(first_suggestion(sampler, 10, crowd).values(), spot.values()) > 0.01
