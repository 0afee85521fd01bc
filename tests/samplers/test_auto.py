"""What the auto sampler chooses, and how its model of learning curves searches."""

import math
from itertools import product
from statistics import median

import pytest

from tests.studies import manifest, spec_of
from tunefork.plugins.registry import build_sampler
from tunefork.testing import simulate

EPOCHS = {"unit": "epoch", "max": 16}
FLOATS = [{"name": name, "float": {"low": 0, "high": 1}} for name in "wxyz"]
TWELVE_POINTS = [{"name": "a", "choice": ["p", "q", "r"]}, {"name": "b", "int": {"low": 1, "high": 4}}]
MOSTLY_CHOICES = [*FLOATS[:1], *({"name": name, "choice": ["p", "q", "r"]} for name in "ab")]
TWO_OBJECTIVES = [{"metric": "loss", "direction": "minimize"}, {"metric": "speed", "direction": "maximize"}]
OPEN_INT = [{"name": "b", "int": {"low": 1, "high": 4, "open": {"high": 9}}}]
CURVES = "a model of learning curves"


@pytest.mark.parametrize(
    ("fields", "choice", "reason"),
    [
        ({"parameters": TWELVE_POINTS, "budget": {"trials": 12}}, "grid", "all 12 points"),
        ({"parameters": TWELVE_POINTS, "budget": {"steps": 12 * 16}, "resource": EPOCHS}, "grid", "all 12 points"),
        ({"parameters": TWELVE_POINTS, "budget": {"trials": 11}}, "gpEi", "one result"),
        ({"parameters": OPEN_INT}, "gpEi", "one result"),
        ({"budget": {"trials": 8}}, "qmc", "8 trials"),
        ({"budget": {"steps": 5 * 16}, "resource": EPOCHS}, CURVES, "epoch by epoch"),
        ({"parameters": MOSTLY_CHOICES}, "tpe", "2 of the 3"),
        ({"parameters": MOSTLY_CHOICES, "resource": EPOCHS}, CURVES, "epoch by epoch"),
        ({"objectives": TWO_OBJECTIVES}, "gpEi", "too small for a genetic search"),
        ({"objectives": TWO_OBJECTIVES, "budget": {"trials": 200}}, "nsga2", "200 trials"),
        ({"constraints": [{"metric": "memory", "max": 1}], "resource": EPOCHS}, CURVES, "epoch by epoch"),
        ({"constraints": [{"metric": "memory", "max": 1}]}, "gpEi", "constraint"),
        ({"budget": {"duration": "1h"}}, "gpEi", "one result"),
        ({"budget": {"duration": "1h"}, "resource": EPOCHS}, CURVES, "epoch by epoch"),
    ],
)
def test_the_choice_follows_from_the_study_and_gives_its_reason(fields, choice, reason):
    remark = build_sampler(spec_of(**{"sampler": {"auto": {}}, "budget": {"trials": 50}} | fields)).describe()
    assert remark.startswith(f"{choice}, because")
    assert reason in remark


def test_with_no_resource_it_tries_what_gp_ei_tries():
    def trials(sampler):
        study = manifest(sampler={sampler: {}}, budget={"trials": 14})
        return simulate(study, lambda params: [(1, {"loss": (params["x"] - 0.3) ** 2})]).trials

    assert trials("auto") == trials("gpEi")


def bowl(params):
    return sum((params[name] - 0.3) ** 2 for name in "wxyz")


def search(train, sampler="auto", seed=0, restart_every=None, **fields):
    defaults = {"parameters": FLOATS, "resource": EPOCHS, "budget": {"trials": 50}, "scheduler": {"asha": {}}}
    study = manifest(sampler={sampler: {}}, seed=seed, parallelism=4, **defaults | fields)
    return simulate(study, train, restart_every=restart_every)


def falling(level):
    return [(1, {"loss": level + 1 / step}) for step in range(1, 17)]


def test_it_learns_from_trials_that_were_stopped_at_their_first_step():
    def gap(sampler):
        return median(
            bowl(search(lambda params: falling(bowl(params)), sampler, seed).best.params) for seed in range(3)
        )

    assert gap("auto") < gap("random") / 3


def test_it_finds_the_best_branch_of_a_conditional_space_and_tunes_it():
    parameters = [
        {"name": "optimizer", "choice": ["adam", "sgd", "lion"]},
        {"name": "rate", "float": {"low": 1e-5, "high": 1, "log": True}},
        {"name": "momentum", "float": {"low": 0, "high": 1}, "when": {"optimizer": ["sgd"]}},
    ]

    def train(params):
        own = abs(params["momentum"] - 0.8) if params["optimizer"] == "sgd" else 0.4
        return falling(own + abs(math.log10(params["rate"]) + 3) / 3)

    best = search(train, parameters=parameters, budget={"trials": 60}).best.params
    assert best == {"optimizer": "sgd", "rate": pytest.approx(1e-3, rel=0.7), "momentum": pytest.approx(0.8, abs=0.1)}


def test_it_learns_to_stay_away_from_where_trials_diverge():
    result = search(lambda params: falling(math.nan if params["w"] > 0.5 else bowl(params)))
    assert sum(trial.state == "Failed" for trial in result.trials[20:]) <= 7


def test_a_restart_changes_nothing_while_trials_pause_and_resume():
    def trials(restart_every):
        fields = {"scheduler": {"auto": {}}, "checkpoints": {"size": "1Gi"}}
        return search(lambda params: falling(bowl(params)), restart_every=restart_every, **fields).trials

    assert trials(23) == trials(None)


def test_it_does_not_pile_trials_on_a_bound_and_still_gets_near_an_optimum_there():
    result = search(lambda params: falling(bowl(params | {"w": 0.3}) + params["w"]), scheduler={"auto": {}})
    assert not any(value in (0, 1) for trial in result.trials for value in trial.params.values())
    assert result.best.params["w"] < 0.06


def test_it_beats_random_search_when_four_of_twenty_parameters_matter():
    parameters = FLOATS + [{"name": f"idle{index}", "float": {"low": 0, "high": 1}} for index in range(16)]

    def gap(sampler):
        fields = {"parameters": parameters, "budget": {"trials": 70}, "scheduler": {"auto": {}}}
        runs = (search(lambda params: falling(bowl(params)), sampler, seed, **fields) for seed in range(3))
        return median(bowl(each.best.params) for each in runs)

    assert gap("auto") < gap("random") / 2


def test_in_a_finite_space_no_point_is_tried_twice_even_if_it_was_enqueued():
    parameters = [{"name": name, "int": {"low": 0, "high": 4}} for name in "xy"]
    enqueued = [{"x": 2, "y": 2}, {"x": 1, "y": 3}, {"x": 1, "y": 1}]
    fields = {"parameters": parameters, "enqueue": enqueued, "budget": {"duration": "10h"}, "scheduler": {"auto": {}}}
    result = search(lambda params: falling(abs(params["x"] - 1) + abs(params["y"] - 1)), **fields)
    assert sorted((trial.params["x"], trial.params["y"]) for trial in result.trials) == list(
        product(range(5), repeat=2)
    )


@pytest.mark.parametrize("reported_at", [range(1, 17), [1], [16]])
def test_it_ends_near_the_edge_of_a_constraint_whenever_that_is_reported(reported_at):
    def train(params):
        latency = {"latency": 100 * params["w"]}
        return [
            (1, metrics | (latency if step in reported_at else {}))
            for step, (_, metrics) in enumerate(falling(-params["w"]), 1)
        ]

    fields = {"parameters": FLOATS[:1], "constraints": [{"metric": "latency", "max": 40}], "budget": {"trials": 30}}
    for seed in range(4):
        best = search(train, seed=seed, scheduler={"auto": {}}, **fields).best
        assert best.state == "Completed"
        assert 0.37 < best.params["w"] <= 0.4
