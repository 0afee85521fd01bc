"""Programs from conda-forge, fetched on first use. `tools.py TOOLSET...` prints the folder of each."""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

TOOLS = Path(os.environ.get("TUNEFORK_TEST_TOOLS") or Path.home() / ".cache/tunefork-tests").absolute()
# The version that the product's image starts from, such as 3.15.
[IMAGE_PYTHON] = re.findall(r"ARG BASE=python:(.+)-slim", (Path(__file__).parents[2] / "Dockerfile").read_text())

TOOLSETS = {
    "redis": ["redis-server"],
    "valkey": ["valkey-server"],
    "helm3": ["kubernetes-helm 3.*"],
    "prometheus": ["prometheus"],
    "object-store": ["seaweedfs", "rclone"],
    "sign-in-proxy": ["oauth2-proxy"],
    "linters": ["actionlint", "lychee"],
    "clients": ["kubernetes-client 1.34.*", "kubernetes-helm 4.*"],
    "node": ["kubernetes-server 1.34.*", "kubernetes-node 1.34.*", "etcd", "coredns", "cni-plugins"],
    "oldest-python": ["python 3.14.* *_cp314", "pip"],
    "oldest-trainer-python": ["python 3.8.* *_cpython"],
    "image-python": [f"python {IMAGE_PYTHON}.* *_cp{IMAGE_PYTHON.replace('.', '')}", "pip"],
}
# The path at which a toolset runs, if it is copied into an image.
PATH_IN_IMAGE = {"image-python": "/opt/python"}


def fetch(toolset: str) -> Path:
    """Returns the folder that holds a toolset's programs."""
    if not _is_installed(toolset):
        subprocess.run([sys.executable, __file__, toolset], check=True, stdout=subprocess.DEVNULL)
    return TOOLS / toolset / "bin"


def _receipt(toolset: str) -> Path:
    return TOOLS / toolset / "installed-specs"


def _is_installed(toolset: str) -> bool:
    return _receipt(toolset).exists() and _receipt(toolset).read_text().splitlines() == TOOLSETS[toolset]


async def _install(toolset: str) -> None:
    import rattler

    prefix, specs = TOOLS / toolset, TOOLSETS[toolset]
    shutil.rmtree(prefix, ignore_errors=True)
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=TOOLS / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        prefix,
        cache_dir=TOOLS / "packages",
        show_progress=False,
        alternative_target_prefix=PATH_IN_IMAGE.get(toolset),
    )
    _receipt(toolset).write_text("\n".join(specs))


if __name__ == "__main__":
    TOOLS.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:]:
        with (TOOLS / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not _is_installed(name):
                asyncio.run(_install(name))
        print(TOOLS / name / "bin", flush=True)
    # rattler's threads outlive its calls, and abort the process if they use Python while it shuts down.
    # So only this script imports rattler, and it exits without that shutdown.
    os._exit(0)
