"""A worker is the group of Pods that executes runs, one at a time. Today the group is always one Pod.

The controller knows a worker only by its number, the objects that create it, and the `WorkerStatus` of its Pods.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from tunefork.operator.resources import manifests, pod_status, wait_reasons
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.spec.study import StudySpec
from tunefork_sidecar.wire import Assignment

# The grace period of the user's other containers once the trainer has exited, unless the template sets one.
SHORT_GRACE_SECONDS = 2


def objects(plan: manifests.PodPlan, first_run: Assignment) -> list[Json]:
    """What to create, in order. A worker has the number of its first run."""
    return [manifests.trial_pod(plan, first_run)]


def path(ref: StudyRef, number: int) -> str:
    """The object whose deletion removes the whole worker."""
    return f"{ref.collection('pods')}/{ref.pod(number)}"


def delete_options(pods: Iterable[Json], spec: StudySpec) -> dict[str, str]:
    assert spec.template is not None
    has_other_containers = any(len(pod["spec"]["containers"]) + len(pod["spec"]["initContainers"]) > 2 for pod in pods)
    is_short = has_other_containers and "terminationGracePeriodSeconds" not in spec.template["spec"]
    return {"gracePeriodSeconds": str(SHORT_GRACE_SECONDS)} if is_short else {}


@dataclass(frozen=True)
class WorkerStatus:
    """What a worker's Pods show at one moment. When any of them ends or waits, so does the worker."""

    pods: list[Json]
    # The name of the trainer's container.
    trainer: str
    now: float

    @property
    def termination(self) -> pod_status.Termination | None:
        ends = (pod_status.termination(pod, self.trainer, self.now) for pod in self.pods)
        return next(filter(None, ends), None) if self.pods else pod_status.DELETED

    @property
    def waiting(self) -> wait_reasons.Waiting | None:
        return next(filter(None, map(wait_reasons.from_pod, self.pods)), None)

    @property
    def age(self) -> float:
        return self.now - min(pod_status.timestamp(pod["metadata"]["creationTimestamp"]) for pod in self.pods)

    @property
    def running_for(self) -> float | None:
        """Seconds since the last of its trainers started, or None unless all are running."""
        starts = [start for pod in self.pods if (start := pod_status.running_since(pod, self.trainer))]
        return self.now - max(starts) if starts and len(starts) == len(self.pods) else None

    @property
    def is_being_deleted(self) -> bool:
        return any(pod["metadata"].get("deletionTimestamp") for pod in self.pods)

    @property
    def is_gone(self) -> bool:
        return all(pod_status.is_overdue(pod, self.now) for pod in self.pods)

    @property
    def holds_resources(self) -> bool:
        return any(pod_status.holds_resources(pod, self.now) for pod in self.pods)
