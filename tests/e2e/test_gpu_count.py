"""A Study's stated number of GPUs, against the ResourceClaimTemplates that the operator reads."""

from tests.studies import manifest, template


def test_a_study_may_not_state_fewer_gpus_than_its_claim_template_asks_for(team):
    requests = [
        {"name": "gpus", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": 4}},
        {"name": "network", "exactly": {"deviceClassName": "rdma.example.com", "count": 2}},
    ]
    kind = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate"}
    team.apply(kind | {"metadata": {"name": "four"}, "spec": {"spec": {"devices": {"requests": requests}}}})

    def apply(annotations):
        given = template("true", image=team.cluster.busybox_image, resources={"claims": [{"name": "gpus"}]})
        given["spec"]["resourceClaims"] = [{"name": "gpus", "resourceClaimTemplateName": "four"}]
        team.apply(manifest("dra", template=given | {"metadata": {"annotations": annotations}}, budget={"gpuHours": 1}))

    apply({"tunefork.dev/gpus": "1"})
    assert "ask for at least 4" in team.ended("dra", "Failed")["message"]
    apply({"tunefork.dev/gpus": "4"})
    team.until("dra", lambda status: status["phase"] == "Pending" and team.pods("dra"), "its first Pod")
    assert team.pods("dra")[0]["metadata"]["annotations"]["tunefork.dev/gpus"] == "4"
