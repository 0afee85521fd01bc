"""The installed chart keeps its promises on durability and access."""

import json

import pytest

from tests.harness import release
from tests.harness.cluster import Cluster, eventually
from tests.harness.release import NAMESPACE

OPERATOR_ACCOUNT = f"system:serviceaccount:{NAMESPACE}:tunefork"


def may(cluster: Cluster, user: str, verb: str, resource: str, namespace: str) -> bool:
    answer = cluster.run("kubectl", "auth", "can-i", verb, resource, "-n", namespace, "--as", user, check=False)
    assert answer.stdout.strip() in ("yes", "no"), answer.stderr
    return answer.returncode == 0


def proxy(cluster: Cluster, service: str, namespace: str = NAMESPACE) -> str:
    path = f"/api/v1/namespaces/{namespace}/services/{service}/proxy/healthz"
    return cluster.kubectl("get", "--raw", path, "--as", "anyone", check=False)


def suspended_study(cluster: Cluster) -> str:
    container = {"name": "train", "image": cluster.busybox_image, "command": ["echo", "loss=${params.x}"]}
    spec = {
        "suspend": True,
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "parameters": [{"name": "x", "float": {"low": 0, "high": 1}}],
        "budget": {"trials": 1},
        "template": {"spec": {"containers": [container]}},
    }
    return json.dumps(
        {"apiVersion": "tunefork.dev/v1alpha1", "kind": "Study", "metadata": {"name": "idle"}, "spec": spec}
    )


def grant(cluster: Cluster, user: str, cluster_role: str, namespace: str) -> None:
    cluster.kubectl("create", "rolebinding", user, "--clusterrole", cluster_role, "--user", user, "-n", namespace)
    eventually(lambda: may(cluster, user, "list", "studies", namespace), f"{user}'s role to apply")


def test_redis_refuses_a_client_without_the_password(cluster):
    ping = ("env", "-u", "REDISCLI_AUTH", "redis-cli", "ping")
    assert "NOAUTH" in cluster.kubectl("exec", release.REDIS, "-n", NAMESPACE, "--", *ping)


def test_redis_syncs_every_write_and_evicts_nothing(cluster):
    assert release.redis(cluster, "config", "get", "appendfsync").split()[-1] == "always"
    assert release.redis(cluster, "config", "get", "maxmemory-policy").split()[-1] == "noeviction"


def test_pods_meet_the_restricted_security_standard(cluster):
    restricted = "pod-security.kubernetes.io/enforce=restricted"
    # The server answers this with a warning for each running Pod that would not be admitted.
    cluster.kubectl("label", "namespace", NAMESPACE, restricted, "--dry-run=server", "--warnings-as-errors")


def test_operator_can_create_secrets_but_not_read_them(cluster):
    verbs = ["create", "get", "list", "watch", "update", "patch", "delete"]
    assert [verb for verb in verbs if may(cluster, OPERATOR_ACCOUNT, verb, "secrets", NAMESPACE)] == ["create"]


def test_proxy_is_open_for_the_operators_service_alone(cluster):
    eventually(lambda: "Error from server" not in proxy(cluster, "tunefork:http"), "the operator to answer")
    assert "Forbidden" in proxy(cluster, "tunefork:metrics")
    assert "Forbidden" in proxy(cluster, "tunefork-redis:redis")
    assert "Forbidden" in proxy(cluster, "tunefork:http", namespace="default")


@pytest.mark.parametrize(("role", "may_write"), [("view", False), ("edit", True), ("admin", True)])
def test_standard_roles_cover_studies(cluster, namespace, role, may_write):
    grant(cluster, "member", role, namespace)
    assert may(cluster, "member", "create", "studies", namespace) == may_write


def test_writing_a_study_needs_permission_to_create_pods(cluster, namespace):
    grant(cluster, "editor", "edit", namespace)
    grant(cluster, "studies-only", "tunefork-edit", namespace)

    def attempt(user: str, *args: str) -> str:
        return cluster.kubectl(*args, "-n", namespace, "--as", user, input=suspended_study(cluster), check=False)

    refusal = "needs permission to create Pods"
    resume = ("patch", "study", "idle", "--type=merge", "-p", '{"spec": {"suspend": false}}')
    assert refusal in attempt("studies-only", "create", "-f", "-")
    assert "idle created" in attempt("editor", "create", "-f", "-")
    assert refusal in attempt("studies-only", *resume)
    assert "idle labeled" in attempt("studies-only", "label", "study", "idle", "team=vision")
