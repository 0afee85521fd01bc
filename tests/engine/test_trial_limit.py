"""A namespace's maxTrialsPerStudy."""

import pytest

from tests.engine.driver import ManualDriver
from tunefork.engine.inputs import LimitTrials


def run_to_the_end(driver):
    while driver.state.index.active:
        driver.complete(next(iter(driver.state.index.active)), 1.0)
    return len(driver.state.trials), driver.state.outcome.reason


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
    driver = ManualDriver(**spec)
    driver.step(LimitTrials(3))
    assert run_to_the_end(driver) == (3, "TrialLimitReached")
    assert "allows 3 trials" in driver.state.outcome.message


def test_the_study_goes_on_once_it_is_raised():
    driver = ManualDriver(budget={"steps": 50})
    driver.step(LimitTrials(2))
    run_to_the_end(driver)
    driver.step(LimitTrials(4))
    driver.edit(budget={"steps": 51})
    assert run_to_the_end(driver) == (4, "TrialLimitReached")


def test_a_budget_of_trials_that_was_admitted_outlasts_a_lower_limit():
    driver = ManualDriver(budget={"trials": 3})
    driver.step(LimitTrials(2))
    assert run_to_the_end(driver) == (3, "BudgetSpent")
