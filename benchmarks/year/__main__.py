"""Runs a simulated year on the harness cluster, and prints what it costs. It restarts the operator."""

import argparse
import asyncio
import secrets
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

from benchmarks.isolation import enter_harness
from benchmarks.overhead.places import kubectl, time_command
from benchmarks.overhead.release import redis_url
from benchmarks.year.finishing import finish_all
from benchmarks.year.install import Install
from benchmarks.year.studies import LARGE, SMALL, PastStudy
from tunefork.client.remote import RemoteStudy, overviews
from tunefork.client.user_api import UserApi

LARGE_EVERY = 100


def check_whole(studies: list[PastStudy]) -> None:
    """Every Study has succeeded, and gives back each entry as it was written."""
    for study in studies:
        remote, log = RemoteStudy(study.name, study.namespace), study.log()
        assert (remote.status["phase"], remote.status["trials"]["completed"]) == ("Succeeded", study.size.trials), study
        assert list(remote.entries())[: len(log)] == log, study


def median_seconds(action: Callable[[], object]) -> str:
    def timed() -> float:
        began = time.monotonic()
        action()
        return time.monotonic() - began

    return f"{statistics.median(timed() for _ in range(3)):.2f} s"


def measure(install: Install, studies: list[PastStudy], redis_bytes: float, prefix: str) -> dict[str, str]:
    def megabytes(size: float) -> str:
        return f"{size / 1e6:.1f} MB"

    large, small = studies[0], studies[1]
    figures = {
        "Logs written": megabytes(sum(sum(map(len, study.log())) for study in studies)),
        "Redis's memory": megabytes(redis_bytes),
        "The operator's memory, having archived them": megabytes(install.metric("process_resident_memory_bytes")),
    }
    serving, listed = install.restart_operator()
    figures["The operator's memory after a restart"] = megabytes(install.metric("process_resident_memory_bytes"))
    figures |= {"Start-up, until studies run": f"{serving:.1f} s", "Start-up, until all are listed": f"{listed:.1f} s"}
    figures["List one namespace, in Python"] = median_seconds(partial(overviews, small.namespace))
    figures["`kubectl get studies -A`"] = median_seconds(partial(kubectl, "get", "studies", "-A"))
    for label, study in (("small", small), ("large", large)):
        command = partial(time_command, "trials", study.name, "-n", study.namespace)
        figures[f"`tunefork trials`, a {label} study"] = median_seconds(command)
    figures["The archive"] = megabytes(install.metric("tunefork_stored_bytes", prefix))
    hours = install.metric("tunefork_month_gpu_hours", prefix), sum(study.size.gpu_hours for study in studies)
    return figures | {"GPU hours on record, and simulated": "{:,.0f} of {:,.0f}".format(*hours)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.year", description=__doc__)
    parser.add_argument("--studies", type=int, nargs="+", default=[200, 2000], help="measure at each of these counts")
    parser.add_argument("--namespaces", type=int, default=30)
    parser.add_argument("--check-every", type=int, default=10, help="read back one study in this many")
    options = parser.parse_args()
    enter_harness()

    prefix, total, began = f"year-{secrets.token_hex(2)}-", max(options.studies), time.monotonic()
    namespaces = [f"{prefix}{number}" for number in range(options.namespaces)]
    studies = [
        PastStudy(namespaces[n % len(namespaces)], f"study-{n}", SMALL if n % LARGE_EVERY else LARGE, 12 * n // total)
        for n in range(total)
    ]
    install, api, columns, done = Install(), UserApi(), {}, 0
    install.restart_operator()
    try:
        for name in namespaces:
            api.json("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        for count in sorted(options.studies):
            redis_bytes, done = asyncio.run(finish_all(redis_url(), install.redis_password, studies[done:count])), count
            print(f"{count} studies archived after {time.monotonic() - began:.0f} s", file=sys.stderr)
            columns[f"{count:,} studies"] = measure(install, studies[:count], redis_bytes, prefix)
        print(f"| | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
        for row in next(iter(columns.values())):
            print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |")
        check_whole(checked := studies[:: options.check_every])
        print(f"\n{len(checked)} studies were read back whole. It all took {time.monotonic() - began:.0f} s.")
    finally:
        kubectl("delete", "namespace", *namespaces, "--wait=false", "--ignore-not-found")


main()
