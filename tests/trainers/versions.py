"""Other versions of the frameworks. Each is a folder that goes before the test environment on the path.

They share that environment's Python and torch, so each is a small download.
"""

import fcntl
import os
import shutil
import subprocess
import sys

from tests.harness.tools import TOOLS

FOR_TRANSFORMERS_4 = ["huggingface-hub==0.36.2"]
VERSIONS = {
    "latest": [],
    "middle": ["transformers==4.57.6", "tokenizers==0.22.2", *FOR_TRANSFORMERS_4, "lightning==2.5.0.post0"],
    "oldest": [
        *["transformers==4.48.0", "tokenizers==0.21.4", "accelerate==1.3.0", *FOR_TRANSFORMERS_4],
        "pytorch-lightning==2.4.0",
    ],
    "deepspeed": ["deepspeed==0.20.4", "einops", "hjson", "msgpack", "py-cpuinfo"],
}


def python_path(version):
    """The PYTHONPATH for that version, which is installed on first use."""
    folder, requirements = TOOLS / f"frameworks-{version}-{sys.implementation.cache_tag}", VERSIONS[version]
    receipt = folder / "installed-requirements"
    TOOLS.mkdir(parents=True, exist_ok=True)
    with (TOOLS / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if requirements and not (receipt.exists() and receipt.read_text().splitlines() == requirements):
            shutil.rmtree(folder, ignore_errors=True)
            options = ["--quiet", "--no-deps", "--no-compile", "--no-build-isolation", "--target", folder]
            subprocess.run([sys.executable, "-m", "pip", "install", *options, *requirements], check=True)
            receipt.write_text("\n".join(requirements))
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
