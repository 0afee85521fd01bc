import moocore
import numpy as np
import pytest

from tests.studies import manifest
from tunefork.numerics.hypervolume import NonDominatedRegion
from tunefork.testing import simulate


def front_of(count, objectives):
    """Rounded, so that many values tie."""
    points = np.random.default_rng(0).dirichlet(np.ones(objectives), count).round(1)
    return points[moocore.is_nondominated(points)]


def gain(front, point):
    reference = np.full(len(point), 1.1)
    before = moocore.hypervolume(front, ref=reference) if len(front) else 0
    return moocore.hypervolume(np.vstack([front, point]), ref=reference) - before


@pytest.mark.parametrize("objectives", [2, 3, 4])
def test_expected_gain_matches_sampling(objectives):
    front, mean = front_of(12, objectives), np.full(objectives, 1 / objectives)
    region = NonDominatedRegion(front, np.full(objectives, 1.1), len(front))
    sampled = np.mean([gain(front, each) for each in np.random.default_rng(1).normal(mean, 0.1, (3000, objectives))])
    certain, uncertain = np.exp(
        region.log_expected_gain(np.array([mean - 0.12, mean]), np.outer([1e-12, 0.01], mean > 0))
    )
    assert certain == pytest.approx(gain(front, mean - 0.12), rel=1e-4)
    assert uncertain == pytest.approx(sampled, rel=0.08)


@pytest.mark.parametrize("objectives", [2, 3, 5])
def test_each_chosen_point_gains_the_most(objectives):
    front = front_of(30, objectives)
    chosen = NonDominatedRegion(front, np.full(objectives, 1.1), 5).chosen
    for count, index in enumerate(chosen):
        before = front[chosen[:count]]
        assert gain(before, front[index]) == pytest.approx(max(gain(before, each) for each in front))


def test_eight_objectives_still_give_as_many_distinct_points_as_were_asked_for():
    assert len(set(NonDominatedRegion(front_of(300, 8), np.full(8, 1.1), 100).chosen)) == 100


@pytest.mark.parametrize(("sampler", "trials"), [("tpe", 80), ("gpEi", 30)])
def test_several_objectives_are_searched_along_the_whole_front(sampler, trials):
    def train(params):
        waste = 5 * (params["y"] - 0.7) ** 2 + 5 * (params["z"] - 0.2) ** 2
        return [(1.0, {"loss": params["x"] + waste, "speed": 1000 * (params["x"] ** 0.5 - waste)})]

    study = manifest(
        sampler={sampler: {}},
        objectives=[{"metric": "loss", "direction": "minimize"}, {"metric": "speed", "direction": "maximize"}],
        parameters=[{"name": name, "float": {"low": 0, "high": 1}} for name in "xyz"],
        budget={"trials": trials},
    )
    front = [(trial.values["loss"], -trial.values["speed"] / 1000) for trial in simulate(study, train).front]
    # The true front has 2/3, and random search reaches about 0.45.
    assert moocore.hypervolume(front, ref=[1, 0]) > 0.57
