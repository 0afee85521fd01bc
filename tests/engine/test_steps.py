"""When a step is complete, and where a trial ends."""

import pytest

from tests.engine.bench import Bench
from tunefork.results.summary import warnings
from tunefork.results.trials import trial_result

EPOCHS = {"resource": {"unit": "epoch", "max": 9}}
SAVING = EPOCHS | {"checkpoints": {"size": "1Gi"}}
ASHA = EPOCHS | {"scheduler": {"asha": {}}}


def say(bench, trial, *reports, **options):
    """As a trainer that numbers its own steps, so that nothing marks a step's last report."""
    for step, loss in reports:
        bench.report(trial, step, loss, complete=False, **options)


def test_a_trainer_with_one_report_a_step_is_judged_at_once():
    bench = Bench(**ASHA)
    say(bench, 0, *[(step, 1) for step in range(1, 10)])
    bench.exit(0)
    say(bench, 1, (1, 2))
    assert bench.states[1] == "Pruned"


def test_a_step_with_several_reports_is_judged_by_its_last():
    bench = Bench(**ASHA)
    say(bench, 0, *[(step, loss) for step in range(1, 10) for loss in (9, 1)])
    bench.exit(0)
    say(bench, 1, (1, 8), (1, 0.5), (2, 7))
    assert (bench.states[1], bench.state.trials[1].curve) == ("Running", {1: {"loss": 0.5}})
    bench.exit(1, code=1)
    say(bench, 2, (1, 0), (1, 2), (2, 0))
    result = trial_result(bench.state.trials[2])
    assert (result.state, result.step, result.values) == ("Pruned", 1, {"loss": 2})


def test_the_first_trials_are_judged_as_soon_as_one_of_them_shows_how_it_reports():
    bench = Bench(parallelism=3, **ASHA)
    for trial in range(3):
        say(bench, trial, (1, trial))
    assert bench.states == ["Running"] * 3
    say(bench, 0, (2, 0))
    assert bench.states == ["Running", "Pruned", "Pruned"]


def test_a_repeat_that_comes_after_a_prune_still_teaches_the_study_to_wait():
    bench = Bench(**ASHA)
    say(bench, 0, *[(step, 1) for step in range(1, 10)])
    bench.exit(0)
    say(bench, 1, (1, 5), (1, 0.5))
    bench.exit(1)
    say(bench, 2, (1, 5), (1, 0.5), (2, 5))
    assert bench.states[1:] == ["Pruned", "Running"]


@pytest.mark.parametrize("first", [0, 1])
def test_a_baseline_with_no_step_is_neither_judged_nor_scored(first):
    bench = Bench(objectives=[{"metric": "loss", "direction": "minimize", "score": "best"}], **ASHA)
    for trial, baseline, loss in [(0, 0.1, 2), (1, 9, 1)]:
        say(bench, trial, (1, baseline), counted=True)
        say(bench, trial, *[(step, loss) for step in range(first, 10)])
        bench.exit(trial)
    assert [(each.state, each.values) for each in bench.state.trials[:2]] == [
        ("Completed", {"loss": 2}),
        ("Completed", {"loss": 1}),
    ]
    assert bench.state.habits.repeats_steps is False


def test_fractions_are_judged_at_the_first_report_past_a_step():
    bench = Bench(scheduler={"asha": {}}, resource={"unit": "epoch", "max": 3})
    say(bench, 0, (0.68, 3), (1.02, 2), (2.04, 1), (2.99, 0.5))
    bench.exit(0)
    assert bench.state.trials[0].curve == {1: {"loss": 2}, 2: {"loss": 1}, 3: {"loss": 0.5}}
    say(bench, 1, (0.34, 9), (0.68, 9))
    assert bench.states[1] == "Running"
    say(bench, 1, (1.02, 9))
    assert (bench.states[1], trial_result(bench.state.trials[1]).step) == ("Pruned", 1.02)


def test_trials_paused_at_what_proves_to_be_the_end_are_completed_and_the_study_says_so():
    promoting = {"asha": {"promote": True, "minSteps": 8}}
    bench = Bench(scheduler=promoting, budget={"trials": 3}, resource={"max": 32}, checkpoints={"size": "1Gi"})
    for trial, loss in enumerate((2, 1, 3)):
        bench.report(trial, 8, loss, save=True)
        bench.exit(trial)
    while bench.state.live:
        bench.exit(next(iter(bench.state.live.values())).trial.number)
    assert (bench.states, bench.best, bench.state.last_step) == (["Completed"] * 3, 1, 8)
    assert "trials end at step 8, not at resource.max (32)" in warnings(bench.state)["ShortOfLastStep"]


def test_an_early_end_is_unlearnt_when_a_trial_goes_further():
    bench = Bench(**EPOCHS)
    bench.complete(0, 3, 2)
    say(bench, 1, (1, 3), (2, 2), (3, 1))
    assert (bench.state.last_step, warnings(bench.state)) == (9, {})


def test_a_trial_that_is_past_the_end_is_not_taken_for_finished_when_it_is_evicted():
    bench = Bench(**SAVING)
    bench.report(0, 12, 1, save=True)
    bench.evict(0)
    assert bench.states[0] == "Pending"


def test_a_last_report_is_never_pruned():
    bench = Bench(**ASHA)
    bench.complete(0, *[1] * 9)
    bench.report(1, 1, 2, last=True)
    bench.exit(1)
    assert bench.states[1] == "Completed"


def test_a_step_that_comes_back_with_another_value_stops_the_study_at_the_first_trial():
    bench = Bench(**EPOCHS)
    say(bench, 0, (1, 0.7), (2, 0.6), (1, 0.1))
    bench.exit(0)
    assert (bench.states, bench.state.outcome.succeeded) == (["Failed"], False)
    assert "epoch went back from 2 to 1, where loss was 0.7 and is now 0.1" in bench.state.outcome.message
    assert "unit: fold" in bench.state.outcome.message


@pytest.mark.parametrize(("value", "quoted"), [(0.12345, 0.123), (91.27, 91.3)])
def test_a_summary_that_quotes_an_earlier_step_changes_nothing(value, quoted):
    bench = Bench(**EPOCHS)
    say(bench, 0, (1, value), (2, 0.6), (1, quoted))
    bench.exit(0)
    assert bench.state.trials[0].curve == {1: {"loss": value}, 2: {"loss": 0.6}}
    assert (bench.states[0], bench.state.trials[0].values) == ("Completed", {"loss": 0.6})


def test_a_leader_that_ends_unannounced_trains_its_last_steps_again_to_save_them():
    bench = Bench(**SAVING)
    bench.report(0, 1, 3, save=True)
    bench.report(0, 2, 2)
    bench.exit(0, can_save=True)
    again = bench.engine.assignment(bench.run_of(0))
    assert (again.step, again.saving.every_step) == (1, True)
    bench.report(0, 2, 2, save=True)
    bench.exit(0, can_save=True)
    assert trial_result(bench.state.trials[0]).checkpoint == "run-1.1"

    bench.report(1, 1, 5)
    bench.exit(1, can_save=True)
    assert bench.states[:2] == ["Completed", "Completed"]


@pytest.mark.parametrize(
    ("spec", "steps", "code", "state"),
    [
        (SAVING, range(1, 10), 1, "Completed"),
        (SAVING, range(9), 139, "Completed"),
        (SAVING, range(1, 9), 139, "Failed"),
        (SAVING, [*(step for step in range(1, 9) for _ in "ab"), 9], 139, "Failed"),
        (EPOCHS, range(1, 10), 139, "Completed"),
        (EPOCHS, range(1, 10), 1, "Failed"),
        (SAVING | {"constraints": [{"metric": "size", "max": 1}]}, range(1, 10), 139, "Failed"),
    ],
)
def test_a_crash_completes_a_trial_only_if_its_work_was_done(spec, steps, code, state):
    bench = Bench(**spec)
    say(bench, 0, *[(step, 1 / (index + 1)) for index, step in enumerate(steps)], save="checkpoints" in spec)
    bench.exit(0, code=code)
    is_kept = state == "Completed"
    assert (bench.states[0], "UncleanExit" in bench.state.warnings) == (state, is_kept)
    assert bool(bench.state.checkpoints) == (is_kept and "checkpoints" in spec)


@pytest.mark.parametrize(("timeout", "seconds"), [("10m", 601), (None, 3601)])
def test_a_hang_after_the_last_save_completes_the_trial(timeout, seconds):
    bench = Bench(trialTimeout=timeout, **SAVING)
    bench.report(0, 9, 1, save=True)
    bench.step(after=seconds - 2)
    assert bench.run_of(0).order is None
    bench.step(after=2)
    assert bench.run_of(0).order == "stop"
    bench.exit(0, code=143, interrupted=True)
    assert (bench.states[0], list(bench.state.checkpoints)) == ("Completed", ["run-0.1"])
    assert "UncleanExit" in bench.state.warnings


def test_a_crash_where_one_trial_stopped_early_is_a_failure_and_where_two_ended_is_not():
    bench = Bench(**SAVING)
    for trial, code in enumerate((0, 1, 0, 1)):
        say(bench, trial, (1, 3), (2, 2), (3, 1), save=True)
        bench.exit(trial, code=code)
    assert bench.states[:4] == ["Completed", "Failed", "Completed", "Completed"]


def test_a_crash_halfway_after_a_baseline_is_a_failure():
    bench = Bench(resource={"max": 1000})
    say(bench, 0, (0, 2), (500, 1))
    bench.exit(0, code=139)
    assert bench.states[0] == "Failed"


def test_a_hang_is_ended_also_where_steps_count_from_zero():
    bench = Bench(**SAVING)
    say(bench, 0, (0, 3), (7, 2), (8, 1), save=True)
    bench.step(after=3601)
    assert bench.run_of(0).order == "stop"


def test_a_save_from_the_middle_of_a_step_is_not_resumed_from():
    bench = Bench(**SAVING)
    say(bench, 0, (1, 4), (1, 3), (2, 2), save=True)
    bench.evict(0)
    assert bench.engine.assignment(bench.run_of(0)).checkpoint == "run-0.2"


def test_a_save_is_not_resumed_from_until_its_constraint_has_come():
    bench = Bench(constraints=[{"metric": "size", "max": 5}], **SAVING)
    say(bench, 0, (1, 3), save=True)
    say(bench, 0, (1, ...), size=1)
    say(bench, 0, (2, 2), save=True)
    bench.evict(0)
    assert bench.engine.assignment(bench.run_of(0)).step == 1


def test_a_metric_that_came_before_a_baseline_is_kept():
    bench = Bench(constraints=[{"metric": "size", "max": 5}], **EPOCHS)
    say(bench, 0, (1, ...), size=1)
    say(bench, 0, (1, 9), counted=True)
    say(bench, 0, (1, 2))
    bench.exit(0)
    assert bench.state.best.values == {"loss": 2, "size": 1}


@pytest.mark.parametrize(
    ("score", "second_step", "state"), [("mean", 1, "Failed"), ("last", 2, "Failed"), ("mean", 2, "Running")]
)
def test_a_fold_may_not_replace_the_one_before(score, second_step, state):
    bench = Bench(objectives=[{"metric": "loss", "direction": "minimize", "score": score}])
    say(bench, 0, (1, 0.7), fold=0)
    say(bench, 0, (second_step, 0.1), fold=1)
    assert bench.states[0] == state


def test_a_first_fold_that_diverges_fails_its_trial():
    bench = Bench(objectives=[{"metric": "loss", "direction": "minimize", "score": "mean"}])
    bench.report(0, 0, None)
    assert bench.state.trials[0].reason == "Diverged"
