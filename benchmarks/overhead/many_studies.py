"""A hundred studies on one operator. A scheduling gate holds their Pods, and `load` speaks for them."""

import base64
import json
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat

from benchmarks.overhead import load, release
from benchmarks.overhead.places import Namespace, kubectl
from benchmarks.overhead.studies import NO_OP, count_reports, expect, study, template
from benchmarks.overhead.table import Row, duration, percentile, spread
from tests.harness.release import OPERATOR
from tunefork.operator.resources.names import UID_LABEL

STUDIES, SLOTS, GENERATORS = 100, 30, 2


def many_studies(shared: Namespace) -> Iterator[Row]:
    with Namespace(f"{shared.name}-many") as namespace:  # Its Pods and Secrets are counted, so it holds no others.
        yield from _measure(namespace)


def _measure(namespace: Namespace) -> Iterator[Row]:
    release.restart_operator()
    gated = template(NO_OP, schedulingGates=[{"name": "tunefork.dev/benchmark"}])
    fields = {"parallelism": SLOTS, "reusePods": True, "scheduler": {"median": {}}, "template": gated}
    studies = [study(f"many-{number}", NO_OP, 1000, load.STEPS, **fields) for number in range(STUDIES)]
    began = time.monotonic()
    namespace.apply(*studies)
    _wait_for_pods(namespace)
    filling = time.monotonic() - began

    passwords = list(_redis_passwords(namespace).items())
    shares = [dict(passwords[first::GENERATORS]) for first in range(GENERATORS)]
    began, cpu = time.monotonic(), release.operator_cpu_seconds()
    with ProcessPoolExecutor(GENERATORS) as pool:
        tallies = list(pool.map(load.generate, repeat(release.redis_url()), shares, repeat(SLOTS)))
    cores = (release.operator_cpu_seconds() - cpu) / (time.monotonic() - began)
    peak = release.mebibytes(OPERATOR, "VmHWM")

    states = [namespace.read(each) for each in studies]
    expect("reports", sum(map(count_reports, states)), sum(tally.reports for tally in tallies))
    expect("trials", sum(len(state.trials) for state in states), sum(tally.trials for tally in tallies))
    running = sum(run.started_at is not None for state in states for run in state.live.values())
    decisions = [seconds for tally in tallies for seconds in tally.decisions]
    refills = [seconds for tally in tallies for seconds in tally.refills]

    figure = f"{running:,} running; Pods made in {duration(filling)}; a freed slot refilled in {spread(refills)}"
    yield Row(f"{STUDIES} studies of {SLOTS} trials: slots", figure, "", "All filled", running == STUDIES * SLOTS)
    measure = f"Their decisions, at {STUDIES * SLOTS // load.STEP_SECONDS} a second"
    yield Row(measure, spread(decisions), "", "p99 under 100 ms", percentile(decisions, 99) < 0.1)
    yield Row("Their operator", f"{peak:.0f} MiB at most, {cores:.2f} cores", "", "Under 1 GiB", peak < 1024)


def _wait_for_pods(namespace: Namespace) -> None:
    for _ in range(150):
        page = json.loads(kubectl("get", "--raw", f"/api/v1/namespaces/{namespace.name}/pods?limit=1"))
        if len(page["items"]) + page["metadata"].get("remainingItemCount", 0) == STUDIES * SLOTS:
            return
        time.sleep(1)
    raise TimeoutError(f"the operator did not make {STUDIES * SLOTS} Pods")


def _redis_passwords(namespace: Namespace) -> dict[str, str]:
    return {
        secret["metadata"]["labels"][UID_LABEL]: base64.b64decode(secret["data"]["password"]).decode()
        for secret in namespace.get_all("secrets")
        if "password" in secret["data"]
    }
