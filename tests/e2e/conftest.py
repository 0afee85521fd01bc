import pytest

from tests.harness.cluster import REPOSITORY
from tests.harness.team import Team


@pytest.fixture
def team(cluster, namespace):
    return Team(cluster, namespace)


@pytest.fixture(scope="module")
def digits_image(cluster):
    return cluster.build("tunefork-digits", REPOSITORY / "examples/digits")


@pytest.fixture
def neighbour(cluster):
    """A second team."""
    team = Team.founded(cluster)
    yield team
    team.disband()
