"""Makes a study's Pods match its live runs, and says what has become of them.

It runs apart from the study's decisions, so a slow API server delays no report.
"""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from tunefork.engine.inputs import Evicted, Killed, Lost, RunGone
from tunefork.operator.api import ApiError
from tunefork.operator.controller.pods.creator import PodMaker
from tunefork.operator.controller.study_resources import provide
from tunefork.operator.resources import names, pod_checks
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.pod_checks import Finding
from tunefork.operator.services import Services, nap
from tunefork.spec.study import StudySpec
from tunefork_sidecar import wire

# In seconds. The watch can miss a deletion, so Pods are also listed.
RELIST, RETRY, ASK_EVENTS, LOOK_AGAIN = 60, 2, 3, 10
# A trainer that has run this long unheard cannot reach Redis, and a dismissed Pod gets this long to leave.
UNHEARD, LEAVING = 8, 35
# The grace of the user's other containers once the trainer has exited, unless the template sets one.
SHORT_GRACE = "2"


@dataclass(frozen=True)
class Wanted:
    """What the log says, as of its last entry."""

    spec: StudySpec
    # Each live worker's run, and the assignment of each run that has not started.
    runs: dict[int, int] = field(default_factory=dict)
    assignments: dict[int, wire.Assignment] = field(default_factory=dict)
    # A later worker is another operator's, and is left alone.
    workers_known: int = 0


class PodKeeper:
    def __init__(self, services: Services, ref: StudyRef, wanted: Wanted, on_news: Callable[[], None]) -> None:
        self.waiting: Finding | None = None
        self.one_node = False
        self._services = services
        self._api = services.api
        self._ref = ref
        self._wanted = wanted
        self._on_news = on_news
        self._wake = asyncio.Event()
        self._pods: dict[int, Json] = {}
        self._verdicts: dict[int, RunGone] = {}
        self._last_runs: dict[int, int] = {}
        # Workers whose end has been put down to their trial, which is said once.
        self._blamed: set[int] = set()
        self._dismissed_at: dict[int, float] = {}
        self._event_findings: dict[int, tuple[float, Finding | None]] = {}
        # A Pod's name is never used twice, so one that an earlier operator may have made is not made again.
        self._made = set(wanted.runs)
        self._is_prepared = False
        self._has_listed = False
        self._list_after = 0.0
        self._maker = PodMaker(services)

    @property
    def has_pods(self) -> bool:
        now = time.time()
        return not self._has_listed or any(not pod_checks.is_overdue(pod, now) for pod in self._pods.values())

    @property
    def is_prepared(self) -> bool:
        return self._is_prepared

    def want(self, wanted: Wanted) -> None:
        old, self._wanted = self._wanted, wanted
        self._last_runs |= wanted.runs
        has_begun = self.waiting and self._starting(old) != self._starting(wanted)
        if old.runs.keys() != wanted.runs.keys() or old.spec is not wanted.spec or has_begun:
            self._wake.set()

    @staticmethod
    def _starting(wanted: Wanted) -> set[int]:
        """The workers whose first run has not begun."""
        return wanted.assignments.keys() & wanted.runs.keys()

    def observe(self, pod: Json, *, deleted: bool) -> None:
        if (worker := self._ref.worker_of(pod)) is None:
            return
        over, exhausted = pod_checks.over_own_limit(pod), pod_checks.exhausted_node(pod)
        if (over or exhausted) and worker not in self._blamed and (run := self._last_runs.get(worker)) is not None:
            self._blamed.add(worker)
            self._verdicts[run] = Killed(run, over.message, True) if over else Evicted(run, str(exhausted))
            self._on_news()
        if deleted:
            self._forget(worker)
        else:
            self._pods[worker] = pod
        self._wake.set()

    def take_verdicts(self) -> list[RunGone]:
        verdicts, self._verdicts = self._verdicts, {}
        return list(verdicts.values())

    async def run(self) -> None:
        while True:
            before = self.waiting, self.has_pods, self._is_prepared
            try:
                await self._reconcile()
            except ApiError as error:
                self.waiting = Finding("waiting", "Refused" if error.status else "ApiUnavailable", str(error))
                await asyncio.sleep(RETRY)
            if before != (self.waiting, self.has_pods, self._is_prepared):
                self._on_news()
            # Once every Pod is made and running, a change comes as an event. Only a silent node does not.
            is_steady = self._pods.keys() == self._wanted.runs.keys() and not self._starting(self._wanted)
            await nap(self._wake, LOOK_AGAIN if is_steady and self._pods else 1)

    async def _reconcile(self) -> None:
        if time.monotonic() >= self._list_after:
            await self._list()
        wanted = self._wanted
        await asyncio.gather(*(self._dismiss(worker) for worker in self._pods.keys() - wanted.runs.keys()))
        findings = [await self._examine(worker, run) for worker, run in wanted.runs.items() if worker in self._made]
        if not self._is_prepared:
            self.one_node, self._is_prepared = await provide(self._services, self._ref, wanted.spec), True
        findings.append(await self._create_missing())
        self.waiting = next(filter(None, findings), None)
        self._made &= self._wanted.runs.keys() | self._pods.keys()

    async def _list(self) -> None:
        selector = f"{names.UID_LABEL}={self._ref.uid}"
        listed = await self._api.list(self._ref.collection("pods"), labelSelector=selector)
        self._pods = {}
        for pod in listed:
            self.observe(pod, deleted=False)
        # Spread out, since a restart opens every study at once.
        self._has_listed, self._list_after = True, time.monotonic() + RELIST * random.uniform(0.5, 1.5)

    async def _create_missing(self) -> Finding | None:
        wanted = self._wanted
        # Where a run has been heard from, an earlier try worked, though its answer was lost.
        self._made |= {worker for worker in wanted.runs if worker not in wanted.assignments}
        missing = [wanted.assignments[worker] for worker in sorted(wanted.runs.keys() - self._made)]
        if not missing:
            return None
        # A Pod that is still leaving has not given up its GPU.
        room = wanted.spec.parallelism - sum(
            pod_checks.holds_resources(pod, time.time()) for pod in self._pods.values()
        )
        plan = self._services.plan(self._ref, wanted.spec, one_node=self.one_node)
        await self._maker.make(plan, missing[: max(room, 0)], self._on_made)
        return self._maker.obstacle

    def _on_made(self, worker: int, pod: Json | None) -> None:
        self._made.add(worker)
        if pod:
            self._pods.setdefault(worker, pod)
        self._wake.set()

    async def _examine(self, worker: int, run: int) -> Finding | None:
        """Gives a verdict on a run whose Pod has ended, or returns why its Pod waits."""
        has_started, now = run not in self._wanted.assignments, time.time()
        pod = self._pods.get(worker) or await self._api.get(self._path(worker))
        if pod is None or (not has_started and pod["metadata"].get("deletionTimestamp")):
            return self._conclude(run, Finding("lost", "Deleted", "its Pod was deleted"))
        self._pods.setdefault(worker, pod)
        trainer = str(self._wanted.spec.trainer_container.get("name"))
        finding = pod_checks.examine(pod, trainer, now)
        if finding and finding.kind != "waiting":
            if finding.kind == "lost" and not has_started and run == worker:
                # A node that turns every Pod away must not be sent one after another at full speed.
                self._maker.back_off(Finding("waiting", finding.reason, f"a Pod was turned away: {finding.message}"))
            return self._conclude(run, finding)
        if finding or has_started or run != worker:
            return finding
        if (since := pod_checks.running_since(pod, trainer)) and now - since > UNHEARD:
            url = self._services.settings.redis.url
            return Finding("waiting", "SidecarUnheard", f"Pod {self._ref.pod(worker)} runs, but has not reached {url}")
        is_late = now - pod_checks.timestamp(pod["metadata"]["creationTimestamp"]) > ASK_EVENTS
        return await self._ask_events(worker, pod) if is_late and since is None else None

    async def _ask_events(self, worker: int, pod: Json) -> Finding | None:
        """A volume that cannot be mounted, or a slow pull, shows only in the Pod's events."""
        asked_at, finding = self._event_findings.get(worker, (0.0, None))
        is_first = worker == min(self._wanted.assignments, default=worker)
        if is_first and time.monotonic() - asked_at > ASK_EVENTS:
            selector = f"involvedObject.uid={pod['metadata']['uid']},reason!=FailedScheduling"
            events = await self._api.list(self._ref.collection("events"), fieldSelector=selector)
            finding = pod_checks.explain_wait(events)
            self._event_findings[worker] = time.monotonic(), finding
        return finding

    def _conclude(self, run: int, finding: Finding) -> Finding | None:
        self._verdicts.setdefault(run, (Killed if finding.kind == "killed" else Lost)(run, finding.message))
        self._on_news()
        return None

    async def _dismiss(self, worker: int) -> None:
        pod, spec = self._pods.get(worker), self._wanted.spec
        if pod is None or pod["metadata"].get("deletionTimestamp") or worker >= self._wanted.workers_known:
            return
        assert spec.template is not None
        # Code after a `trials()` loop is still running, and the launcher leaves when it has.
        since = self._dismissed_at.setdefault(worker, time.monotonic())
        is_running = pod_checks.running_since(pod, str(spec.trainer_container.get("name")))
        if spec.reuse_pods and is_running and time.monotonic() - since < LEAVING:
            return
        has_others = len(pod["spec"]["containers"]) + len(pod["spec"]["initContainers"]) > 2
        is_hurried = has_others and "terminationGracePeriodSeconds" not in spec.template["spec"]
        deleted = await self._api.delete(
            self._path(worker), **({"gracePeriodSeconds": SHORT_GRACE} if is_hurried else {})
        )
        if deleted is None:
            self._forget(worker)
        elif self._pods.get(worker) is pod:
            self._pods[worker] = deleted

    def _forget(self, worker: int) -> None:
        for table in (self._pods, self._last_runs, self._dismissed_at, self._event_findings):
            table.pop(worker, None)
        self._blamed.discard(worker)

    def _path(self, worker: int) -> str:
        return f"{self._ref.collection('pods')}/{self._ref.pod(worker)}"
