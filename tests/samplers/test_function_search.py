"""`auto` under `tunefork.optimize`, on a simulated clock."""

import pytest

from tunefork.spec.study import StudySpec
from tunefork.testing import simulate


@pytest.fixture(autouse=True)
def as_a_function(monkeypatch):
    monkeypatch.setattr(StudySpec, "function_digest", "1")  # A simulation has no template to hold it.


def points(*, seconds, steps=1, trials=52):
    def train(params):
        return [(seconds, {"value": (params["x"] - 0.3) ** 2 + 1 / step}) for step in range(1, steps + 1)]

    spec = {
        "objectives": [{"metric": "value", "direction": "minimize"}],
        "parameters": [{"name": "x", "float": {"low": 0, "high": 1}}],
        "resource": {"unit": "step"},
        "budget": {"trials": trials},
        "sampler": {"auto": {}},
    }
    return [trial.params["x"] for trial in simulate({"spec": spec}, train).trials]


def test_one_result_is_refined_and_only_late_quick_trials_get_the_cheaper_sampler():
    slow, quick = points(seconds=1), points(seconds=0.001)
    assert sum(abs(x - 0.3) < 0.002 for x in slow[:25]) >= 5
    assert quick[:50] == slow[:50]
    assert quick[50] != slow[50]


def test_a_function_with_steps_is_searched_as_any_trainer_is(monkeypatch):
    of_function = points(seconds=1, steps=3, trials=12)
    monkeypatch.undo()
    assert points(seconds=1, steps=3, trials=12) == of_function
