"""Where a test cluster comes from: the `onenode` script, or a kind cluster that the user names."""

import fcntl
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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

    @contextmanager
    def running(self, keep: bool) -> Iterator[None]:
        tools.TOOLS.mkdir(parents=True, exist_ok=True)
        with (tools.TOOLS / "cluster.lock").open("w") as lock:
            # A second test run waits its turn, or it would replace the first one's cluster.
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                if not keep or run_program(ONENODE, "running", check=False).returncode:
                    self._run("up")
                self._run("load-python")
                yield
            finally:
                if not keep:
                    run_program(ONENODE, "down")

    def build(self, tag: str, context_dir: Path, dockerfile: Path) -> str:
        self._run("build", tag, "--file", dockerfile, context_dir)
        return f"localhost/{tag}"

    def _run(self, *args: Argument) -> None:
        run_program(ONENODE, *args, env=os.environ | {"TUNEFORK_TEST_PYTHON": sys.executable}, timeout=BUILD_SECONDS)


class Kind:
    python_image = f"python:{tools.IMAGE_PYTHON}-slim"
    busybox_image = "busybox:1.37"
    command_prefix: tuple[Argument, ...]

    def __init__(self, name: str) -> None:
        self._name = name

    def why_unavailable(self) -> str | None:
        """Never a reason to skip: the user asked for this cluster, so its absence is an error."""
        return None

    @contextmanager
    def running(self, keep: bool) -> Iterator[None]:
        with tempfile.NamedTemporaryFile("w", suffix=".kubeconfig") as kubeconfig:
            kubeconfig.write(run_program("kind", "get", "kubeconfig", "--name", self._name).stdout)
            kubeconfig.flush()
            self.command_prefix = ("env", f"KUBECONFIG={kubeconfig.name}")
            yield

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
