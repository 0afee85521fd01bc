"""A Study, its log in Redis and its checkpoints on a claim, as release 0.1.0 left them on a cluster."""

import json
from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from tests.formats.results import includes
from tests.harness import release
from tests.harness.cluster import eventually
from tests.harness.team import Team

pytestmark = pytest.mark.disruptive

STORED = Path(__file__).with_name("cluster-v1")


@contextmanager
def operator_stopped(cluster):
    scale = ("scale", release.OPERATOR, "-n", release.NAMESPACE)
    cluster.kubectl(*scale, "--replicas=0")
    try:
        # The operator's Pod has no grace period, so its process outlives it by a few seconds.
        eventually(lambda: "\n" not in release.redis(cluster, "client", "list"), "the operator to leave Redis")
        yield
    finally:
        cluster.kubectl(*scale, "--replicas=1")
        release.wait_until_ready(cluster)


def put_back(team, study):
    """Stores everything where the release did, under the new UID that the API server gives."""
    study["spec"]["template"]["spec"]["containers"][0]["image"] = team.cluster.python_image
    team.apply(study | {"metadata": {"name": "stored"}})
    uid = team.uid("stored")
    status = json.dumps({"status": study["status"]}).replace(study["metadata"]["uid"], uid)
    team.kubectl("patch", "study", "stored", "--subresource=status", "--type=merge", "-p", status)

    entries = enumerate((STORED / "log.jsonl").read_text().splitlines(), start=1)
    commands = "".join(f"XADD tunefork:{uid}:log {number}-0 entry {json.dumps(entry)}\n" for number, entry in entries)
    team.cluster.kubectl("exec", "-i", release.REDIS, "-n", release.NAMESPACE, "--", "redis-cli", input=commands)

    files = b64encode((STORED / "claim.tar.gz").read_bytes()).decode()
    team.on_claim("models", f"mkdir {uid} && echo {files} | base64 -d | tar -xzf - -C {uid}")
    return uid


@pytest.mark.extended
def test_a_study_stored_on_a_cluster_reads_the_same_and_resumes_from_its_checkpoints(cluster, namespace, tmp_path):
    team, study = Team(cluster, namespace), yaml.safe_load((STORED / "study.yaml").read_text())
    team.claim("models")
    team.kubectl("create", "configmap", "trainer", "--from-file", STORED.with_name("train.py"))
    with operator_stopped(cluster):
        uid = put_back(team, study)
    before = json.loads((STORED / "trials.json").read_text().replace(study["metadata"]["uid"], uid))

    team.patch("stored", trialTimeout="2h")  # The status that answers this edit is the new operator's own.
    assert team.ended("stored")["bestValue"] == study["status"]["bestValue"]
    assert includes(team.json("trials", "stored"), before)
    best = before[study["status"]["best"]["number"]]
    team.tunefork("best", "stored", "--download", tmp_path / "best")
    weights = json.loads((tmp_path / "best/model/weights.json").read_text())
    assert (weights["trial"], weights["loss"]) == (best["number"], best["values"]["loss"])

    # Four poor trials lift the paused ones above the cut.
    poor = [{"x": 1, "width": width, "optimizer": "adam"} for width in (16, 32, 48, 64)]
    team.patch("stored", budget={"trials": 8}, enqueue=study["spec"]["enqueue"] + poor)
    assert team.ended("stored")["trials"]["total"] == 8
    after = team.json("trials", "stored")
    resumed = [old for old, new in zip(before, after, strict=False) if new["step"] > old["step"]]
    assert resumed
    for old in resumed:
        assert f"starts at step {old['step']}\n" in team.tunefork("logs", "stored", old["number"]).stdout
