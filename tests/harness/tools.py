"""Programs from conda-forge, fetched on first use. As a script: `tools.py TOOLSET...`."""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

import rattler

TOOLS = Path(os.environ.get("TUNEFORK_TEST_TOOLS") or Path.home() / ".cache/tunefork-tests").absolute()

TOOLSETS = {
    "redis": ["redis-server"],
    "valkey": ["valkey-server"],
    "helm3": ["kubernetes-helm 3.*"],
    "prometheus": ["prometheus"],
    "clients": ["kubernetes-client 1.34.*", "kubernetes-helm 4.*"],
    "node": ["kubernetes-server 1.34.*", "kubernetes-node 1.34.*", "etcd", "coredns", "cni-plugins"],
}


def fetch(toolset: str) -> Path:
    """Returns the folder that holds a toolset's programs."""
    prefix, specs = TOOLS / toolset, TOOLSETS[toolset]
    receipt = prefix / "installed-specs"
    TOOLS.mkdir(parents=True, exist_ok=True)
    with (TOOLS / f"{toolset}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not receipt.exists() or receipt.read_text().splitlines() != specs:
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_install(specs, prefix))
            receipt.write_text("\n".join(specs))
    return prefix / "bin"


async def _install(specs: list[str], prefix: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=TOOLS / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=TOOLS / "packages", show_progress=False)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        fetch(name)
