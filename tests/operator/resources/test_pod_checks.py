"""Statuses that the test cluster cannot produce: it enforces no limits, and its one node never goes."""

import pytest

from tunefork.operator.resources.pod_checks import examine, holds_resources, timestamp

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
        (pod(ended(137, "ContainerStatusUnknown")), 0, "lost", "went without a result"),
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
    finding = examine(observed, "train", timestamp(THEN) + seconds_later)
    assert finding.kind == kind
    assert words in finding.message


@pytest.mark.parametrize(("observed", "seconds_later"), [(pod(), 1800), (SILENT, 200), (DELETED, -5)])
def test_a_quiet_pod_or_one_that_may_still_save_is_left_alone(observed, seconds_later):
    assert examine(observed, "train", timestamp(THEN) + seconds_later) is None
    assert holds_resources(observed, timestamp(THEN) + seconds_later)
