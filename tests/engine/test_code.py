"""Which code a trial runs, once new code has been sent."""

from tests.engine.driver import ManualDriver
from tests.engine.test_decisions import plug_in, scripted  # noqa: F401
from tests.engine.test_snapshot import assert_snapshots_change_nothing
from tests.studies import UNIT_X, template
from tunefork import Fork
from tunefork.results.edits import describe_versions

OLD, NEW = "a" * 64, "b" * 64
SPEC = {"code": OLD, "template": template("train", "${params.x}")}


def program_of(driver, trial):
    job = driver.engine.assignment(driver.run_of(trial))
    return job.code, job.argv[0]


def test_a_trial_and_its_fork_keep_their_code_and_command_and_a_new_trial_gets_the_latest(scripted):  # noqa: F811
    driver = scripted({(0, 2): Fork(0, 2, {"x": 0.25}, replace=True)}, parameters=UNIT_X, **SPEC)
    driver.report(0, 1, 1, save=True)
    driver.edit(code=NEW, template=template("renamed", "${params.x}"))
    driver.evict(0)
    assert program_of(driver, 0) == (OLD, "train")
    driver.report(0, 2, 1, save=True)
    driver.exit(0)
    assert driver.state.trials[1].parent == 0 and program_of(driver, 1) == (OLD, "train")
    driver.report(1, 30, 1, save=True)
    driver.exit(1)
    assert program_of(driver, 2) == (NEW, "renamed")
    assert describe_versions(driver.state) == [
        "Version 1 (the first): trials 0-1",
        "Version 2 (command changed, code bbbbbbbbbbbb): trial 2",
    ]
    assert_snapshots_change_nothing(driver.log)


def test_a_fork_that_changes_a_parameter_unknown_to_the_old_code_gets_the_new():
    driver = ManualDriver(**SPEC)
    driver.run_of(0)
    driver.edit(code=NEW, parameters=[*UNIT_X, {"name": "y", "float": {"low": 0, "high": 1}, "default": 0}])
    versions, spec = driver.state.versions, driver.state.spec
    assert [versions.code_for(versions.code_of_fork(OLD, {name}), spec) for name in "xy"] == [OLD, NEW]


def test_a_reused_worker_is_never_given_other_code():
    driver = ManualDriver(**SPEC, reusePods=True, parallelism=2)
    driver.run_of(0), driver.run_of(1)
    driver.edit(code=NEW)
    for trial in (0, 1):
        driver.evict(trial)
    for trial in range(5):
        driver.report(trial, 1, 1)
        driver.exit(trial, reusable=True)
    runs = driver.state.runs
    assert all(run.code == runs[run.worker].code for run in runs)
    assert [run.code for run in runs[:5]] == [OLD] * 4 + [NEW] and runs[-1].worker != runs[-1].number


def test_new_code_for_a_study_that_has_failed_replaces_the_old_in_every_trial():
    driver = ManualDriver(**SPEC, parallelism=2, checkpoints={"size": "1Gi"}, budget={"trials": 10, "failures": 1})
    driver.report(1, 1, 1, save=True)
    driver.exit(0, code=1)
    driver.exit(1, interrupted=True)
    assert not driver.state.outcome.succeeded and driver.states[1] == "Paused"
    driver.edit(code=NEW, budget={"trials": 10, "failures": 5})
    assert program_of(driver, 1) == (NEW, "train")
