"""Choices that are null, a list or a mapping, in every sampler and through edits."""

import pytest

from tests.engine.driver import ManualDriver
from tests.studies import UNIT_X, manifest
from tunefork.engine import snapshot
from tunefork.engine.fold import replay
from tunefork.plugins.registry import installed
from tunefork.spec.actions import Action
from tunefork.testing import simulate

CHOICES = [None, [64, 32], {"a": [1], "b": None}, "null", 0.5]
# Being null and being inactive are different points, and only the first meets a condition.
PARAMETERS = [
    {"name": "shape", "choice": CHOICES},
    {"name": "depth", "choice": [None, 3], "when": {"shape": [None, [64, 32]]}},
    {"name": "leaf", "choice": [1, 2], "when": {"depth": [None]}},
]
POINTS = [
    *({"shape": shape} for shape in CHOICES[2:]),
    *({"shape": shape, "depth": 3} for shape in CHOICES[:2]),
    *({"shape": shape, "depth": None, "leaf": leaf} for shape in CHOICES[:2] for leaf in (1, 2)),
]


@pytest.mark.parametrize("sampler", installed("sampler"))
def test_a_sampler_tries_only_points_of_the_space(sampler):
    parameters = [*PARAMETERS, *UNIT_X * (sampler != "grid")]
    study = manifest(sampler={sampler: {}}, parameters=parameters, resource={"max": 3}, budget={"trials": 14})

    def train(params):
        return [(1.0, {"loss": CHOICES.index(params["shape"]) + params.get("x", 0) + 1 / step}) for step in (1, 2, 3)]

    trials = simulate(study, train, restart_every=25).trials
    points = [{name: value for name, value in trial.params.items() if name != "x"} for trial in trials]
    assert len(points) == (len(POINTS) if sampler == "grid" else 14)
    assert [point for point in points if point not in POINTS] == []


def test_enqueued_points_keep_their_values_through_an_edit_and_a_snapshot():
    driver = ManualDriver(parameters=PARAMETERS, enqueue=[{"shape": CHOICES[2]}, {"leaf": 2}])
    driver.step(Action(id="a", enqueue={"shape": "[64, 32]", "depth": "None", "leaf": "1"}))
    for trial in range(3):
        driver.complete(trial, 1)
    # Earlier trials passed no argument for the new parameter, which is what null does.
    driver.edit(parameters=[*PARAMETERS, {"name": "weights", "choice": [None, "balanced"]}])
    driver.complete(3, 1)
    restored, _ = snapshot.restore(snapshot.take(driver.state, 1), 1)
    for state in (driver.state, replay(driver.log), restored):
        assert [dict(trial.params) for trial in state.trials[:3]] == [
            {"shape": CHOICES[2], "weights": None},
            {"shape": None, "depth": None, "leaf": 2, "weights": None},
            {"shape": [64, 32], "depth": None, "leaf": 1, "weights": None},
        ]
        assert len({frozenset(trial.params.items()) for trial in state.trials}) == len(state.index.tried) == 5
        assert not any(trial.outside for trial in state.trials)
