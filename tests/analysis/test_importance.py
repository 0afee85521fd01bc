import numpy as np

from tests.studies import manifest
from tunefork.analysis.importance import importance
from tunefork.analysis.ranks import rankable_trials, ranks
from tunefork.testing import simulate

UNIT = {"float": {"low": 0, "high": 1}}
SPACE = [
    {"name": "x", **UNIT},
    {"name": "junk", **UNIT},
    {"name": "optimizer", "choice": ["adam", "sgd"]},
    {"name": "momentum", **UNIT, "when": {"optimizer": ["sgd"]}},
]
TWO = [{"metric": "loss", "direction": "minimize"}, {"metric": "speed", "direction": "maximize"}]


def study(train, trials=80, **spec):
    return simulate(manifest(parameters=SPACE, budget={"trials": trials}, **spec), train).state


def test_each_objective_has_its_own_parameters_though_trials_are_pruned_for_either():
    def train(params):
        speed = params.get("momentum", 0.5)
        return [(1, {"loss": params["x"] + 1 / step, "speed": speed + step}) for step in range(1, 10)]

    loss, speed = importance(study(train, objectives=TWO, resource={"max": 9}, scheduler={"asha": {}}))
    assert loss.shares["x"] > 0.9
    assert next(iter(speed.shares)) == "momentum"
    assert speed.shares["x"] + speed.shares["junk"] < 0.1


def test_nothing_is_said_of_noise_of_equal_scores_or_of_a_few_trials():
    rng = np.random.default_rng(0)
    assert importance(study(lambda params: [(1, {"loss": rng.normal()})], trials=30)) == []
    assert importance(study(lambda params: [(1, {"loss": 1.0})], trials=30)) == []
    assert importance(study(lambda params: [(1, {"loss": params["x"]})], trials=10)) == []


def test_pruned_trials_keep_their_true_place_under_a_metric_that_rises_with_training():
    def train(params):
        return [(1, {"loss": params["x"] + step}) for step in range(1, 10)]

    state = study(train, resource={"max": 9}, scheduler={"hyperband": {}})
    trials = rankable_trials(state)
    assert len({trial.step for trial in trials}) > 2
    in_order = [trials[row].params["x"] for row in ranks(trials, state.spec.objectives[0]).argsort()]
    assert in_order == sorted(in_order)
