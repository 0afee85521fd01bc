"""Creates and deletes a study's workers to match its live runs, and reports the runs whose Pods have ended.

It runs in its own task, so that a slow API server delays no report.
"""

import asyncio
import math
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tunefork.engine.inputs import Evicted, Killed, Lost, RunGone
from tunefork.engine.replies import Replies
from tunefork.engine.state import StudyState
from tunefork.operator.api import ApiError
from tunefork.operator.controller.checkpoint_store import CheckpointStore
from tunefork.operator.controller.context import ControllerContext
from tunefork.operator.controller.pods.code_gate import CodeGate
from tunefork.operator.controller.pods.creator import WorkerCreator
from tunefork.operator.controller.pods.objects import delete_object, list_objects
from tunefork.operator.controller.study_resources import Claim, ensure_resources
from tunefork.operator.controller.wait_causes import WaitCauses
from tunefork.operator.resources import pod_status, wait_reasons, worker
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.wait_reasons import Waiting
from tunefork.spec.study import StudySpec
from tunefork_sidecar import wire

# The watch can miss a deletion, so Pods are also listed this often.
RELIST_SECONDS = 60
RESOURCES_SECONDS = 15
RETRY_SECONDS, EVENTS_SECONDS, STEADY_SECONDS = 2, 3, 10
# A trainer that has run this long with no message cannot reach Redis.
UNHEARD_SECONDS = 8
# A reused Pod that is no longer needed gets this long to exit by itself.
EXIT_SECONDS = 35


@dataclass(frozen=True)
class DesiredPods:
    """The workers that should exist, as of the log's last entry."""

    spec: StudySpec
    # Each live worker's run, and the assignment of each run that has not started.
    runs: dict[int, int]
    assignments: dict[int, wire.Assignment]
    # A worker with this number or a higher one was created by another operator, and is left alone.
    next_worker: int

    @classmethod
    def of(cls, state: StudyState, replies: Replies) -> DesiredPods:
        runs = {run.worker: run.number for run in state.live.values()}
        return cls(state.spec, runs, replies.assignments(), len(state.runs))

    @property
    def starting(self) -> set[int]:
        """The workers whose first run has not started."""
        return self.assignments.keys() & self.runs.keys()


class PodReconciler:
    """Reconciles the workers of one study. It calls `on_change` when it has something new to report."""

    def __init__(
        self, context: ControllerContext, ref: StudyRef, desired: DesiredPods, on_change: Callable[[], None]
    ) -> None:
        self.waiting: Waiting | None = None
        # Whether the study's Secrets and claim exist.
        self.has_resources = False
        # It is replaced by another object whenever there is news of the claim.
        self.claim = Claim()
        self._ensured_at = -math.inf
        self.store = CheckpointStore(context, ref)
        self._context, self._api, self._clock = context, context.api, context.clock
        self._ref = ref
        self._desired = desired
        self._on_change = on_change
        self._wake = asyncio.Event()
        self._creator = WorkerCreator(context, ref, self._on_created)
        self._code = CodeGate(context, ref)
        self._causes = WaitCauses(context, ref)
        self._ended_runs: dict[int, RunGone] = {}
        self._relist_at: float | None = None
        # The rest is by worker. `_pods` has its Pods and its Job by name, and has the worker only while it has any.
        self._pods: dict[int, dict[str, Json]] = {}
        self._last_runs: dict[int, int] = {}
        self._overuse_reported: set[int] = set()
        self._unneeded_since: dict[int, float] = {}
        self._from_events: dict[int, tuple[float, Waiting | None]] = {}
        # A Pod's name is never used twice, so a worker that an earlier operator may have created counts as created.
        self._created = set(desired.runs)

    @property
    def has_pods(self) -> bool:
        return self._relist_at is None or not all(self._status(number).is_gone for number in self._pods)

    def set_desired(self, desired: DesiredPods) -> None:
        old, self._desired = self._desired, desired
        self._last_runs |= desired.runs
        wait_may_be_over = self.waiting and old.starting != desired.starting
        if old.runs.keys() != desired.runs.keys() or old.spec is not desired.spec or wait_may_be_over:
            self._wake.set()

    def on_pod(self, pod: Json, *, deleted: bool) -> None:
        """The watch also passes a worker's Job here."""
        if (number := self._ref.worker_of(pod)) is None:
            self.store.on_pod(pod)
            self._wake.set()
            return
        # This is checked here because it can show after the run was logged as interrupted, and the Pod may not last.
        limit, request = pod_status.exceeded_limit(pod), pod_status.exceeded_request(pod)
        if self._desired.spec.nodes > 1 and not limit:  # The trial's other Pods may be seen to end first.
            limit = pod_status.out_of_memory(pod, self._trainer)
        if (limit or request) and number not in self._overuse_reported and number in self._last_runs:
            self._overuse_reported.add(number)
            run = self._last_runs[number]
            message = worker.with_rank(limit, pod).message if limit else str(request)
            self._ended_runs[run] = Killed(run, message, True) if limit else Evicted(run, message)
            self._on_change()
        pods = self._pods.setdefault(number, {})
        pods[pod["metadata"]["name"]] = pod
        if deleted:
            del pods[pod["metadata"]["name"]]
        if not pods:
            self._forget(number)
        self._wake.set()

    def take_ended_runs(self) -> list[RunGone]:
        ended, self._ended_runs = self._ended_runs, {}
        return list(ended.values())

    async def run(self) -> None:
        try:
            await self._reconcile_forever()
        finally:
            self._context.gangs.leave(self._ref.uid)

    async def _reconcile_forever(self) -> None:
        while True:
            before = self.waiting, self.has_pods, self.has_resources
            try:
                await self._reconcile()
            except ApiError as error:
                self.waiting = wait_reasons.api_error(error.status, str(error))
                await self._clock.sleep(RETRY_SECONDS)
            if before != (self.waiting, self.has_pods, self.has_resources):
                self._on_change()
            # Once every worker is running, the watch reports every change except a node that stops answering.
            is_steady = self._pods and self._pods.keys() == self._desired.runs.keys() and not self._desired.starting
            is_steady = is_steady and self.store.is_ready
            await self._clock.sleep(STEADY_SECONDS if is_steady else 1, self._wake)

    async def _reconcile(self) -> None:
        if self._clock.monotonic() >= (self._relist_at or 0):
            listed, self._pods = await self._list(), {}
            for pod in listed:
                self.on_pod(pod, deleted=False)
            # With jitter, because a restart opens every study at once.
            self._relist_at = self._clock.monotonic() + RELIST_SECONDS * random.uniform(0.5, 1.5)
        desired = self._desired
        await asyncio.gather(*map(self._delete, self._pods.keys() - desired.runs.keys()))
        waits = [await self._check(number, run) for number, run in desired.runs.items() if number in self._created]
        await self._ensure_resources()
        if desired.runs:
            plan = self._context.plan(self._ref, desired.spec, one_node=self.claim.one_node)
            waits.insert(0, await self.store.reconcile(plan))
        waits.append(await self._create_missing())
        pods = [pod for number in self._pods for pod in self._status(number).pods]
        self.waiting = await self._causes.refine(next(filter(None, waits), None), desired.spec, pods)
        self._created &= self._desired.runs.keys() | self._pods.keys()

    async def _ensure_resources(self) -> None:
        """Is repeated, because a Secret or the claim may be deleted. That may also be why the study waits."""
        if self._clock.monotonic() - self._ensured_at < (RESOURCES_SECONDS if self.waiting else RELIST_SECONDS):
            return
        claim = await ensure_resources(self._context, self._ref, self._desired.spec)
        if claim.news == "created":
            self.store = CheckpointStore(self._context, self._ref)
        if claim.news == "created" or claim != self.claim:
            self.claim = claim
            self._on_change()
        self.has_resources, self._ensured_at = True, self._clock.monotonic()

    async def _create_missing(self) -> Waiting | None:
        desired = self._desired
        # If a run has started, an earlier create worked, even though its response was lost.
        self._created |= desired.runs.keys() - desired.assignments.keys()
        missing = [desired.assignments[number] for number in sorted(desired.runs.keys() - self._created)]
        if not (missing and self.store.is_ready):
            return None
        if not await self._code.is_open_for({each.code for each in missing if each.code}):
            return self._code.waiting
        # A Pod that is still terminating has not released its GPU.
        room = desired.spec.parallelism - sum(self._status(number).holds_resources for number in self._pods)
        if desired.spec.nodes > 1:
            # Trials that wait for nodes together would each get some, and none would get all.
            is_next = all(self._status(number).is_scheduled for number in desired.starting & self._created)
            room = min(room, int(is_next))
        plan = self._context.plan(self._ref, desired.spec, one_node=self.claim.one_node)
        await self._creator.create(plan, missing[: max(room, 0)])
        return self._creator.waiting

    def _on_created(self, number: int, objects: list[Json | None]) -> None:
        self._created.add(number)
        self._remember(each for each in objects if each and each["kind"] in ("Pod", "Job"))
        self._wake.set()

    async def _check(self, number: int, run: int) -> Waiting | None:
        """Reports the run if its worker has ended, or returns why the worker waits."""
        has_started = run not in self._desired.assignments
        is_new_worker = run == number and not has_started
        if number not in self._pods or not (is_new_worker or self._status(number).has_all_pods):
            self._remember(await self._list(number))
        status = self._status(number)
        ended = pod_status.DELETED if status.is_being_deleted and not has_started else status.termination
        if not (ended or is_new_worker or status.has_all_pods):
            ended = pod_status.DELETED
        if ended:
            if ended.kind == "lost" and is_new_worker and ended is not pod_status.DELETED:
                # A node that rejects every Pod must not be sent one after another at full speed.
                self._creator.back_off(wait_reasons.lost_before_start(ended))
            self._end((Killed if ended.kind == "killed" else Lost)(run, ended.message))
            return None
        if status.job and is_new_worker:
            self._check_placement(run, status)
        if (waiting := status.waiting) or not is_new_worker:
            return waiting
        if status.running_for is None:
            return await self._check_events(number, status) if status.age > EVENTS_SECONDS else None
        describe = wait_reasons.ranks_unheard if status.job else wait_reasons.sidecar_unheard
        unheard = describe(self._ref.pod(number), self._context.settings.redis.url)
        unheard = wait_reasons.or_fetching_code(unheard) if self._desired.spec.code else unheard
        return unheard if status.running_for > UNHEARD_SECONDS else None

    def _check_placement(self, run: int, status: worker.WorkerStatus) -> None:
        """Only the study's newest worker can be waiting for nodes."""
        gangs, uid = self._context.gangs, self._ref.uid
        if status.is_scheduled and run == max(self._created):
            gangs.leave(uid)
        elif status.is_half_scheduled and (seconds := gangs.on_half_scheduled(uid)):
            self._creator.back_off(wait_reasons.HALF_SCHEDULED, seconds)
            self._end(Lost(run, "only some of its Pods found a node"))

    def _end(self, gone: RunGone) -> None:
        self._ended_runs.setdefault(gone.run, gone)
        self._on_change()

    async def _check_events(self, number: int, status: worker.WorkerStatus) -> Waiting | None:
        """To spare the API server, only the oldest waiting worker's Events are read."""
        read_at, waiting = self._from_events.get(number, (0.0, None))
        is_oldest = number == min(self._desired.assignments, default=number)
        if is_oldest and self._clock.monotonic() - read_at > EVENTS_SECONDS:
            events = []
            # A Job's Events say why it cannot create its Pods.
            waiting_pods = [pod for pod in status.pods if not pod_status.running_since(pod, status.trainer)]
            for each in waiting_pods[:1] if status.has_all_pods else filter(worker.is_job, status.objects):
                selector = f"involvedObject.uid={each['metadata']['uid']},reason!=FailedScheduling"
                events += await self._api.list(self._ref.collection("events"), fieldSelector=selector)
            waiting = wait_reasons.from_events(events)
            self._from_events[number] = self._clock.monotonic(), waiting
        return waiting

    async def _delete(self, number: int) -> None:
        status, spec, now = self._status(number), self._desired.spec, self._clock.monotonic()
        if number >= self._desired.next_worker:
            return
        # Code after a `trials()` loop may still be running. The launcher exits when it has finished.
        since = self._unneeded_since.setdefault(number, now)
        if spec.reuses_workers and status.running_for is not None and now - since < EXIT_SECONDS:
            return
        options = worker.delete_options(status.pods, spec)
        # The Job goes first, so that it creates no more Pods.
        for each in sorted(status.objects, key=worker.is_job, reverse=True):
            if each["metadata"].get("deletionTimestamp"):
                continue
            deleted = await delete_object(self._api, self._ref, each, **options)
            if deleted is None:
                self.on_pod(each, deleted=True)
            elif self._pods.get(number, {}).get(name := each["metadata"]["name"]) == each:  # Or the watch's is newer.
                self._pods[number][name] = deleted

    async def _list(self, number: int | None = None) -> list[Json]:
        has_jobs = self._desired.spec.nodes > 1
        return await list_objects(self._api, self._ref, self._ref.selector(number), with_jobs=has_jobs)

    @property
    def _trainer(self) -> str:
        return str(self._desired.spec.trainer_container.get("name"))

    def _status(self, number: int) -> worker.WorkerStatus:
        return worker.WorkerStatus(list(self._pods.get(number, {}).values()), self._trainer, self._clock.now())

    def _remember(self, pods: Iterable[Json]) -> None:
        """Keeps the watch's copy of a Pod if there is one, because it may be newer."""
        for pod in pods:
            if (number := self._ref.worker_of(pod)) is not None:
                self._pods.setdefault(number, {}).setdefault(pod["metadata"]["name"], pod)

    def _forget(self, number: int) -> None:
        for table in (self._pods, self._last_runs, self._unneeded_since, self._from_events):
            table.pop(number, None)
        self._overuse_reported.discard(number)
