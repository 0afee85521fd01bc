"""Creates a study's trial Pods, as fast as its namespace's caps and the API server allow."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from tunefork.operator.api import ApiError
from tunefork.operator.resources import manifests, names, pod_checks
from tunefork.operator.resources.manifests import PodPlan
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.pod_checks import Finding
from tunefork.operator.services import Services
from tunefork.spec.template import count_gpus
from tunefork_sidecar.wire import Assignment

AT_ONCE = 16
BACK_OFF_SECONDS = 2

# Is given the worker and its Pod, or None for a Pod that was there already.
OnMade = Callable[[int, Json | None], None]


class PodMaker:
    def __init__(self, services: Services) -> None:
        # Why not every Pod that was wanted has been made.
        self.obstacle: Finding | None = None
        self._services = services
        self._retry_at: float | None = None

    def back_off(self, obstacle: Finding) -> None:
        """After a pause, one Pod is tried."""
        self.obstacle, self._retry_at = obstacle, time.monotonic() + BACK_OFF_SECONDS

    async def make(self, plan: PodPlan, wanted: list[Assignment], on_made: OnMade) -> None:
        # With Redis full, a new trial would hold its GPU unheard.
        if self._services.redis_is_full or time.monotonic() < (self._retry_at or 0):
            return
        ref, batch = plan.ref, wanted[: 1 if self._retry_at else AT_ONCE]
        self.obstacle = self._retry_at = None
        if not (batch and plan.spec.template and self._services.settings.teams.of(ref.namespace).has_caps):
            await asyncio.gather(*(self._create(plan, each, on_made) for each in batch))
            return
        caps = self._services.caps(ref.namespace)
        async with caps.lock:
            in_use = await caps.in_use(ref.uid, partial(self._count_namespace, ref))
            allowed, self.obstacle = caps.grant(ref.uid, len(batch), count_gpus(plan.spec.template), in_use)
            await asyncio.gather(*(self._create(plan, each, on_made) for each in batch[:allowed]))

    async def _count_namespace(self, ref: StudyRef) -> list[tuple[str, float]]:
        """Asked of the API server, so that the count is right after a restart too."""
        selector = f"{names.OUR_PODS},{names.WORKER_LABEL}"
        pods = await self._services.api.list(ref.collection("pods"), labelSelector=selector)
        holding = (pod for pod in pods if pod_checks.holds_resources(pod, time.time()))
        return [(pod["metadata"]["labels"].get(names.UID_LABEL, ""), count_gpus(pod)) for pod in holding]

    async def _create(self, plan: PodPlan, job: Assignment, on_made: OnMade) -> None:
        try:
            pod = await self._services.api.create(plan.ref.collection("pods"), manifests.trial_pod(plan, job))
        except ApiError as error:
            reason = "QuotaExceeded" if "quota" in str(error) else "PodRefused"
            self.back_off(Finding("waiting", reason, str(error).replace(f'pods "{plan.ref.pod(job.run)}"', "a Pod")))
        else:
            on_made(job.run, pod)
