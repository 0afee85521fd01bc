"""Trainers that log to W&B, offline or to a fake server on loopback."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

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
@pytest.mark.parametrize("status", [None, 503, 500])
def test_while_the_server_is_down_runs_are_offline(laptop, status):
    with fake_server(status) as url:
        laptop.env |= {"WANDB_MODE": "online", "WANDB_BASE_URL": url, "WANDB_API_KEY": "0" * 40}
        laptop.env["WANDB_INIT_TIMEOUT"] = "3"
        trials = run_study(laptop, "python", "wandb_loop.py", reusePods=True, parallelism=1, budget={"trials": 2})
    assert [run["id"] for run in offline_runs(laptop.folder)] == [trial["attributes"]["wandb.id"] for trial in trials]
    assert "W&B cannot be reached" in laptop.tunefork("logs", "study", 0)


@pytest.mark.extended
def test_an_online_run_is_linked(laptop):
    with fake_server(200) as url:
        laptop.env |= {"WANDB_MODE": "online", "WANDB_BASE_URL": url, "WANDB_API_KEY": "0" * 40}
        [trial] = run_study(laptop, "python", "prints.py", "wandb", "0.25")
    assert trial["attributes"]["wandb.url"] == f"{url}/team/project/runs/{trial['attributes']['wandb.id']}"


@contextlib.contextmanager
def fake_server(status):
    """Gives every request this status, and one answer with what starting a run needs. With None, it refuses."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            name = json.loads(body).get("variables", {}).get("name") if b"upsertBucket" in body else None
            bucket = {"id": "1", "name": name, "project": {"name": "project", "entity": {"name": "team"}}}
            answer = {"data": {"viewer": {"id": "1", "entity": "team"}, "upsertBucket": {"bucket": bucket}}}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False) as server:
        server.server_bind()
        if status:
            server.server_activate()
            threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        if status:
            server.shutdown()
