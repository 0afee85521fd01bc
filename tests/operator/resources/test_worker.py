"""Statuses that the test cluster cannot produce: it enforces no limits, and its one node never goes."""

import pytest

from tunefork.operator.resources.pod_status import timestamp
from tunefork.operator.resources.worker import WorkerStatus

THEN = "2027-01-01T00:00:00Z"
RUNNING = {"running": {"startedAt": THEN}}


def pod(state=RUNNING, conditions=(), metadata=None, **status):
    return {
        "metadata": metadata or {},
        "spec": {"nodeName": "gpu-7"},
        "status": {
            "phase": "Running",
            "containerStatuses": [{"name": "train", "state": state}],
            "conditions": [
                {"type": kind, "status": value, "lastTransitionTime": THEN, "reason": "Why"}
                for kind, value in conditions
            ],
            **status,
        },
    }


def ended(code, reason):
    return {"terminated": {"exitCode": code, "reason": reason}}


SILENT = pod(conditions=[("Ready", "False"), ("ContainersReady", "True")])
DELETED = pod(metadata={"deletionTimestamp": THEN})


@pytest.mark.parametrize(
    ("observed", "seconds_later", "kind", "words"),
    [
        (pod(ended(137, "OOMKilled")), 0, "killed", "out of memory"),
        (pod(ended(137, "Error")), 0, "killed", "exit code 137: Error"),
        (pod(ended(137, "Error"), [("DisruptionTarget", "True")]), 0, "lost", "Why"),
        (pod(ended(137, "Error"), [("TerminationTarget", "True")]), 0, "lost", "Why"),
        (pod(ended(137, "ContainerStatusUnknown")), 0, "lost", "stopped before it reported a result"),
        (
            pod(ended(137, "Error"), phase="Failed", reason="Evicted", message="The node was low on memory"),
            0,
            "lost",
            "low",
        ),
        (
            pod(phase="Failed", reason="Evicted", message="Pod ephemeral local storage usage exceeds the total"),
            0,
            "killed",
            "storage",
        ),
        (
            pod({}, phase="Failed", reason="UnexpectedAdmissionError", message="no healthy devices"),
            0,
            "lost",
            "devices",
        ),
        (SILENT, 301, "lost", "gpu-7 stopped answering"),
        (DELETED, 11, "lost", "deleted"),
    ],
)
def test_an_ended_pod_is_the_trials_fault_or_nobodys(observed, seconds_later, kind, words):
    termination = WorkerStatus([observed], "train", timestamp(THEN) + seconds_later).termination
    assert termination.kind == kind
    assert words in termination.message


@pytest.mark.parametrize(("observed", "seconds_later"), [(pod(), 1800), (SILENT, 200), (DELETED, -5)])
def test_a_quiet_pod_or_one_that_may_still_save_is_left_alone(observed, seconds_later):
    status = WorkerStatus([observed], "train", timestamp(THEN) + seconds_later)
    assert (status.termination, status.waiting, status.holds_resources) == (None, None, True)


def test_a_group_of_pods_runs_only_when_all_do_and_ends_when_any_does():
    def group(*states):
        return WorkerStatus([pod(each) for each in states], "train", timestamp(THEN) + 5)

    stuck = group(RUNNING, {"waiting": {"reason": "ErrImagePull"}})
    assert (stuck.running_for, stuck.waiting.reason, stuck.termination) == (None, "ErrImagePull", None)
    assert group(RUNNING, RUNNING).running_for == 5
    assert group(RUNNING, ended(137, "OOMKilled")).termination.reason == "OOMKilled"
