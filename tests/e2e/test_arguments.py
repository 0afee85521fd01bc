"""Null, lists and mappings through the API server, and programs that take them in Pods."""

import json
import shutil

import pytest

from tests.harness.cluster import REPOSITORY
from tests.harness.team import non_root
from tests.studies import manifest, template
from tunefork.spec.kubectl_yaml import parse_documents

SHAPES = [None, [64, 32], {"a": [1, None], "b": None}]
PARAMETERS = [
    {"name": "model.shape", "choice": SHAPES, "default": [64, 32]},
    {"name": "amp", "choice": [True, None], "when": {"model.shape": [None]}},
]
SCRIPT = 'printf "got %s\\n" "$(tr -d " \\n" <"$1")"; shift; echo "with $*."; echo loss=$#'


def test_nulls_outlast_a_second_apply_and_reach_a_reused_pod(team, cluster):
    words = "sh", "-c", SCRIPT, "sh", "${trial.paramsFile}", "${params.model.shape}", "${flag.amp}"
    points = [{"model.shape": None, "amp": True}, {"model.shape": [64, 32]}]
    fields = {"parameters": PARAMETERS, "enqueue": points, "budget": {"trials": 2}, "reusePods": True}
    study = manifest("any", template=template(*words, image=cluster.busybox_image), **fields)
    team.apply(study)
    assert team.ended("any")["best"]["params"] == points[0]
    assert 'got {"model":{"shape":null},"amp":true}\nwith --amp.' in team.tunefork("logs", "any", 0).stdout
    assert 'got {"model":{"shape":[64,32]}}\nwith 64 32.' in team.tunefork("logs", "any", 1).stdout

    team.tunefork("enqueue", "any", "model.shape=null", "amp=null")
    study["spec"] |= {"parameters": [*PARAMETERS, {"name": "new", "choice": [None, 1]}], "budget": {"trials": 3}}
    team.apply(study)
    team.until("any", lambda status: status["trials"]["completed"] == 3, "the enqueued trial")
    assert team.json("trials", "any")[2]["params"] == {"model.shape": None, "amp": None, "new": None}
    assert team.json("report", "any")["parameters"][0]["choices"] == SHAPES


@pytest.mark.extended
def test_each_rank_of_a_preloaded_trial_reads_its_own_trials_file(team):
    script = "import json, sys; print('loss=%s' % json.load(open(sys.argv[1]))['a']['b'])"
    fields = {"parameters": [{"name": "a.b", "choice": [1, 2]}], "sampler": {"grid": {}}, "preload": ["json"]}
    team.python("ranks", script, container={"args": ["${trial.paramsFile}"]}, nodes=2, **fields)
    team.ended("ranks")
    assert [trial["values"]["loss"] for trial in team.json("trials", "ranks")] == [1, 2]
    assert "loss=2" in team.tunefork("logs", "ranks", 1, "--rank", 1).stdout


@pytest.mark.extended
def test_a_converted_sweep_runs_with_no_account(team, cluster, tmp_path):
    folder = shutil.copytree(REPOSITORY / "examples/wandb", tmp_path / "sweep")
    image = cluster.build("tunefork-wandb", folder)
    printed = cluster.run("tunefork", "import", "wandb", folder / "sweep.yaml", "--image", image).stdout
    (study,) = parse_documents(printed.encode(), "")
    (folder / "study.yaml").write_text(json.dumps(non_root(study)))
    team.tunefork("run", folder / "study.yaml")
    trials = team.json("trials", "digits-sweep")
    assert [(trial["state"], trial["step"]) for trial in trials[:3]] == [
        ("Completed", 27),
        ("Pruned", 3),
        ("Completed", 27),
    ]
    team.tunefork("best", "digits-sweep", "--download", tmp_path / "best")
    assert len([*(tmp_path / "best").glob("wandb/offline-run-*/*.wandb")]) == 1
