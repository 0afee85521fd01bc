"""Fixtures for real servers, and the rules that every test runs under."""

import os
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest
from hypothesis import settings

from tests.harness import release
from tests.harness.cluster import Cluster
from tests.harness.laptop import Laptop
from tests.harness.providers import Kind, chosen_provider
from tests.harness.redis_server import RedisServer
from tests.harness.team import Team

# No test may find the developer's own cluster. Set on import, as the kubernetes client reads it on import.
os.environ["KUBECONFIG"] = os.devnull
for variable in list(os.environ):
    if variable.startswith(("KUBERNETES_", "HELM_KUBE")):
        del os.environ[variable]
# Two test processes and a cluster share the cores.
os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")

pytest.register_assert_rewrite("tests.faults.tenants", "tests.untidy_programs")

MARKER_BY_FIXTURE = {"cluster": "cluster", "redis_server": "redis"}


@pytest.fixture
def laptop(tmp_path: Path) -> Laptop:
    return Laptop(tmp_path)


@pytest.fixture
def redis_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[RedisServer]:
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def cluster() -> Iterator[Cluster]:
    """A real cluster, with this checkout's image and chart installed."""
    provider = chosen_provider()
    if reason := provider.why_unavailable():
        pytest.skip(f"{reason}; TUNEFORK_TEST_KIND=NAME uses a kind cluster instead")
    keep = _is_set("TUNEFORK_TEST_KEEP")
    with provider.running(keep):
        cluster = Cluster(provider)
        release.deploy(cluster)
        yield cluster
        # The harness's own cluster goes whole, but a kind cluster is the user's.
        if isinstance(provider, Kind) and not keep:
            release.uninstall(cluster)


@pytest.fixture
def namespace(cluster: Cluster) -> Iterator[str]:
    """A fresh namespace, ready for Pods."""
    team = Team.founded(cluster)
    yield team.namespace
    team.disband()


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    for item in items:
        for fixture, marker in MARKER_BY_FIXTURE.items():
            if fixture in getattr(item, "fixturenames", ()):
                item.add_marker(marker)
        if item.get_closest_marker("cluster"):
            # There is one cluster, and some tests break it. They run in order in one process, beside the others.
            item.add_marker(pytest.mark.xdist_group("cluster"))


@pytest.hookimpl(wrapper=True, tryfirst=True)  # Outermost, to see an expected failure as one.
def pytest_runtest_makereport(item: pytest.Function) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    _refuse_skip_in_ci(report)
    if report.failed and report.when == "call" and "cluster" in (fixtures := getattr(item, "funcargs", {})):
        namespace = fixtures.get("namespace", release.NAMESPACE)
        report.sections.append(("The cluster", release.describe(fixtures["cluster"], namespace)))
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    _refuse_skip_in_ci(report)
    return report


def _refuse_skip_in_ci(report: pytest.TestReport | pytest.CollectReport) -> None:
    if _is_set("CI") and report.skipped and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"In CI every test must run. {reason}"


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true")
