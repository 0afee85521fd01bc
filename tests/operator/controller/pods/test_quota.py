"""A namespace's caps, shared among its studies."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from tests.operator.fakes import ManualClock
from tunefork.operator.controller.pods.quota import NamespaceQuota
from tunefork.operator.resources.teams import Team


def quota_of(**fields):
    return NamespaceQuota(Team.model_validate(fields), ManualClock())


def test_a_freed_place_goes_to_the_study_that_holds_fewest():
    quota = quota_of(maxParallelTrials=4)
    assert quota.grant("first", 8, 0, [])[0] == 4
    granted, why = quota.grant("second", 2, 0, [("first", 0)] * 4)
    assert granted == 0
    assert why.message == "this namespace may run 4 trials at once (maxParallelTrials); waiting for one to become free"
    assert quota.should_yield("first")
    assert quota.grant("first", 5, 0, [("first", 0)] * 3)[0] == 0
    assert quota.grant("second", 2, 0, [("first", 0)] * 3)[0] == 1


def test_small_trials_do_not_starve_a_large_one_and_those_with_no_gpu_pass():
    quota, in_use = quota_of(maxGpus=4), [("small", 1)] * 2
    assert "may use 4 GPUs" in quota.grant("large", 1, 4, in_use)[1].message
    assert quota.grant("small", 2, 1, in_use)[0] == 0
    assert quota.grant("cpu", 3, 0, in_use) == (3, None)
    assert quota.grant("large", 1, 4, []) == (1, None)


def test_a_trial_that_could_never_fit_says_so_and_blocks_nobody():
    quota = quota_of(maxGpus=2, maxStudies=1)
    assert "asks for 8 GPUs" in quota.grant("huge", 1, 8, [])[1].message
    assert quota.grant("small", 2, 1, []) == (2, None)


def test_studies_take_turns_in_order_and_keep_their_place_between_trials():
    quota = quota_of(maxStudies=1)
    assert quota.grant("first", 1, 0, [])[0] == 1
    for late in ("second", "third"):
        assert "may run 1 studies at once (maxStudies)" in quota.grant(late, 1, 0, [])[1].message
    quota.release("first")
    assert quota.grant("third", 1, 0, [])[0] == 0
    assert quota.grant("second", 1, 0, [])[0] == 1


def test_after_a_restart_a_study_that_has_pods_keeps_its_turn():
    assert quota_of(maxStudies=1).grant("waiting", 1, 0, [("running", 0)])[0] == 0


@given(st.integers(1, 6), st.integers(2, 8), st.integers(1, 3), st.randoms(use_true_random=False))
def test_no_cap_is_ever_passed_and_every_study_gets_all_its_trials(trials, gpus, studies, rng):
    quota = quota_of(maxParallelTrials=trials, maxGpus=gpus, maxStudies=studies)
    sizes = {uid: rng.randint(0, 2) for uid in "abcd"}
    left, pods = Counter(dict.fromkeys(sizes, 5)), []
    for _ in range(60):
        for uid in rng.sample(sorted(sizes), len(sizes)):
            if left[uid]:
                granted = quota.grant(uid, left[uid], sizes[uid], pods)[0]
                left[uid], pods = left[uid] - granted, pods + [(uid, sizes[uid])] * granted
            elif (uid, sizes[uid]) not in pods:
                quota.release(uid)
        assert len(pods) <= trials and sum(size for _, size in pods) <= gpus and len(set(pods)) <= studies
        if pods:
            pods.pop(rng.randrange(len(pods)))
    assert left.total() == 0
