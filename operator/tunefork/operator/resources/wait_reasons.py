"""Every reason for a Pod or a study to wait. It is shown in the Study's `Waiting` condition and as an Event.

Where a new reason goes depends on how Kubernetes shows it:

- If the Pod exists and does not start, write a check of the Pod, and add it to POD_CHECKS.
- If it shows only in the Events of a claim, or of a Pod with no node, `controller/wait_causes.py` reads those.
- If the API server refuses to create the Pod, as for a quota or a missing RuntimeClass, add it to `from_refusal`.
  That covers status 403. A template that gets 400 or 422 fails the Study in `controller/admission.py` instead.

tests/operator/controller/pods/test_reconciler.py has a table for each kind. docs/reference/monitoring.md lists them.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tunefork.operator.resources.history import START_AGAIN_ANNOTATION
from tunefork.operator.resources.names import Json
from tunefork.operator.resources.pod_status import Termination, condition, container_states, timestamp
from tunefork.spec.study import short_digest
from tunefork_sidecar.group import LEADER_PORT

# From Kubernetes 1.34, the scheduler says this if no node would do even after evicting every other Pod.
_NOT_EVEN_IF_EMPTY = re.compile(r"preemption: 0/(\d+) nodes are available: \1 Preemption is not helpful")
_INSUFFICIENT = re.compile(r"Insufficient ([\w./-]*\w)")
# A storage driver that has not answered in this time is probably not installed.
PROVISIONING_SECONDS = 60


@dataclass(frozen=True)
class Waiting:
    """The reason and the message of a `Waiting` condition."""

    reason: str
    message: str


class MustWait(Exception):
    """A study cannot be opened yet."""

    def __init__(self, waiting: Waiting) -> None:
        super().__init__(waiting.message)
        self.waiting = waiting


def _scheduling_gated(pod: Json) -> Waiting | None:
    gates = ", ".join(each["name"] for each in pod["spec"].get("schedulingGates") or [])
    return Waiting("SchedulingGated", f"its Pod is gated by {gates}, and starts once admitted") if gates else None


def _unschedulable(pod: Json) -> Waiting | None:
    if not (found := condition(pod, "PodScheduled", "False")):
        return None
    message = found.get("message", "")
    if (lacking := _INSUFFICIENT.findall(message)) and _NOT_EVEN_IF_EMPTY.search(message):
        cause = f"a Pod asks for more {' or '.join(lacking)} than any node that it can use has, even when empty"
        advice = "Ask for less, or add such a node. The study continues if an autoscaler adds one"
        return Waiting("NoNodeFits", f"{cause}. {advice}. The scheduler says: {message.partition(' preemption:')[0]}")
    return Waiting("Unschedulable", f"its Pod cannot be scheduled: {message}")


def _container_cannot_start(pod: Json) -> Waiting | None:
    for name, state in (container_states(pod, init=True) | container_states(pod)).items():
        waiting = state.get("waiting") or {}
        if (reason := waiting.get("reason")) and reason not in ("ContainerCreating", "PodInitializing"):
            return Waiting(reason, f"container {name} cannot start: {reason}: {waiting.get('message', '')}")
    return None


# The first that gives a reason wins.
POD_CHECKS = [_scheduling_gated, _unschedulable, _container_cannot_start]


def from_pod(pod: Json) -> Waiting | None:
    return next(filter(None, (check(pod) for check in POD_CHECKS)), None)


def from_events(events: list[Json]) -> Waiting | None:
    """A Pod's latest Event, if it is a warning or a pull. A failed mount or a slow pull shows only there."""
    last = _latest(events)
    is_relevant = last.get("type") == "Warning" or last.get("reason") == "Pulling"
    return Waiting(last["reason"], last.get("message", "")) if is_relevant else None


def _latest(events: Iterable[Json]) -> Json:
    return max(events, key=lambda each: int(each["metadata"]["resourceVersion"]), default={})


def with_autoscaler(waiting: Waiting, events: list[Json]) -> Waiting:
    """Adds the last word of Cluster Autoscaler or Karpenter on a Pod that cannot be scheduled."""

    def is_from_autoscaler(event: Json) -> bool:
        is_karpenter = event.get("source", {}).get("component") == "karpenter"
        return is_karpenter or event["reason"] in ("TriggeredScaleUp", "NotTriggerScaleUp", "FailedScaleUp")

    if not (last := _latest(filter(is_from_autoscaler, events))):
        return waiting
    if last["reason"] in ("TriggeredScaleUp", "Nominated"):
        return Waiting("ScalingUp", f"an autoscaler is adding a node: {last.get('message', '')}")
    return Waiting(waiting.reason, f"{waiting.message} The autoscaler adds no node: {last.get('message', '')}")


def from_claim(claim: Json, events: list[Json], now: float) -> Waiting | None:
    """Why a claim that is not bound may never be. It is normal for one to wait until its first Pod has a node."""
    failed = _latest(each for each in events if each["reason"] in ("ProvisioningFailed", "FailedBinding"))
    asked = _latest(each for each in events if each["reason"] == "ExternalProvisioning")
    is_unanswered = asked and now - timestamp(asked["metadata"]["creationTimestamp"]) > PROVISIONING_SECONDS
    if not (failed or is_unanswered):
        return None
    cause = str((failed or asked).get("message", "")).rstrip(".")
    advice = "Check that its storage class exists, has a driver, and offers its size and access mode"
    return Waiting("ClaimUnbound", f"the claim {claim['metadata']['name']} has no volume: {cause}. {advice}")


def sidecar_unheard(pod: str, url: str) -> Waiting:
    advice = "check the namespace's NetworkPolicies and the log of the Pod's tunefork container"
    return Waiting("SidecarUnheard", f"Pod {pod} is running, but has not reached Redis at {url}; {advice}")


def ranks_unheard(job: str, url: str) -> Waiting:
    cause = f"they have not all reached rank 0 on port {LEADER_PORT}, or rank 0 has not reached Redis at {url}"
    advice = "check the namespace's NetworkPolicies and the logs of the Pods' tunefork containers"
    return Waiting("SidecarUnheard", f"the Pods of Job {job} are running, but {cause}; {advice}")


def or_fetching_code(unheard: Waiting) -> Waiting:
    return Waiting(unheard.reason, f"{unheard.message}. Or it is still fetching the study's code from the operator")


def code_missing(digest: str, namespace: str) -> Waiting:
    cause = f"its code ({short_digest(digest)}) has not been sent, so no Pod starts. kubectl applies only the Study"
    return Waiting("CodeMissing", f"{cause}. To send the folder of its manifest: tunefork run FILE -n {namespace}")


def lost_before_start(termination: Termination) -> Waiting:
    return Waiting(termination.reason, f"a Pod ended before its trial started, and is replaced: {termination.message}")


def from_refusal(message: str) -> Waiting:
    """The API server refused to create a Pod, with this message."""
    return Waiting("QuotaExceeded" if "quota" in message else "PodRefused", message)


def store_starting(cause: Waiting) -> Waiting:
    return Waiting(cause.reason, f"the checkpoint store has not started: {cause.message}")


def store_lost(why: str) -> Waiting:
    return Waiting("StoreLost", f"the checkpoint store's Pod is being replaced, and saves wait for it: {why}")


def namespace_cap(message: str) -> Waiting:
    return Waiting("NamespaceCap", message)


def storage_cap(what: str, setting: str, gigabytes: float | None, advice: str) -> Waiting:
    problem = f"this namespace has over {gigabytes:g} GB {what}, so no new trial starts"
    return namespace_cap(f"{problem}; {advice}, or ask an administrator to raise {setting}")


def history_not_attached(problem: str) -> Waiting:
    advice = f'To start from nothing, add the annotation {START_AGAIN_ANNOTATION}: "true"'
    return Waiting("HistoryNotAttached", f"this Study has run before, but {problem}. {advice}")


def archive_unavailable(error: Exception) -> Waiting:
    return Waiting("ArchiveUnavailable", f"the operator cannot use its archive; tell an administrator: {error}")


def api_error(status: int, message: str) -> Waiting:
    return Waiting("Refused" if status else "ApiUnavailable", message)


def warm_start(message: str) -> Waiting:
    return Waiting("WarmStart", message)


def redis_unavailable(error: Exception) -> Waiting:
    return Waiting("RedisUnavailable", f"Redis is down. Trials keep running, but their reports are delayed: {error}")


def internal_error(error: Exception) -> Waiting:
    return Waiting("InternalError", f"the operator raised {error!r}, and will try again; its log has the traceback")


JOB_SUSPENDED = Waiting("JobSuspended", "its Job is suspended, as by Kueue, and starts once it is admitted")
HALF_SCHEDULED = Waiting(
    "HalfScheduled",
    "only some of a trial's Pods found a node, so they were deleted to let other work run. They are created again soon",
)
RESTORING = Waiting("Restoring", "waiting for `tunefork restore` to send the study's log")
REDIS_FULL = Waiting(
    "RedisFull",
    "Redis is full. Trials keep running, but their reports are delayed and no new trial starts. "
    "Suspend a large Study, or ask an administrator to raise redis.maxMemory",
)
REDIS_NEARLY_FULL = Waiting(
    "RedisNearlyFull",
    "Redis is nearly full, so new trials wait until other studies have moved to the archive. "
    "An administrator can raise redis.maxMemory",
)
ARCHIVE_NEARLY_FULL = Waiting(
    "ArchiveNearlyFull",
    "the archive is nearly full, so no new trial starts. An administrator must raise archive.storage.size",
)
