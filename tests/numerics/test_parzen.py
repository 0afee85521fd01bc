import numpy as np
import pytest

from tests.studies import spec_of
from tunefork.numerics.cube import Cube
from tunefork.numerics.parzen import Parzen

CONDITIONAL = [
    {"name": "optimizer", "choice": ["adam", "sgd", "lion"]},
    {"name": "lr", "float": {"low": 0, "high": 1}},
    {"name": "momentum", "float": {"low": 0, "high": 1}, "when": {"optimizer": ["sgd"]}},
]


def test_density_integrates_to_one_and_agrees_with_the_samples():
    cube, rng = Cube(spec_of(parameters=CONDITIONAL).space), np.random.default_rng(0)
    points = cube.encode([{"optimizer": "adam", "lr": 0.02}, {"optimizer": "sgd", "lr": 0.7, "momentum": 0.95}])
    parzen = Parzen(cube, points, np.array([1.0, 3.0]), np.array([0.3, 0.1, 0.2]))
    uniform = cube.random(rng, 100_000)
    density = np.exp(parzen.log_density(uniform))
    assert density.mean() == pytest.approx(1, abs=0.02)
    expected = np.nan_to_num(uniform).T @ density / density.sum()
    assert np.nan_to_num(parzen.sample(rng, 100_000)).mean(axis=0) == pytest.approx(expected, abs=0.01)
