"""Every algorithm, and every kind of study, runs from a manifest on the cluster."""

import pytest

from tests.catalogue import SCRIPT, catalogue
from tests.harness import release
from tests.harness.cluster import REPOSITORY

pytestmark = pytest.mark.disruptive


def test_every_algorithm_and_kind_of_study_succeeds(team):
    studies = catalogue()
    for name, spec in studies.items():
        team.python(name, SCRIPT, **spec)
    for name in studies:
        status = team.ended(name, timeout=280)
        assert status["trials"]["failed"] == 0
        assert [each["message"] for each in status["conditions"] if each["type"] == "Degraded"] == [""]
    assert team.status("auto")["sampler"].startswith("auto: ")
    assert team.status("front")["front"] == team.json("best", "front")["front"]
    assert len(team.json("best", "seeds")["seeds"]) == 2
    assert team.status("open")["bounds"]["x"][0] < 0.5
    assert team.json("trials", "warm")[0]["params"] == team.status("random")["best"]["params"]


def test_a_plug_in_in_the_operators_image_runs_with_no_change_to_the_crd(team, cluster, tmp_path):
    dockerfile = tmp_path / "Dockerfile"
    dockerfile.write_text((REPOSITORY / "examples/plugin/Dockerfile").read_text().replace("${BASE}", cluster.image))
    operator = ("set", "image", release.OPERATOR, "-n", release.NAMESPACE, "--field-manager=helm")
    rollout = ("rollout", "status", release.OPERATOR, "-n", release.NAMESPACE, release.WAIT)
    cluster.kubectl(*operator, f"*={cluster.build('tunefork-plugin', REPOSITORY / 'examples/plugin', dockerfile)}")
    try:
        cluster.kubectl(*rollout)
        study = team.example("plugin/study.yaml", cluster.python_image)
        study["spec"]["reusePods"] = True
        trainer = study["spec"]["template"]["spec"]["containers"][0]
        trainer["command"][1:2] = ["-c", (REPOSITORY / "examples/plugin/train.py").read_text()]
        team.apply(study)
        assert team.ended(study["metadata"]["name"])["trials"]["pruned"] > 0
    finally:
        cluster.kubectl(*operator, f"*={cluster.image}")
        cluster.kubectl(*rollout)
