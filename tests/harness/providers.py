"""Where a test cluster comes from: the `onenode` script, or a kind cluster that the user names."""

import os
import sys
from pathlib import Path

from tests.harness import tools
from tests.harness.programs import Argument, run_program

ONENODE = Path(__file__).with_name("onenode")
BUILD_SECONDS = 1800


class OneNode:
    python_image = "localhost/python:local"
    busybox_image = "localhost/busybox:local"
    command_prefix: tuple[Argument, ...] = (ONENODE, "exec")

    def why_unavailable(self) -> str | None:
        done = run_program(ONENODE, "supported", check=False)
        return done.stderr.strip() if done.returncode else None

    def start(self, keep: bool) -> None:
        if not keep or run_program(ONENODE, "running", check=False).returncode:
            self._run("up")
        self._run("load-python")

    def build(self, tag: str, context_dir: Path, dockerfile: Path) -> str:
        self._run("build", tag, "--file", dockerfile, context_dir)
        return f"localhost/{tag}"

    def _run(self, *args: Argument) -> None:
        run_program(ONENODE, *args, env=os.environ | {"TUNEFORK_TEST_PYTHON": sys.executable}, timeout=BUILD_SECONDS)


class Kind:
    python_image = f"python:{tools.IMAGE_PYTHON}-slim"
    busybox_image = "busybox:1.37"

    def __init__(self, name: str) -> None:
        self._name = name
        self._kubeconfig = tools.TOOLS / "kind.kubeconfig"
        self.command_prefix: tuple[Argument, ...] = ("env", f"KUBECONFIG={self._kubeconfig}")

    def why_unavailable(self) -> str | None:
        """Never a reason to skip: the user asked for this cluster, so its absence is an error."""
        return None

    def start(self, keep: bool) -> None:
        self._kubeconfig.touch(0o600)
        self._kubeconfig.write_text(run_program("kind", "get", "kubeconfig", "--name", self._name).stdout)

    def build(self, tag: str, context_dir: Path, dockerfile: Path) -> str:
        image = f"localhost/{tag}"
        options = ("--build-arg", f"BASE={self.python_image}", "--tag", image, "--file", dockerfile)
        run_program("docker", "build", *options, context_dir, timeout=BUILD_SECONDS)
        run_program("kind", "load", "docker-image", image, "--name", self._name, timeout=BUILD_SECONDS)
        return image


type Provider = OneNode | Kind


def chosen_provider() -> Provider:
    name = os.environ.get("TUNEFORK_TEST_KIND")
    return Kind(name) if name else OneNode()
