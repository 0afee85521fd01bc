"""TensorBoard, MLflow and W&B in Pods."""

from base64 import b64encode

import pytest

from tests.harness.mlflow_server import MlflowServer
from tests.studies import manifest, template
from tests.trackers.event_files import records
from tests.trackers.studies import SECOND_IS_PRUNED

IMAGE = """
ARG BASE
FROM ${BASE}
RUN python3 -m venv /venv && /venv/bin/pip install --no-cache-dir --no-compile mlflow-skinny wandb tensorboardx
ENV PATH=/venv/bin:$PATH HOME=/tmp MLFLOW_DISABLE_TELEMETRY=true WANDB_ERROR_REPORTING=false WANDB_MODE=offline
WORKDIR /tmp
"""
TRAINER = """
import sys, time
import mlflow, tensorboardX, wandb
x, writer, run = float(sys.argv[1]), tensorboardX.SummaryWriter("logs"), wandb.init()
for epoch in (1, 2, 3):
    mlflow.log_metric("loss", x / epoch, step=epoch), run.log({"loss": x / epoch})
    writer.add_scalar("loss", x / epoch, epoch)
    if epoch == 2 and x > 0.5:
        time.sleep(600)
"""


def test_event_files_are_read_in_an_image_with_no_python(team):
    """The file is written in two parts that split a record, and an earlier trial's stays in the Pod."""
    data = b64encode(records(("loss", 1, 0.5), ("loss", 2, 0.25))).decode()
    script = f"""
        mkdir -p /tmp/logs/val; file=/tmp/logs/val/events.out.tfevents.$1
        echo {data} | base64 -d | head -c 50 >$file; sleep 1; echo {data} | base64 -d | tail -c +51 >>$file
    """
    spec = {"metricsFrom": {"tensorboard": "/tmp/logs"}, "reusePods": True, "parallelism": 1, "budget": {"trials": 2}}
    team.shell("events", script, "${trial.number}", **spec)
    team.ended("events")
    assert [(each["step"], each["values"]) for each in team.json("trials", "events")] == [(2, {"loss": 0.25})] * 2


@pytest.mark.extended
def test_an_unchanged_trainer_is_pruned_by_its_events_and_has_its_runs(team, cluster, tmp_path):
    provider = cluster.provider
    with MlflowServer(tmp_path, provider.address_for_pods, provider.command_prefix) as mlflow:
        (context := tmp_path / "image").mkdir()
        (context / "Dockerfile").write_text(IMAGE)
        image, env = cluster.build("tunefork-trackers", context), [{"name": "MLFLOW_TRACKING_URI", "value": mlflow.url}]
        mlflow.wait()
        pod = template("python", "-c", TRAINER, "${params.x}", image=image, env=env)
        spec = {"metricsFrom": {"tensorboard": "logs"}, "parallelism": 1, **SECOND_IS_PRUNED}
        team.apply(manifest("tracked", template=pod, **spec))
        team.ended("tracked")
        trials, runs = team.json("trials", "tracked"), mlflow.runs("tracked")
    assert [trial["state"] for trial in trials] == ["Completed", "Pruned"]
    for trial in trials:
        run = runs[f"tracked-{trial['number']}"]
        assert (run["status"], run["params"]) == ("FINISHED", {"x": str(trial["params"]["x"])})
        assert trial["attributes"].keys() == {"mlflow.id", "mlflow.url", "wandb.id"}
        assert trial["attributes"]["mlflow.url"].endswith(run["run_id"])
