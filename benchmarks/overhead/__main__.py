"""Prints the table of overheads. Cluster rows use the harness cluster, and restart its operator."""

import argparse
import os
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.isolation import enter_harness
from benchmarks.overhead.latency import quiet_report, waiting_report
from benchmarks.overhead.long_study import long_study
from benchmarks.overhead.many_studies import many_studies
from benchmarks.overhead.memory import idle_memory
from benchmarks.overhead.neighbours import neighbours
from benchmarks.overhead.places import Local, Namespace, Place
from benchmarks.overhead.pods import pods
from benchmarks.overhead.printing import printing
from benchmarks.overhead.table import HEADER, Row
from benchmarks.overhead.throughput import report_rate, trial_rate

MEASURES: dict[str, Callable[[Any], Iterator[Row]]] = {
    "memory": idle_memory,
    "pods": pods,
    "trials": trial_rate,
    "reports": report_rate,
    "quiet": quiet_report,
    "waiting": waiting_report,
    "printing": printing,
    "long": long_study,
    "many": many_studies,
    "neighbours": neighbours,
}
CLUSTER_ONLY = ("memory", "pods", "many", "neighbours")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=list(MEASURES), default=list(MEASURES))
    parser.add_argument("--only", choices=["local", "cluster"])
    options = parser.parse_args()
    if options.only != "local":
        enter_harness()
    # Local trainers say `python`, which should be this one.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    print(HEADER, flush=True)
    has_missed = False
    with ExitStack() as stack:
        places: list[Place] = []
        if options.only != "local":
            places.append(stack.enter_context(Namespace(f"overhead-{secrets.token_hex(3)}")))
        if options.only != "cluster":
            places.append(Local(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        for name in filter(options.rows.__contains__, MEASURES):
            for place in places:
                for row in () if name in CLUSTER_ONLY and isinstance(place, Local) else MEASURES[name](place):
                    print(row, flush=True)
                    has_missed |= row.is_met is False
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
