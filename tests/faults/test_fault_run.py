"""Four teams' studies under seeded faults."""

import os
import random
import threading
import time
from collections import Counter
from contextlib import suppress

import pytest

from tests.faults import faults, tenants
from tests.harness import release
from tests.harness.cluster import eventually

pytestmark = pytest.mark.disruptive

# The run goes on until it has caused this many faults, and each large one at least once.
FAULTS = int(os.environ.get("TUNEFORK_TEST_FAULTS", "0"))
SEED = int(os.environ.get("TUNEFORK_TEST_SEED", "0"))


def cause_small_faults(breaker, rng, caused, is_over):
    while not is_over.wait(rng.uniform(0, 2 if FAULTS else 8)):
        kind = rng.choice(faults.SMALL)
        # A large fault may have taken the API server or a node away.
        with suppress(Exception):
            caused[kind] += bool(getattr(breaker, kind)())


def large_faults(rng, caused):
    kinds = faults.LARGE + faults.SLOW * bool(FAULTS)
    yield from rng.sample(kinds, len(kinds))
    while True:
        for kind in rng.sample(kinds, len(kinds)):
            if caused.total() >= FAULTS:
                return
            yield kind


@pytest.mark.skipif("TUNEFORK_TEST_KIND" in os.environ, reason="only the harness cluster can be broken from outside")
@pytest.mark.timeout(700 + 10 * FAULTS)
def test_every_study_ends_with_its_budget_and_its_reports_and_leaves_nothing_behind(
    cluster, cluster_object_store, request
):
    rng, began, bucket = random.Random(SEED), time.monotonic(), cluster_object_store.new_bucket()
    teams = [tenants.Tenant(cluster, *team, cluster_object_store, bucket) for team in tenants.TEAMS]
    breaker = faults.Faults(cluster, teams, cluster_object_store, rng)
    caused, is_over = Counter(dict.fromkeys((*faults.SMALL, *faults.LARGE, *faults.SLOW), 0)), threading.Event()
    small = threading.Thread(target=cause_small_faults, args=(breaker, random.Random(SEED), caused, is_over))
    for tidy in (*(each.team.disband for each in teams), breaker.run_one_operator, is_over.set):
        request.addfinalizer(tidy)

    if FAULTS:
        breaker.make_archive_fillable()
    small.start()
    previous = None
    for kind in large_faults(rng, caused):
        for each in teams:
            each.keep_busy()
        time.sleep(rng.uniform(0.5, 2))
        print(f"{time.monotonic() - began:5.0f} s  {caused.total():4} so far  {kind}", flush=True)
        getattr(breaker, kind)()
        caused[kind] += 1
        if previous == "run_two_operators":
            breaker.run_one_operator()
        previous = kind
    is_over.set()
    small.join()
    breaker.run_one_operator()
    release.wait_until_ready(cluster)

    tally = sum((each.check() for each in teams), Counter())
    print(f"{caused.total()} faults in {time.monotonic() - began:.0f} s: {dict(caused)}")
    print(f"{len(breaker.taken)} Pods taken: {dict(tally)}")
    suspended = 2 * (caused["kill_operator_while_archiving"] + caused["fill_archive"])
    assert tally["interruptions"] <= len(breaker.taken) + suspended, "a fault elsewhere cost a trial its run"

    uids = [each.team.uid(name) for each in teams for name in each.studies]

    def left_in_redis():
        names = release.redis(cluster, "keys", "*").split() + release.redis(cluster, "acl", "users").split()
        return {name for name in names if any(uid in name for uid in uids)}

    for each in teams:
        eventually(lambda each=each: not each.team.kubectl("get", "pods,services", "-o", "name"), "no Pod", 90)
    # A draft that a killed operator left goes by itself, within two minutes.
    eventually(lambda: not left_in_redis(), "the logs to move to the archive", 150)
    eventually(
        lambda: not set(uids) & set(release.redis(cluster, "hkeys", "tunefork:homes").split()), "their names too"
    )
