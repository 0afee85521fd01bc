"""Headless Chromium, which is installed from Debian on first use if it is not on PATH."""

import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from playwright.sync_api import Browser, sync_playwright

from tests.harness import tools
from tests.harness.programs import Argument, run_program


@contextmanager
def chromium(command_prefix: Sequence[Argument] = ()) -> Iterator[Browser]:
    """A cluster's `command_prefix` puts the browser on that cluster's network."""
    command = shlex.join(map(str, [*command_prefix, shutil.which("chromium") or _install()]))
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder, "chromium")
        path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        path.chmod(0o700)
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


def _install() -> str:
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        pytest.skip("chromium is not on PATH, and installing it needs root on Debian")
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    # The other test process may be installing the cluster's packages.
    tools.TOOLS.mkdir(parents=True, exist_ok=True)
    apt_get = ("flock", tools.TOOLS / "apt.lock", "apt-get")
    run_program(*apt_get, "update", "-qq")
    run_program(*apt_get, "install", "-y", "-qq", "--no-install-recommends", "chromium", "fonts-dejavu-core", env=env)
    return "/usr/bin/chromium"
