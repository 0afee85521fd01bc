"""Keeps a benchmark away from the user's own network and cluster."""

import os
import sys
from pathlib import Path

RAY_PYTHON = os.environ.get("RAY_PYTHON", sys.executable)
# Ray listens without a password, so it gets a network namespace with loopback alone.
# This is the start of its command. The PID namespace ensures that none of Ray's processes outlives the measurement.
ISOLATED = [
    *("unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
]
HARNESS = Path(__file__).parents[1] / "tests/harness/cluster"
INSIDE = "TUNEFORK_BENCHMARK_ON_HARNESS"


def enter_harness() -> None:
    """Starts this program again inside the harness cluster, so that kubectl and the network are never the user's."""
    if INSIDE not in os.environ:
        os.execve(HARNESS, [HARNESS, "exec", sys.executable, *sys.orig_argv[1:]], os.environ | {INSIDE: "1"})
