"""`tunefork run -n`, with images that do not hold the program."""

import json
import os
import signal

import pytest

from tests.harness.cluster import eventually
from tests.harness.team import RESTRICTED, non_root
from tests.studies import manifest, template

# The study's first Pod waits to be deleted.
SCRIPT = """#!/bin/sh
[ ! -e .env ] && echo written >lib/output || exit 1
case $HOSTNAME in *-0) echo waiting; sleep 300 ;; esac
echo "loss=$(cat lib/version)"
"""
PYTHON = """
import json, lib.version
from tunefork_trial import trials
for trial in trials():
    with trial:
        trial.report(1, {"loss": lib.version.NUMBER}, last=True)
"""


def write_study(folder, image, *command, **spec):
    given = template(*command, image=image, **RESTRICTED["container"])
    (folder / "study.yaml").write_text(json.dumps(non_root(manifest("sent", template=given, **spec))))


def losses(team, name="sent"):
    return [each["values"]["loss"] for each in team.json("trials", name)]


def test_a_member_sends_a_folder_and_a_trial_keeps_its_code_when_more_is_sent(team, cluster, tmp_path):
    (folder := tmp_path / "job").mkdir()
    (folder / "lib").mkdir()
    (folder / "lib/version").write_text("1")
    (folder / ".env").write_text("KEY=secret")
    (folder / "train.sh").write_text(SCRIPT)
    (folder / "train.sh").chmod(0o700)
    write_study(folder, cluster.busybox_image, "./train.sh", "${params.x}", budget={"trials": 2})
    team.kubectl("create", "rolebinding", "robot", "--clusterrole=edit", f"--serviceaccount={team.namespace}:default")
    config = json.loads(cluster.kubectl("config", "view", "--raw", "--minify", "-o", "json"))
    config["users"][0]["user"] = {"token": team.kubectl("create", "token", "default").strip()}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    run = "env", f"KUBECONFIG={tmp_path}/kubeconfig", "tunefork", "run", folder / "study.yaml", "-n", team.namespace

    with cluster.popen(*run) as first:
        eventually(lambda: first.poll() is not None or _has_begun(team), "the first trial")
        first.send_signal(signal.SIGINT)
        output = first.communicate(timeout=60)[0]
    assert first.returncode == 130 and "keeps running on the cluster" in output and "lib/version" in output, output

    (folder / "lib/version").write_text("2")
    with cluster.popen(*run) as second:
        next(line for line in second.stdout if line.startswith("Applied"))
        team.kubectl("delete", "pod", team.pods("sent")[0]["metadata"]["name"], "--wait=false")
        output = second.communicate(timeout=120)[0]
    assert second.returncode == 0 and "Succeeded in" in output, output
    assert losses(team) == [1, 2]


def _has_begun(team):
    return team.pods("sent") and team.status("sent").get("phase") == "Running"


@pytest.mark.extended
def test_code_outlasts_a_deletion_and_a_move_and_reaches_every_kind_of_worker(team, neighbour, cluster, tmp_path):
    (folder := tmp_path / "job").mkdir()
    (folder / "lib").mkdir()
    (folder / "train.py").write_text(PYTHON)
    (folder / "large").write_bytes(os.urandom(20_000_000))

    def run(version, *options, **spec):
        (folder / "lib/version.py").write_text(f"NUMBER = {version}")
        write_study(folder, cluster.python_image, "python", "train.py", **{"budget": {"trials": 2}} | spec)
        return team.tunefork("run", folder / "study.yaml", *options, check=False)

    done = run(1, reusePods=True, preload=["json"])
    assert done.returncode == 0 and losses(team) == [1, 1], done
    assert run(1, seed=3).returncode == 2

    team.tunefork("export", "sent", tmp_path / "sent.zip")
    team.tunefork("delete", "sent", "--yes")
    team.tunefork("restore", "--deleted", "sent")
    neighbour.tunefork("restore", tmp_path / "sent.zip")
    for each in (team, neighbour):
        each.patch("sent", budget={"trials": 3})
    for each in (team, neighbour):
        each.ended("sent")
        assert losses(each) == [1, 1, 1]

    copy = manifest("copy", **neighbour.cluster.get("study", "sent", namespace=neighbour.namespace)["spec"])
    neighbour.apply(copy)
    done = run(2, "--restart", nodes=2, budget={"trials": 1})
    assert done.returncode == 0 and losses(team) == [2], done
    neighbour.until("copy", lambda status: "has not been sent" in status["message"], "the missing code to show")
    assert not neighbour.pods("copy")
