"""When a study ends, and how edits continue it."""

from itertools import count

import pytest

from tests.engine.driver import ManualDriver
from tests.studies import falling_curve, manifest, template
from tunefork.testing import simulate
from tunefork_sidecar import wire

SAVING = {"checkpoints": {"size": "1Gi"}, "resource": {"max": 20}}


def test_raising_the_budget_runs_exactly_that_many_more():
    driver = ManualDriver(budget={"trials": 2})
    driver.complete(0, 1)
    driver.complete(1, 1)
    assert driver.state.outcome.reason == "BudgetSpent"
    driver.edit(budget={"trials": 4})
    driver.complete(2, 1)
    driver.complete(3, 1)
    assert driver.states == ["Completed"] * 4
    assert len({trial.params["x"] for trial in driver.state.trials}) == 4
    assert driver.state.outcome.succeeded


def test_lowering_parallelism_stops_nothing():
    driver = ManualDriver(parallelism=5)
    driver.edit(parallelism=2)
    for trial in range(4):
        assert len(driver.state.trials) == 5
        driver.complete(trial, 1)
    assert driver.states == ["Completed"] * 4 + ["Pending"] * 2


def test_suspension_pauses_a_trial_that_saves_and_restarts_one_that_cannot():
    driver = ManualDriver(**SAVING, parallelism=2, budget={"duration": "100s"})
    driver.report(0, 1, 1)
    driver.report(1, 1, 1)
    driver.edit(suspend=True)
    driver.report(0, 2, 1, save=True)
    driver.exit(0, interrupted=True)
    driver.exit(1, code=143, interrupted=True)
    assert (driver.states, driver.state.live) == (["Paused", "Pending"], {})
    driver.step(after=1000)
    driver.edit(suspend=False)
    assert [driver.engine.assignment(driver.run_of(trial)).step for trial in (0, 1)] == [2, 0]
    assert driver.state.outcome is None


@pytest.mark.parametrize(
    ("budget", "seconds"), [({"steps": 50}, 25), ({"duration": "25.5s"}, 25), ({"gpuHours": 51 / 3600}, 25)]
)
def test_a_budget_of_work_prunes_trials_that_cannot_save(budget, seconds):
    result = simulate(manifest(budget=budget, parallelism=2, resource={"max": 10}), falling_curve(10))
    assert result.reports[-1].time == seconds
    assert [trial.state for trial in result.trials] == ["Completed"] * 4 + ["Pruned"] * 2
    assert result.succeeded


def test_a_spent_budget_pauses_trials_that_save_and_a_raised_one_resumes_them():
    driver = ManualDriver(**SAVING, budget={"steps": 2})
    driver.report(0, 2, 1)
    driver.report(0, 3, 1, save=True)
    driver.exit(0, interrupted=True)
    assert (driver.states, driver.state.outcome.reason) == (["Paused"], "BudgetSpent")
    driver.edit(budget={"steps": 10})
    assert driver.engine.assignment(driver.run_of(0)).step == 3


@pytest.mark.parametrize("score", ["last", "best", "mean"])
def test_a_study_that_ends_on_its_target_has_a_best_trial_that_meets_it(score):
    objectives = [{"metric": "loss", "direction": "minimize", "target": 0.6, "score": score}]
    study = manifest(objectives=objectives, budget={"trials": 500}, parallelism=3, resource={"max": 5})
    result = simulate(study, falling_curve(5))
    assert result.state.outcome.reason == "TargetMet"
    assert result.best.values["loss"] <= 0.6
    assert len(result.trials) < 50


def test_a_script_that_always_raises_halts_a_large_budget():
    result = simulate(manifest(budget={"trials": 500}, parallelism=4), lambda params: 1 / 0)
    assert len(result.trials) <= 10
    assert not result.succeeded
    assert "exit code 1" in result.state.outcome.message
    assert "ZeroDivisionError" in result.state.outcome.message


def test_quick_failures_between_slow_successes_do_not_halt_the_study():
    calls = count()
    result = simulate(
        manifest(budget={"trials": 40}, parallelism=8), lambda params: 1 / 0 if next(calls) % 3 else [(99, {"loss": 1})]
    )
    assert (len(result.trials), result.succeeded) == (40, True)


def test_the_failures_budget_fails_the_study_on_being_reached():
    result = simulate(manifest(budget={"trials": 99, "failures": 7}), lambda params: 1 / 0)
    assert (len(result.trials), result.state.outcome.reason) == (7, "TooManyFailures")


def test_a_study_with_no_result_has_not_succeeded():
    result = simulate(manifest(budget={"trials": 2}), lambda params: [(1, {"loss": float("nan")})])
    assert (result.best, result.state.outcome.reason, result.succeeded) == (None, "NoResult", False)


def test_mending_the_template_continues_a_halted_study():
    driver = ManualDriver(template=template("broken"), budget={"trials": 6})
    for trial in range(5):
        driver.exit(trial, code=1)
    assert not driver.state.outcome.succeeded
    driver.edit(template=template("mended"))
    driver.complete(5, 1)
    assert driver.state.outcome.succeeded


def test_a_reused_worker_goes_on_unless_its_trial_failed_or_the_template_changed():
    driver = ManualDriver(reusePods=True, template=template("old"))
    driver.report(0, 1, 1)
    driver.exit(0, reusable=True)
    driver.exit(1, code=1, reusable=True)
    driver.report(2, 1, 1)
    driver.edit(template=template("new"))
    driver.exit(2, reusable=True)
    assert [run.worker for run in driver.state.runs] == [0, 0, 2, 3]


def test_a_result_that_arrives_after_an_outage_is_not_lost_to_the_clock():
    driver = ManualDriver(trialTimeout="10m", budget={"duration": "11m"})
    run = driver.run_of(0)
    driver.engine.step(720, catching_up=True)
    driver.engine.step(721, [wire.Report(run.number, 2, 60, 1, {"loss": 1}), wire.Exited(run.number, 3, 61, 0)])
    assert (driver.states, driver.state.outcome.succeeded) == (["Completed"], True)


def test_a_program_that_spends_the_budget_with_its_only_report_is_let_finish():
    driver = ManualDriver(budget={"steps": 1})
    driver.complete(0, 1)
    assert driver.states == ["Completed"]


def test_a_program_that_hangs_after_its_last_step_cannot_outlast_the_budget():
    driver = ManualDriver(resource={"max": 1}, budget={"duration": "1s"})
    driver.report(0, 1, 1)
    driver.step(after=30)
    assert driver.states == ["Running"]
    driver.step(after=31)
    assert driver.states == ["Pruned"]


def test_a_program_that_always_crashes_at_its_end_halts_the_study_despite_pruned_trials():
    def train(params):
        yield from falling_curve(9)(params)
        raise OSError("cannot write the model")

    study = manifest(budget={"trials": 500}, parallelism=4, scheduler={"asha": {}}, resource={"max": 9})
    result = simulate(study, train)
    assert result.state.outcome.reason == "TooManyFailures"
    assert len(result.trials) < 40


def test_pruned_trials_that_got_further_show_that_the_program_works():
    study = manifest(budget={"trials": 300}, parallelism=4, scheduler={"asha": {}}, resource={"max": 9})
    result = simulate(study, lambda params: 1 / 0 if params["x"] > 0.7 else falling_curve(9)(params))
    assert (len(result.trials), result.succeeded) == (300, True)


def test_a_mended_grid_tries_again_the_points_that_failed():
    parameters = [{"name": "x", "int": {"low": 1, "high": 6}}]
    driver = ManualDriver(template=template("broken"), sampler={"grid": {}}, parameters=parameters, budget=None)
    for trial in range(5):
        driver.exit(trial, code=1)
    driver.edit(template=template("mended"))
    for trial in range(5, 11):
        driver.complete(trial, driver.state.trials[trial].params["x"])
    assert (driver.state.outcome.reason, driver.state.ranking.leaders(1)[0].params) == ("SpaceExhausted", {"x": 1})


def test_with_finish_trials_a_spent_budget_starts_no_trial_and_stops_none():
    driver = ManualDriver(budget={"duration": "10s", "finishTrials": True}, parallelism=2, resource={"max": 9})
    driver.report(0, 1, 0.5)
    driver.step(after=3600)
    assert driver.states == ["Running", "Pruned"] and driver.state.runs[0].order is None
    driver.report(0, 9, 0.1)
    driver.exit(0)
    assert driver.states == ["Completed", "Pruned"] and driver.state.outcome.succeeded
