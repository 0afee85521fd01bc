"""Trainers that log to W&B, offline."""

import pytest

from tests.harness.programs import free_ports
from tests.trackers.studies import PAUSED_AND_FORKED, SECOND_IS_PRUNED, offline_runs, run_study


@pytest.mark.extended
def test_a_resumed_trial_continues_its_run_and_a_fork_starts_one(laptop):
    trials = run_study(laptop, "python", "wandb_loop.py", **PAUSED_AND_FORKED)
    runs = offline_runs(laptop.folder)
    assert len(runs) > len({run["id"] for run in runs}) == len(trials) == 3
    for trial in trials:
        parts = [run for run in runs if run["id"] == trial["attributes"]["wandb.id"]]
        steps = [step for run in parts for step in run["steps"]]
        assert steps == list(range(trial.get("forkStep", 0) + 1, int(trial["step"]) + 1))
        expected = f"study-{trial['number']}", "study", str(trial["params"]["x"]), 0
        assert {(run["name"], run["group"], run["config"]["x"], run["code"]) for run in parts} == {expected}


def test_a_trainer_that_is_killed_when_pruned_has_a_finished_run_in_its_own_group(laptop):
    laptop.env["WANDB_RUN_GROUP"] = "own"
    trials = run_study(laptop, "python", "prints.py", "wandb", "${params.x}", **SECOND_IS_PRUNED)
    assert [trial["state"] for trial in trials] == ["Completed", "Pruned"]
    for trial, run in zip(trials, offline_runs(laptop.folder), strict=True):
        assert trial["attributes"] == {"wandb.id": run["id"]}
        assert (run["name"], run["group"], run["code"]) == (f"study-{trial['number']}", "own", 0)
        assert (run["config"]["own"], run["config"]["x"]) == (1, trial["params"]["x"])
        assert trial["step"] in run["steps"]


@pytest.mark.extended
def test_while_the_server_is_down_runs_are_offline(laptop):
    server = f"http://127.0.0.1:{free_ports(1)[0]}"
    laptop.env |= {"WANDB_MODE": "online", "WANDB_BASE_URL": server, "WANDB_API_KEY": "0" * 40}
    trials = run_study(laptop, "python", "wandb_loop.py", reusePods=True, budget={"trials": 2})
    assert [run["id"] for run in offline_runs(laptop.folder)] == [trial["attributes"]["wandb.id"] for trial in trials]
    assert "W&B cannot be reached" in laptop.tunefork("logs", "study", 0)
