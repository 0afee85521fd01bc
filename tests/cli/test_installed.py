"""Tunefork works when it is installed outside the checkout."""

import shutil
import subprocess
import sys

import pytest

from tests.harness.cluster import REPOSITORY

CLIENT = "from tunefork_trial import current_trial; current_trial().report(1, {'loss': 1})"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_when_installed_from(laptop, tmp_path_factory, source):
    work = tmp_path_factory.mktemp("install")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    alone = ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", *alone, "--wheel-dir", work, REPOSITORY], check=True)
        (package,) = work.glob("*.whl")
    else:
        for name in ("operator", "sidecar"):
            shutil.copytree(REPOSITORY / name, work / "repo" / name)
        for name in ("pyproject.toml", "README.md", ".gitignore"):
            shutil.copy(REPOSITORY / name, work / "repo")
        git = ["git", "-C", work / "repo", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "test", "--no-gpg-sign"]):
            subprocess.run([*git, *command], check=True)
        package = f"git+file://{work}/repo"
    subprocess.run([*pip, "install", *alone, "--target", work / "site", package], check=True)

    laptop.env |= {"PYTHONPATH": str(work / "site"), "PATH": f"{work}/site/bin:{laptop.env['PATH']}"}
    where = subprocess.check_output([sys.executable, "-c", "import tunefork; print(tunefork.__file__)"], env=laptop.env)
    assert where.startswith(bytes(work / "site"))
    assert (work / "site/tunefork_sidecar/pod/launch.sh").exists()
    laptop.write(CLIENT, budget={"trials": 2})
    assert "Succeeded" in laptop.run()
