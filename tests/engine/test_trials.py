"""What reports, exits and interruptions do to one trial."""

import pytest

from tests.engine.driver import ManualDriver
from tests.studies import template
from tunefork.engine.inputs import Killed
from tunefork.results.summary import warnings
from tunefork.results.trials import trial_result
from tunefork_sidecar import wire

SAVING = {"checkpoints": {"size": "1Gi"}, "resource": {"max": 20}}


def scored_by(score):
    return [{"metric": "loss", "direction": "minimize", "score": score}]


@pytest.mark.parametrize(("score", "value"), [("last", 5), ("best", 1), ("mean", 3)])
def test_the_score_follows_the_objective(score, value):
    driver = ManualDriver(objectives=scored_by(score))
    driver.complete(0, 3, 1, 5)
    assert driver.state.trials[0].values == {"loss": value}


def test_a_repeated_step_replaces_its_value_and_other_metrics_keep_their_last():
    driver = ManualDriver()
    driver.report(0, 1, 9, speed=1)
    driver.report(0, 1, 4)
    assert driver.state.trials[0].values == {"loss": 4, "speed": 1}
    assert driver.state.usage.steps == 1


def test_reports_before_the_first_step_are_recorded_but_not_judged():
    driver = ManualDriver(scheduler={"asha": {}}, resource={"max": 3})
    driver.complete(0, 1, 1, 1)
    driver.report(1, 0, 99)
    driver.report(1, 0.5, 99)
    assert driver.states[1] == "Running"
    assert list(driver.state.trials[1].series.scored) == [0, 0.5]
    driver.report(1, 1, 99)
    assert driver.states[1] == "Pruned"


def test_a_prune_overrides_the_exit_code_and_later_reports():
    driver = ManualDriver(scheduler={"asha": {}}, resource={"max": 3})
    driver.complete(0, 1, 1, 1)
    driver.report(1, 1, 9)
    driver.report(1, 2, 0)
    driver.exit(1, code=143)
    result = trial_result(driver.state.trials[1])
    assert (result.state, result.step, result.values) == ("Pruned", 1, {"loss": 9})
    assert driver.state.failures.count == 0


def test_a_repeated_or_overtaking_message_changes_nothing():
    driver = ManualDriver()
    driver.report(0, 1, 5)
    entries = len(driver.log)
    driver.step(wire.Report(0, 2, 0, 1, {"loss": 0}), wire.Report(0, 4, 0, 3, {"loss": 0}), wire.Started(99, 1, 0))
    assert len(driver.log) == entries


def test_a_trial_that_reports_nan_is_diverged_and_the_study_goes_on():
    driver = ManualDriver(budget={"trials": 8, "failures": 1})
    for trial in range(7):
        driver.report(trial, 1, 0.1)
        driver.report(trial, 2, None)
        driver.exit(trial)
    driver.complete(7, 0.9)
    assert {trial.reason for trial in driver.state.trials[:7]} == {"Diverged"}
    assert driver.best == 7
    assert driver.state.outcome.succeeded


def test_a_missing_objective_fails_the_trial_and_names_what_was_seen():
    driver = ManualDriver(objectives=[{"metric": "val_acc", "direction": "maximize"}])
    driver.exit(0, names_seen=["val_accuracy", "loss"])
    assert driver.states[0] == "Failed"
    assert "never reported val_acc; it reported val_accuracy, loss" in driver.state.trials[0].message


def test_a_trial_evicted_five_times_resumes_from_its_newest_checkpoint_with_no_failure():
    driver = ManualDriver(**SAVING, budget={"trials": 1, "failures": 1})
    for step in range(1, 6):
        driver.report(0, step, 1 / step, save=True)
        driver.evict(0)
        assignment = driver.engine.assignment(driver.state.trials[0].replicates[0].run)
        assert (assignment.step, assignment.checkpoint) == (step, f"run-{step - 1}.1")
    assert (driver.state.failures.count, driver.state.outcome) == (0, None)


def test_an_interruption_cuts_the_curve_back_and_each_rung_is_judged_once():
    driver = ManualDriver(**SAVING, scheduler={"asha": {"minSteps": 4}}, parallelism=2)
    for step in range(1, 15):
        driver.report(0, step, 5, save=step == 10)
    driver.evict(0)
    assert driver.state.trials[0].step == 10
    assert driver.state.standings.at(12) == []
    for step in range(1, 15):
        driver.report(1, step, 1)
    for step in range(11, 15):
        driver.report(0, step, 6)
    assert driver.states[0] == "Running"
    assert list(driver.state.trials[0].curve) == list(range(1, 15))
    assert driver.state.standings.at(12) == [((1,), 1), ((6,), 0)]
    assert driver.state.usage.steps == 14 + 14 + 4


def test_a_replaced_attempt_that_comes_back_is_ignored():
    driver = ManualDriver()
    driver.report(0, 1, 5)
    driver.evict(0)
    driver.step(wire.Report(0, 3, 0, 2, {"loss": 0}), wire.Exited(0, 4, 0, 0))
    assert (driver.states, driver.state.trials[0].values) == (["Pending"], {})


def test_a_checkpoint_at_the_last_step_completes_the_trial_with_no_relaunch():
    driver = ManualDriver(**SAVING, budget={"trials": 1})
    driver.report(0, 20, 1, save=True)
    driver.step(wire.Report(0, 3, 0, 20, {"test_loss": 2}))
    driver.evict(0)
    assert (driver.states, len(driver.state.runs)) == (["Completed"], 1)


def test_a_quiet_half_hour_is_no_fault():
    driver = ManualDriver()
    driver.report(0, 1, 1)
    driver.step(after=1800)
    assert driver.states == ["Running"]


def test_the_timeout_counts_neither_waiting_nor_lost_work():
    driver = ManualDriver(trialTimeout="60s")
    driver.step(after=1000)
    driver.run_of(0)
    driver.step(after=50)
    driver.evict(0)
    driver.run_of(0)
    driver.step(after=50)
    assert driver.states == ["Running"]
    driver.step(after=11)
    assert (driver.states[0], driver.state.trials[0].reason) == ("Failed", "TimedOut")


def test_running_out_of_memory_is_a_failure_and_is_not_tried_again():
    driver = ManualDriver()
    driver.step(Killed(driver.run_of(0).number, "it ran out of memory"))
    assert driver.states == ["Failed", "Pending"]


def test_a_kill_that_first_passed_for_an_interruption_fails_the_trial():
    driver = ManualDriver()
    driver.exit(0, code=143, interrupted=True)
    driver.step(Killed(0, "exit code 143"))
    assert driver.states[0] == "Pending"
    driver.step(Killed(0, "it used too much disk", overrides_interruption=True))
    assert driver.states[0] == "Failed"


def test_trials_stopped_early_rank_behind_those_that_ran_to_their_end():
    driver = ManualDriver(scheduler={"asha": {}}, resource={"max": 9}, budget={"trials": 3})
    driver.complete(0, *range(1, 10))
    driver.complete(1, 2)
    driver.complete(2, 0, 0, 5)
    assert driver.states == ["Completed", "Pruned", "Pruned"]
    assert [trial.number for trial in driver.state.ranking.leaders(3)] == [0, 2, 1]


def test_under_score_best_the_checkpoint_is_the_one_that_earned_the_score():
    driver = ManualDriver(**SAVING, objectives=scored_by("best"), budget={"trials": 1})
    for step, loss in [(1, 5), (2, 1), (20, 3)]:
        driver.report(0, step, loss, save=True)
    driver.exit(0)
    result = trial_result(driver.state.trials[0])
    assert (result.checkpoint, result.score_step, result.step) == ("run-0.2", 2, 20)
    assert list(driver.state.checkpoints) == ["run-0.2"]


def test_an_older_checkpoint_is_never_passed_off_as_the_scored_one():
    driver = ManualDriver(**SAVING)
    driver.report(0, 1, 5, save=True)
    driver.report(0, 2, 4)
    driver.exit(0)
    assert trial_result(driver.state.trials[0]).checkpoint is None


@pytest.mark.parametrize(
    ("argument", "uses_client", "warns"),
    [("--x=1", False, True), ("--x=1", True, False), ("${params.x}", False, False)],
)
def test_a_parameter_that_cannot_reach_the_trainer_is_named(argument, uses_client, warns):
    driver = ManualDriver(template=template("train", argument))
    for trial in range(2):
        driver.report(trial, 1, 0.5)
        driver.exit(trial, used_client=uses_client)
    count, message = driver.state.warnings.get("ParameterNotPassed", (0, ""))
    assert (count, "${params.x}" in message) == (warns, warns)


def test_a_resumed_run_that_ends_before_its_hello_is_not_taken_for_a_printing_one():
    driver = ManualDriver(template=template("train"), **SAVING)
    driver.report(0, 1, 0.5, save=True)
    driver.evict(0)
    driver.exit(0, interrupted=True)
    assert not driver.state.warnings


def test_reports_well_past_the_last_step_are_named():
    driver = ManualDriver(resource={"unit": "epoch", "max": 2})
    driver.complete(0, 3, 2, 1)
    assert not warnings(driver.state)
    driver.complete(1, 5, 4, 3, 2, 1)
    assert "trials end at epoch 5, not at resource.max (2)" in warnings(driver.state)["PastLastStep"]
