"""Trainers that log to a real MLflow server."""

import socket
import sqlite3

import pytest

from tests.harness.programs import free_ports
from tests.trackers.studies import PAUSED_AND_FORKED, SECOND_IS_PRUNED, offline_runs, run_study

# One process runs them all, and so starts one server.
pytestmark = pytest.mark.xdist_group("mlflow")


@pytest.fixture
def mlflow(laptop, mlflow_server):
    laptop.env["MLFLOW_TRACKING_URI"] = mlflow_server.url.replace("://", "://me:secret@")
    return mlflow_server


def test_a_resumed_trial_continues_its_run_and_a_fork_starts_one(laptop, mlflow):
    trials = run_study(laptop, "python", "mlflow_loop.py", **PAUSED_AND_FORKED)
    runs = mlflow.runs("study")
    assert len(runs) == len(trials) == 3
    for trial in trials:
        run, first = runs[f"study-{trial['number']}"], trial.get("forkStep", 0)
        assert mlflow.steps(run, "loss") == list(range(first + 1, int(trial["step"]) + 1))
        assert (run["status"], run["params"]) == ("FINISHED", {"x": str(trial["params"]["x"]), "start": str(first)})
        assert run["tags"].get("tunefork.forkedFrom", "None") == str(trial["parent"])
        url = f"{mlflow.url}/#/experiments/{run['experiment_id']}/runs/{run['run_id']}"
        assert trial["attributes"] == {"mlflow.id": run["run_id"], "mlflow.url": url}
    assert any(trial["parent"] is not None for trial in trials)
    assert any(run["tags"].get("tunefork.logged.start") == "2" for run in runs.values())
    assert f"MLflow: {url}" in laptop.tunefork("why", "study", 2)


@pytest.mark.extended
def test_a_trainer_that_is_killed_when_pruned_has_a_finished_run_in_its_own_experiment(laptop, mlflow):
    trials = run_study(laptop, "python", "prints.py", "mlflow", "${params.x}", **SECOND_IS_PRUNED)
    assert [trial["state"] for trial in trials] == ["Completed", "Pruned"]
    seen = {
        name: (run["status"], run["params"], run["tags"]["tunefork.interrupted"])
        for name, run in mlflow.runs("own").items()
    }
    assert seen == {"study-0": ("FINISHED", {"x": "0.25"}, "false"), "study-1": ("FINISHED", {"x": "0.75"}, "true")}
    assert trials[0]["attributes"]["mlflow.url"] in laptop.tunefork("best", "study")


@pytest.mark.extended
def test_each_seed_has_a_run_and_a_crash_fails_its_run(laptop, mlflow):
    (laptop.folder / "train.py").write_text(
        "import mlflow, tunefork_trial\n"
        "for trial in tunefork_trial.trials():\n"
        "    with trial:\n"
        "        mlflow.log_metric('seed', trial.seed)\n"
        "        trial.report(1, {'loss': 1 / (1 - trial.number)})\n"
    )
    trials = run_study(laptop, "python", "train.py", name="seeds", seeds=2, reusePods=True, budget={"trials": 2})
    runs = mlflow.runs("seeds")
    for seed in (each["seed"] for each in trials[0]["seeds"]):
        run = runs.pop(f"seeds-0-seed{seed}")
        assert (run["status"], run["metrics"]) == ("FINISHED", {"seed": seed})
        assert trials[0]["attributes"][f"mlflow.id.seed{seed}"] == run["run_id"]
    assert {run["status"] for run in runs.values()} == {"FAILED"}


@pytest.mark.extended
def test_further_runs_of_a_trial_are_nested_in_its_first(laptop, mlflow):
    [trial] = run_study(laptop, "python", "mlflow_models.py")
    runs = mlflow.runs("models")
    first = runs.pop("study-0")
    assert first["run_id"] == trial["attributes"]["mlflow.id"]
    assert {"x", "cv"} <= first["params"].keys()
    assert "study-0-2" in runs
    assert [(run["status"], run["tags"]["mlflow.parentRunId"]) for run in runs.values()] == [
        ("FINISHED", first["run_id"])
    ] * 3


@pytest.mark.extended
@pytest.mark.parametrize("framework", ["lightning", "transformers"])
def test_a_frameworks_loggers_use_the_trials_runs(laptop, mlflow, framework):
    laptop.env["MLFLOW_EXPERIMENT_NAME"] = framework
    objectives = [{"metric": "score", "direction": "minimize"}]
    [trial] = run_study(laptop, "python", "frameworks.py", framework, "${params.x}", objectives=objectives)
    run, [offline] = mlflow.runs(framework)["study-0"], offline_runs(laptop.folder)
    assert (run["status"], run["params"]["x"], "loss" in run["metrics"]) == (
        "FINISHED",
        str(trial["params"]["x"]),
        True,
    )
    assert (offline["name"], offline["config"]["x"], offline["code"]) == ("study-0", trial["params"]["x"], 0)


@pytest.mark.extended
@pytest.mark.parametrize(("ranks", "logged"), [("0,1", 0), ("1", 1)])
def test_the_ranks_of_a_trial_share_one_run(laptop, mlflow, ranks, logged):
    (laptop.folder / "train.py").write_text(
        "import os, sys, time, mlflow, wandb\n"
        "rank = os.environ['RANK']\n"
        "if rank in sys.argv[1]:\n"
        "    mlflow.log_param('rank', rank), wandb.init(config={'rank': int(rank)})\n"
        "    print('loss=1')\n"
    )
    torchrun = ["torchrun", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_ports(1)[0]}"]
    run_study(laptop, *torchrun, "train.py", ranks, name=f"rank{logged}")
    assert [run["params"]["rank"] for run in mlflow.runs(f"rank{logged}").values()] == [str(logged)]
    assert [run["config"]["rank"] for run in offline_runs(laptop.folder)] == [logged]


@pytest.mark.extended
def test_what_is_logged_during_an_outage_arrives_after_it(laptop, mlflow):
    """The trainer's proxy goes away for a while."""
    (laptop.folder / "train.py").write_text(
        "import os, sys, mlflow\n"
        "mlflow.log_metric('m', 1, step=1)\n"
        "os.environ.update(http_proxy=sys.argv[1], no_proxy='')\n"
        "for step in range(2, 50):\n"
        "    mlflow.log_metric('m', 1, step=step)\n"
        "mlflow.log_text('lost', 'notes.txt'), mlflow.end_run()\n"
        "os.environ['http_proxy'] = ''\n"
        "print('loss=1')\n"
    )
    run_study(laptop, "python", "train.py", f"http://127.0.0.1:{free_ports(1)[0]}", name="outage")
    run = mlflow.runs("outage")["outage-0"]
    assert (run["status"], mlflow.steps(run, "m")) == ("FINISHED", list(range(1, 50)))
    assert "an artifact is not logged" in laptop.tunefork("logs", "outage", 0)


@pytest.mark.parametrize(
    ("program", "is_listening"),
    [
        ("mlflow_loop.py", False),
        pytest.param("mlflow_models.py", False, marks=pytest.mark.extended),
        pytest.param("mlflow_loop.py", True, marks=pytest.mark.extended),
    ],
)
def test_a_server_that_refuses_or_never_answers_stops_no_trial(laptop, program, is_listening):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if is_listening:
            server.listen()
        laptop.env["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{server.getsockname()[1]}"
        [trial] = run_study(laptop, "python", program)
    assert (trial["state"], "attributes" in trial) == ("Completed", False)
    assert "the MLflow server cannot be reached" in laptop.tunefork("logs", "study", 0)


@pytest.mark.extended
def test_parallel_trials_share_a_database_that_does_not_exist_yet(laptop):
    spec = {"parallelism": 3, "budget": {"trials": 3}}
    trials = run_study(laptop, "python", "prints.py", "mlflow", "0.25", **spec)
    with sqlite3.connect(laptop.folder / "mlflow.db") as database:
        runs = database.execute("select run_uuid, status from runs").fetchall()
    assert sorted(runs) == sorted((trial["attributes"]["mlflow.id"], "FINISHED") for trial in trials)
