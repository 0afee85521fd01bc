"""random, grid and qmc: the n-th draw depends on the seed, n and the space alone."""

import math
from itertools import product

import pytest

from tests.studies import manifest
from tunefork.errors import SpecError
from tunefork.testing import simulate

SAMPLERS = ["random", "grid", "qmc"]
STEPPED = [
    {"name": "x", "float": {"low": -1, "high": 1, "step": 0.1}},
    {"name": "n", "int": {"low": 1, "high": 50, "step": 10}},
]


def uneven(params):
    return [(2 + math.sin(40 * params["x"]), {"loss": params["x"] + 1 / step}) for step in range(1, 10)]


def points(sampler, train=uneven, restart_every=None, **spec):
    spec = {"parameters": STEPPED, "budget": {"trials": 16}, "sampler": {sampler: {}}} | spec
    study = simulate(manifest(**spec), train, restart_every=restart_every)
    assert study.succeeded
    return [trial.params for trial in study.trials if trial.parent is None]


def once(params):
    return [(1.0, {"loss": 0.0})]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_draws_are_the_same_at_any_parallelism_under_any_results_and_across_restarts(sampler):
    alone = points(sampler)
    assert points(sampler, parallelism=5, scheduler={"asha": {}}) == alone
    assert points(sampler, lambda params: [(1.0, {"loss": math.nan if params["n"] > 20 else 1.0})]) == alone
    assert points(sampler, once, parallelism=3, restart_every=5) == alone
    assert points(sampler, budget={"trials": 7}) == alone[:7]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_enqueued_trials_use_no_draw(sampler):
    given = [{"x": 0.5, "n": 41}, {"x": 0.6, "n": 1}]
    assert points(sampler, enqueue=given, parallelism=3) == given + points(sampler)[:14]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_forks_use_no_draw(sampler):
    pbt = {"scheduler": {"pbt": {}}, "resource": {"max": 9}, "checkpoints": {"size": "1Gi"}, "parallelism": 4}
    drawn = points(sampler, budget={"trials": 40}, **pbt)
    assert len(drawn) < 40
    assert drawn == points(sampler, budget={"trials": len(drawn)})


@pytest.mark.parametrize("sampler", ["random", "qmc"])
def test_another_seed_draws_other_points(sampler):
    assert points(sampler, seed=1) != points(sampler, seed=2)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_stepped_values_are_exact_and_each_point_comes_once(sampler):
    drawn = points(sampler, once, budget={"trials": 200}, parallelism=8)
    expected = product([tenths / 10 for tenths in range(-10, 11)], [1, 11, 21, 31, 41])
    assert sorted((params["x"], params["n"]) for params in drawn) == list(expected)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_inactive_parameter_is_absent_and_makes_no_extra_point(sampler):
    parameters = [
        {"name": "optimizer", "choice": ["adam", "sgd"]},
        {"name": "momentum", "float": {"low": 0, "high": 0.9, "step": 0.3}, "when": {"optimizer": ["sgd"]}},
    ]
    drawn = points(sampler, once, parameters=parameters)
    assert len(drawn) == 5
    assert {"optimizer": "adam"} in drawn
    assert sorted(params["momentum"] for params in drawn if params["optimizer"] == "sgd") == [0, 0.3, 0.6, 0.9]


def test_random_gives_each_decade_of_a_log_range_its_share():
    parameters = [{"name": "lr", "float": {"low": 1e-4, "high": 1, "log": True}}]
    drawn = points("random", once, parameters=parameters, budget={"trials": 400})
    decades = [math.floor(math.log10(params["lr"])) for params in drawn]
    assert all(70 < decades.count(decade) < 130 for decade in range(-4, 0))


def test_qmc_puts_one_of_sixteen_points_in_each_cell_of_a_four_by_four_grid():
    drawn = points("qmc", once, parameters=[{"name": name, "float": {"low": 0, "high": 4}} for name in "xy"])
    assert len({(int(params["x"]), int(params["y"])) for params in drawn}) == 16


def test_grid_needs_no_budget_and_changes_the_last_parameter_fastest():
    drawn = points("grid", once, budget=None)
    assert len(drawn) == 105
    assert drawn[4:6] == [{"x": -1, "n": 41}, {"x": -0.9, "n": 1}]


def test_grid_refuses_a_float_with_no_step():
    with pytest.raises(SpecError, match="x is a continuous range; give it a step"):
        simulate(manifest(sampler={"grid": {}}), once)
