"""Intermediate values, advice to prune, and programs that end their own trials."""

import pytest

from tests.engine.driver import ManualDriver
from tunefork.engine import snapshot
from tunefork.engine.fold import replay
from tunefork.engine.view import AlgorithmView
from tunefork.numerics.history import History
from tunefork_sidecar import wire


def study(**spec):
    return ManualDriver(
        **{"scheduler": {"asha": {}}, "resource": {"max": 9}, "budget": {"trials": 30}, "parallelism": 1} | spec
    )


def ask(driver, trial, step, value):
    run = driver.run_of(trial)
    driver.step(wire.Report(run.number, run.seq + 1, 0, step, {"loss": value}, complete=True, intermediate=True))
    return run.trial.prune_advice is not None


def run_to_end(driver, trial, intermediate, result):
    advised = [ask(driver, trial, step, intermediate) for step in range(1, 9)]
    driver.report(trial, 9, result, last=True)
    driver.exit(trial)
    return any(advised)


def test_advice_ends_no_trial_and_the_result_is_what_the_program_gives():
    driver = study()
    advised = [run_to_end(driver, trial, trial, trial) for trial in range(5)]
    assert not advised[0] and advised[-1]
    assert run_to_end(driver, 5, 100, -1)
    assert set(driver.states[:6]) == {"Completed"} and driver.best == 5

    assert ask(driver, 6, 1, 200)
    driver.exit(6, outcome=("pruned", ""))
    assert (driver.states[6], driver.state.trials[6].reason) == ("Pruned", "Scheduler")
    restored, _ = snapshot.restore(snapshot.take(driver.state, 1), 1)
    assert restored.agreement == replay(driver.log).agreement == driver.state.agreement


@pytest.mark.parametrize("slope", [1000, -1])
def test_another_metric_prunes_only_once_it_has_agreed_with_five_results(slope):
    driver = study()
    advised = [run_to_end(driver, trial, slope * trial + 7, trial) for trial in range(12)]
    assert not any(advised[:5]) and any(advised) == (slope > 0)
    assert ("IntermediateDisagrees" in driver.state.warnings) == (slope < 0)
    assert [each["loss"] for each in driver.state.trials[11].curve.values()] == pytest.approx(
        [11] * (9 if slope > 0 else 1)
    )
    assert driver.state.trials[11].values["intermediate"] == slope * 11 + 7
    assert driver.best == 0


def test_steps_out_of_order_show_no_agreement():
    driver = study()
    ask(driver, 0, 5, 1.0)
    driver.report(0, 2, ..., intermediate=3.0)
    driver.report(0, 6, 1.0, last=True)
    driver.exit(0)
    assert driver.states[0] == "Completed" and not driver.state.agreement.is_shown


@pytest.mark.parametrize("code", [0, 139])
def test_an_intermediate_value_never_completes_a_trial(code):
    driver = study()
    run_to_end(driver, 0, 1, 1)
    ask(driver, 1, 9, 0)
    driver.exit(1, code)
    assert driver.states[1] == "Failed"


def test_trials_that_end_themselves_stop_no_study_and_count_against_their_points():
    driver = study()
    for trial in range(24):
        driver.exit(trial, outcome=("pruned" if trial < 12 else "failed", "too large"))
    assert driver.state.outcome is None
    assert driver.states[:24] == ["Pruned"] * 12 + ["Failed"] * 12
    assert History(driver.state.spec).table(AlgorithmView(driver.state)).failed.sum() == 24


def test_a_fatal_error_fails_the_study_at_once_whatever_fails_after_it():
    driver = study(parallelism=2)
    driver.run_of(1)
    driver.exit(0, outcome=("fatal", "no such file"))
    driver.exit(1, outcome=("failed", "too large"))
    assert len(driver.states) == 2 and not driver.state.outcome.succeeded
    assert driver.state.outcome.message.endswith("Trial 0: no such file")


@pytest.mark.parametrize("scheduler", ["asha", "nop"])
def test_an_intermediate_nan_fails_no_trial_and_is_advised_against_by_a_scheduler_that_prunes(scheduler):
    driver = study(scheduler={scheduler: {}})
    assert not ask(driver, 0, 0, None)
    run_to_end(driver, 0, 1, 1)
    assert ask(driver, 1, 2, None) == (scheduler == "asha")
    assert driver.states == ["Completed", "Running"]
