"""The package, the chart and the image have one version, and the workflows that publish them are valid."""

import re

import yaml
from hatchling.metadata.core import ProjectMetadata
from hatchling.plugin.manager import PluginManager
from typer.testing import CliRunner

from tests.chart.test_rendering import of_kind, rendered
from tests.docs.test_pages import PAGES
from tests.harness import tools
from tests.harness.cluster import REPOSITORY
from tests.harness.programs import run_program
from tests.harness.release import CHART
from tunefork import __version__
from tunefork.cli import app


def test_the_command_the_wheel_the_chart_and_the_image_have_one_version():
    assert CliRunner().invoke(app, ["--version"]).output == f"tunefork {__version__}\n"
    assert ProjectMetadata(str(REPOSITORY), PluginManager()).version == __version__
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["version"] == __version__
    (operator,) = of_kind(rendered(), "Deployment")
    assert operator["spec"]["template"]["spec"]["containers"][0]["image"] == f"example/tunefork:{__version__}"


def test_the_changelog_begins_with_this_version():
    assert re.findall(r"(?m)^## (.*)", (REPOSITORY / "CHANGELOG.md").read_text())[0] == __version__


def test_the_docs_name_this_versions_image():
    files = [*PAGES, *REPOSITORY.glob("examples/*/Dockerfile")]
    tags = [(file, tag) for file in files for tag in re.findall(r"\btunefork:(\d+\.\d+\.\d+)", file.read_text())]
    assert tags
    assert [(file, tag) for file, tag in tags if tag != __version__] == []


def test_the_workflows_pass_actionlint():
    workflows = sorted(REPOSITORY.glob(".github/workflows/*.yaml"))
    assert workflows
    run_program(tools.fetch("linters") / "actionlint", *workflows, cwd=REPOSITORY)
