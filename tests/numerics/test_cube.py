import numpy as np
import pytest

from tests.studies import manifest, spec_of
from tunefork.engine.view import AlgorithmView
from tunefork.numerics.cube import Cube
from tunefork.numerics.history import History
from tunefork.testing.simulation import simulate

AWKWARD = [
    {"name": "lr", "float": {"low": 1e-4, "high": 1, "log": True}},
    {"name": "width", "int": {"low": 1, "high": 300, "log": True}},
    {"name": "tens", "int": {"low": 1, "high": 50, "step": 10}},
    {"name": "tenths", "float": {"low": -1, "high": 1, "step": 0.1}},
    {"name": "fixed", "float": {"low": 2, "high": 2}},
    {"name": "optimizer", "choice": ["adam", "sgd", "lion"]},
    {"name": "nesterov", "choice": [True, False], "when": {"optimizer": ["sgd"]}},
    {"name": "momentum", "float": {"low": 0, "high": 1}, "when": {"nesterov": [True], "tens": [1, 21]}},
]


def test_snapping_arrays_agrees_with_the_space():
    cube = Cube(spec_of(parameters=AWKWARD).space)
    units = np.random.default_rng(0).uniform(-0.1, 1.1, (500, cube.width))
    expected = cube.encode(map(cube.space.decode, units))
    assert cube.snap(units) == pytest.approx(expected, nan_ok=True)


def test_values_of_a_choice_are_equally_far_apart():
    cube = Cube(spec_of(parameters=[{"name": "kind", "choice": ["a", "b", "c"]}]).space)
    features = cube.features(cube.encode(cube.space.points()))
    assert np.linalg.norm(features[:, None] - features, axis=2) == pytest.approx(1 - np.eye(3))


def test_last_untried_point_is_found_and_then_there_is_none():
    parameters = [{"name": "x", "int": {"low": 1, "high": 300}}]
    for trials, expected in ((299, {"x": 300}), (300, None)):
        study = manifest(parameters=parameters, sampler={"grid": {}}, budget={"trials": trials})
        state = simulate(study, lambda params: [(1.0, {"loss": 0.0})]).state
        cube, rng = Cube(state.space), np.random.default_rng(0)
        assert cube.best_untried(AlgorithmView(state), np.zeros((1, 1)), np.zeros(1), rng) == expected


def test_history_puts_finished_before_pruned_before_infeasible_before_failed():
    def train(params):
        if params["x"] == 0.2:
            raise MemoryError
        return [(1.0, {"loss": params["x"] * step, "size": 9 if params["x"] == 0.1 else 1}) for step in (1, 2, 3)]

    study = manifest(
        enqueue=[{"x": x} for x in (0.5, 0.6, 0.4, 0.2, 0.1)],
        budget={"trials": 5},
        resource={"max": 3},
        scheduler={"asha": {}},
        constraints=[{"metric": "size", "max": 5}],
    )
    state = simulate(study, train).state
    table = History(state.spec).table(AlgorithmView(state))
    assert table.units[table.order, 0].tolist() == [0.4, 0.5, 0.6, 0.1, 0.2]
    assert table.excesses[:, 0] == pytest.approx([-4, -4, -4, np.nan, 4], nan_ok=True)
