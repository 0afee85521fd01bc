import pytest

from tests.engine.driver import ManualDriver
from tests.studies import template
from tunefork.operator.resources import manifests
from tunefork.operator.resources.names import StudyRef

REF = StudyRef("team", "study", "0123456789")
DATASET = {"name": "data", "persistentVolumeClaim": {"claimName": "dataset"}}


def pod_of(one_node=False, pod=None, **spec):
    given = template("train", resources={"limits": {"nvidia.com/gpu": 1}})
    given["spec"] |= pod or {}
    given["metadata"] = {"labels": {"kueue.x-k8s.io/queue-name": "gpus"}}
    driver = ManualDriver(template=given, **spec)
    plan = manifests.PodPlan(REF, driver.state.spec, "tunefork:1", one_node=one_node)
    return manifests.trial_pod(plan, driver.engine.assignment(driver.state.runs[0]))


def test_a_trial_keeps_its_labels_and_gets_no_token_and_a_modest_sidecar():
    pod = pod_of()
    assert (
        pod["metadata"]["labels"].items()
        >= {"kueue.x-k8s.io/queue-name": "gpus", "tunefork.dev/study": "study"}.items()
    )
    assert pod["spec"]["automountServiceAccountToken"] is False
    resources = pod["spec"]["initContainers"][0]["resources"]
    assert resources["requests"].keys() == resources["limits"].keys() == {"cpu", "memory"}


@pytest.mark.parametrize(("modes", "together"), [(["ReadWriteOnce"], True), (["ReadWriteMany"], False)])
def test_pods_share_a_node_only_if_their_claim_needs_it(modes, together):
    one_node = manifests.is_one_node({"spec": {"accessModes": modes}})
    assert ("affinity" in pod_of(one_node, checkpoints={"size": "1Gi"})["spec"]) == together


@pytest.mark.parametrize(
    ("checkpoints", "pod", "group"),
    [
        ({"size": "1Gi"}, {}, manifests.NONROOT_USER),
        ({"size": "1Gi"}, {"securityContext": {"fsGroup": 7}}, 7),
        ({"size": "1Gi"}, {"volumes": [DATASET]}, None),
        ({"claimName": "mine"}, {}, None),
    ],
)
def test_a_group_is_added_only_where_it_takes_over_none_of_the_users_files(checkpoints, pod, group):
    assert pod_of(pod=pod, checkpoints=checkpoints)["spec"].get("securityContext", {}).get("fsGroup") == group


@pytest.mark.parametrize("asked", [False, True])
def test_the_claim_goes_with_the_study_only_when_asked(asked):
    checkpoints = ManualDriver(checkpoints={"size": "1Gi", "deleteWithStudy": asked}).state.spec.checkpoints
    assert bool(manifests.claim(REF, "name", checkpoints)["metadata"]["ownerReferences"]) == asked
