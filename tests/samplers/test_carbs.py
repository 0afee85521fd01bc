import math
from statistics import median

import numpy as np
import pytest

from tests.studies import manifest, spec_of
from tunefork.engine.view import AlgorithmView
from tunefork.errors import SpecError
from tunefork.plugins.registry import build_sampler
from tunefork.testing import simulate

SCALING = [
    {"name": "size", "int": {"low": 1, "high": 10_000, "log": True}},
    {"name": "lr", "float": {"low": 1e-5, "high": 1, "log": True}},
]


def loss(params):
    """A larger model is better, and wants a lower rate."""
    scale = math.log10(params["size"])
    return 5 - scale + (math.log10(params["lr"]) + 1 + scale / 2) ** 2


def train(params):
    return [(float(params["size"]), {"loss": loss(params), "flops": 1e9 * params["size"]})]


def trials_of(sampler, count=40):
    spec = {"parameters": SCALING, "enqueue": [{"size": 2, "lr": 0.01}], "budget": {"trials": count}}
    return simulate(manifest(sampler=sampler, **spec), train).trials


def test_it_starts_cheap_and_climbs_the_front_for_less_than_plain_bayesian_search_spends():
    trials = trials_of({"carbs": {}})
    assert max(trial.params["size"] for trial in trials[:5]) < 200
    assert min(loss(trial.params) for trial in trials) < 1.3
    spent, plain = (sum(trial.params["size"] for trial in each) for each in (trials, trials_of({"gpEi": {}})))
    assert spent < 0.6 * plain


@pytest.mark.parametrize("options", [{"maxCost": 100}, {"cost": "flops", "maxCost": 1e11}])
def test_it_keeps_near_or_below_the_highest_cost_allowed(options):
    sizes = [trial.params["size"] for trial in trials_of({"carbs": options}, 30)[10:]]
    assert max(sizes) <= 120
    assert median(sizes) > 10


def test_cost_metric_that_is_never_reported_is_named():
    state = simulate(manifest(parameters=SCALING, sampler={"carbs": {"cost": "flop"}}), train).state
    sampler = build_sampler(state.spec)
    assert sampler.suggest(AlgorithmView(state), np.random.default_rng(0))
    assert "no trial has reported a positive flop" in sampler.describe()


def test_several_objectives_are_refused():
    objectives = [{"metric": name, "direction": "minimize"} for name in ("loss", "flops")]
    with pytest.raises(SpecError, match="name the other as its `cost`"):
        build_sampler(spec_of(sampler={"carbs": {}}, objectives=objectives))
