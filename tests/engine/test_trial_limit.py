"""A namespace's maxTrialsPerStudy."""

import pytest

from tests.engine.bench import Bench
from tunefork.engine.inputs import LimitTrials


def run_to_the_end(bench):
    while bench.state.active:
        bench.complete(next(iter(bench.state.active)), 1.0)
    return len(bench.state.trials), bench.state.outcome.reason


@pytest.mark.parametrize(
    "spec",
    [
        {"budget": {"steps": 50}},
        {"budget": {"duration": "1h"}, "parallelism": 2},
        {"budget": {"gpuHours": 1}},
        {"budget": {}, "objectives": [{"metric": "loss", "direction": "minimize", "target": 0}]},
        {"budget": {}, "sampler": {"grid": {}}, "parameters": [{"name": "x", "int": {"low": 1, "high": 9}}]},
    ],
)
def test_it_ends_a_study_with_any_other_budget_and_says_so(spec):
    bench = Bench(**spec)
    bench.step(LimitTrials(3))
    assert run_to_the_end(bench) == (3, "TrialLimitReached")
    assert "allows 3 trials" in bench.state.outcome.message


def test_the_study_goes_on_once_it_is_raised():
    bench = Bench(budget={"steps": 50})
    bench.step(LimitTrials(2))
    run_to_the_end(bench)
    bench.step(LimitTrials(4))
    bench.edit(budget={"steps": 51})
    assert run_to_the_end(bench) == (4, "TrialLimitReached")


def test_a_budget_of_trials_that_was_admitted_outlasts_a_lower_limit():
    bench = Bench(budget={"trials": 3})
    bench.step(LimitTrials(2))
    assert run_to_the_end(bench) == (3, "BudgetSpent")
