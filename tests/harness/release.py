"""The chart's release on a test cluster."""

from tests.harness.cluster import REPOSITORY, Cluster, eventually
from tests.harness.programs import ProgramFailed

CHART = REPOSITORY / "charts/tunefork"
RELEASE = "tunefork"
NAMESPACE = "tunefork"
OPERATOR = "deployment/tunefork"
PAGE = "deployment/tunefork-web"
REDIS = "statefulset/tunefork-redis"
# After several restarts of the API server, the kubelet can take two minutes to notice a change.
PATIENCE = 200
WAIT = f"--timeout={PATIENCE}s"


def deploy(cluster: Cluster) -> None:
    """Installs the chart, or brings a kept release up to date with the checkout."""
    arguments = [*helm_arguments(cluster), "--set", "web.enabled=true"]
    try:
        if cluster.run("helm", "status", RELEASE, "-n", NAMESPACE, check=False).returncode:
            cluster.helm("install", *arguments, "--create-namespace", "--wait", WAIT)
        else:
            cluster.helm("upgrade", *arguments)
            cluster.kubectl("rollout", "status", REDIS, "-n", NAMESPACE, WAIT)
            # The image's tag is the same, so the upgrade alone leaves the old code running.
            cluster.kubectl("rollout", "restart", PAGE, "-n", NAMESPACE)
            restart_operator(cluster)
    except ProgramFailed as error:
        error.add_note(describe(cluster, NAMESPACE))
        raise


def uninstall(cluster: Cluster) -> None:
    cluster.helm("uninstall", RELEASE, "-n", NAMESPACE, check=False)
    cluster.kubectl("delete", "namespace", NAMESPACE, "--ignore-not-found")


def restart_operator(cluster: Cluster) -> None:
    cluster.kubectl("rollout", "restart", OPERATOR, "-n", NAMESPACE)
    cluster.kubectl("rollout", "status", OPERATOR, "-n", NAMESPACE, WAIT)


def wait_until_ready(cluster: Cluster) -> None:
    for workload in (REDIS, OPERATOR):
        cluster.kubectl("rollout", "status", workload, "-n", NAMESPACE, WAIT)
    # A workload's status lags its Pods.
    eventually(lambda: redis(cluster, "ping", check=False) == "PONG", "Redis to answer", PATIENCE)


def redis(cluster: Cluster, *command: str, check: bool = True) -> str:
    return cluster.kubectl("exec", REDIS, "-n", NAMESPACE, "--", "redis-cli", *command, check=check).strip()


def helm_arguments(cluster: Cluster) -> list[str]:
    repository, _, tag = cluster.image.rpartition(":")
    image = ["--set", f"image.repository={repository}", "--set", f"image.tag={tag}"]
    return [RELEASE, str(CHART), "-n", NAMESPACE, *image]


def describe(cluster: Cluster, namespace: str) -> str:
    """What someone would look up first after a failure in this namespace."""
    commands = [
        ["get", "studies", "-n", namespace, "-o", "yaml"],
        ["get", "pods", "-n", namespace],
        ["get", "events", "-n", namespace, "--sort-by", ".metadata.creationTimestamp"],
        ["logs", OPERATOR, "-n", NAMESPACE, "--tail", "100"],
    ]
    return "\n".join(f"$ kubectl {' '.join(args)}\n{cluster.kubectl(*args, check=False)}" for args in commands)
