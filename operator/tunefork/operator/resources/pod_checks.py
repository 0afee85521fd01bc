"""Why a Pod is stuck, or why it ended. Each check looks at a Pod's status and gives a finding or nothing."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from tunefork.operator.resources.names import SIDECAR, Json

# A Pod that is still there this long after its grace period is on a node that no longer answers.
OVERDUE_SECONDS = 10
# As long as Kubernetes waits by default, for Pods that tolerate an unreachable node for ever.
SILENT_NODE_SECONDS = 300
_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")
_OVER_REQUEST = re.compile(rf"The node was low on resource: .* Container (?!{SIDECAR} )\S+ was using ")


@dataclass(frozen=True)
class Finding:
    """`lost` is nobody's fault, `killed` is the trial's, and `waiting` may yet come right."""

    kind: Literal["lost", "killed", "waiting"]
    reason: str
    message: str


def timestamp(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def is_overdue(pod: Json, now: float) -> bool:
    deadline = pod["metadata"].get("deletionTimestamp")
    return deadline is not None and now > timestamp(deadline) + OVERDUE_SECONDS


def holds_resources(pod: Json, now: float) -> bool:
    return pod.get("status", {}).get("phase") not in ("Succeeded", "Failed") and not is_overdue(pod, now)


def _condition(pod: Json, kind: str, status: str) -> Json | None:
    conditions = pod.get("status", {}).get("conditions") or []
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, status)), None)


def _containers(pod: Json, *kinds: str) -> list[Json]:
    kinds = kinds or ("initContainerStatuses", "containerStatuses")
    return [each for kind in kinds for each in pod.get("status", {}).get(kind) or []]


def disruption(pod: Json) -> str | None:
    if found := _condition(pod, "DisruptionTarget", "True") or _condition(pod, "TerminationTarget", "True"):
        return str(found.get("message") or found.get("reason"))
    return "its Pod was deleted" if pod["metadata"].get("deletionTimestamp") else None


def over_own_limit(pod: Json) -> Finding | None:
    """The kubelet stops such a Pod as if to evict it, but a second try would go the same way."""
    status = pod.get("status", {})
    reason, message = status.get("reason"), status.get("message", "")
    is_over_storage = reason == "Evicted" and any(words in message for words in ("exceeds the", "exceeded its local"))
    return Finding("killed", reason, message) if is_over_storage or reason == "DeadlineExceeded" else None


def exhausted_node(pod: Json) -> str | None:
    """The kubelet's message, if its node ran short while one of this Pod's containers was over its request."""
    status = pod.get("status", {})
    evicted = _condition(pod, "DisruptionTarget", "True") or {}
    messages = (str(each.get("message") or "") for each in (status, evicted))
    return next((each.strip() for each in messages if _OVER_REQUEST.search(each)), None)


def _trainer_ended(pod: Json, trainer: str, now: float) -> Finding | None:
    states = [each["state"] for each in _containers(pod, "containerStatuses") if each["name"] == trainer]
    ended = states[0].get("terminated") if states else None
    if ended is None:
        return None
    reason, code = ended.get("reason", ""), ended.get("exitCode")
    if reason == "OOMKilled":
        return Finding("killed", reason, "it ran out of memory (OOMKilled); raise its memory limit")
    if cause := disruption(pod) or pod["status"].get("message"):
        return Finding("lost", "Disrupted", cause)
    if code == 0 or reason in ("ContainerStatusUnknown", "Unknown"):
        return Finding("lost", reason, "its container went without a result")
    return Finding("killed", reason, f"its container ended with exit code {code}: {ended.get('message') or reason}")


def _pod_failed(pod: Json, trainer: str, now: float) -> Finding | None:
    status = pod.get("status", {})
    if status.get("phase") != "Failed":
        return None
    for each in _containers(pod, "initContainerStatuses"):
        code = each["state"].get("terminated", {}).get("exitCode")
        if code and each["name"] != SIDECAR and not (status.get("reason") or disruption(pod)):
            return Finding("killed", "InitFailed", f"its init container {each['name']} ended with exit code {code}")
    return Finding("lost", status.get("reason", "PodFailed"), status.get("message") or disruption(pod) or "")


def _node_gone(pod: Json, trainer: str, now: float) -> Finding | None:
    if is_overdue(pod, now):
        return Finding("lost", "Disrupted", disruption(pod) or "")
    # Only the node controller makes a Pod unready while its kubelet's last word was that all is well.
    unready = _condition(pod, "Ready", "False")
    is_stale = unready and _condition(pod, "ContainersReady", "True") and not pod["spec"].get("readinessGates")
    if is_stale and unready and now - timestamp(unready["lastTransitionTime"]) > SILENT_NODE_SECONDS:
        return Finding("lost", "NodeLost", f"node {pod['spec'].get('nodeName')} stopped answering")
    return None


def _unscheduled(pod: Json, trainer: str, now: float) -> Finding | None:
    if gates := pod["spec"].get("schedulingGates"):
        return Finding("waiting", "SchedulingGated", f"its Pod is gated by {', '.join(each['name'] for each in gates)}")
    if found := _condition(pod, "PodScheduled", "False"):
        return Finding("waiting", "Unschedulable", f"its Pod cannot be scheduled: {found.get('message', '')}")
    return None


def _container_stuck(pod: Json, trainer: str, now: float) -> Finding | None:
    for each in _containers(pod):
        waiting = each["state"].get("waiting") or {}
        if (reason := waiting.get("reason")) and reason not in _ORDINARY_WAITS:
            return Finding("waiting", reason, f"container {each['name']}: {reason}: {waiting.get('message', '')}")
    return None


_CHECKS: list[Callable[[Json, str, float], Finding | None]] = [
    lambda pod, trainer, now: over_own_limit(pod),
    _trainer_ended,
    _pod_failed,
    _node_gone,
    _unscheduled,
    _container_stuck,
]


def examine(pod: Json, trainer: str, now: float) -> Finding | None:
    return next(filter(None, (check(pod, trainer, now) for check in _CHECKS)), None)


def running_since(pod: Json, trainer: str) -> float | None:
    for each in _containers(pod, "containerStatuses"):
        if each["name"] == trainer and (running := each["state"].get("running")):
            return timestamp(running["startedAt"])
    return None


def explain_wait(events: list[Json]) -> Finding | None:
    """What a Pod's latest event says, if that is a warning or a pull still under way."""
    last = max(events, key=lambda each: int(each["metadata"]["resourceVersion"]), default=None)
    if last is None or not (last.get("type") == "Warning" or last.get("reason") == "Pulling"):
        return None
    return Finding("waiting", last["reason"], last.get("message", ""))
