"""One study's loop: read the inbox, let the engine decide, append to the log, and only then act."""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from tunefork.engine import events, snapshot
from tunefork.engine.engine import Engine
from tunefork.engine.inputs import Edit, Input, Suspend
from tunefork.engine.replies import Replies
from tunefork.errors import SpecError
from tunefork.operator.api import ApiError
from tunefork.operator.controller import admission
from tunefork.operator.controller.checkpoint_cleanup import CheckpointCleanup
from tunefork.operator.controller.intake import Intake
from tunefork.operator.controller.pods.reconciler import PodKeeper, Wanted
from tunefork.operator.controller.status.builder import Presenter
from tunefork.operator.controller.status.writer import StatusWriter
from tunefork.operator.metrics import Meter
from tunefork.operator.redis.store import StudyStore
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.services import Services, nap
from tunefork.storage.log import Fenced
from tunefork_sidecar import wire

# A step that cannot sample, of this many reports at most, is not worth a thread unless the last one was slow.
FEW_REPORTS, QUICK_SECONDS = 20, 0.005
# After an outage, sidecars get this long to send what they kept before any trial is stopped for a limit.
CATCH_UP_SECONDS = 10
# A full log may grow by this share of its limit while its trials save and stop. Past that they are no longer heard.
OVERDRAFT = 0.25


class StudyLoop:
    """It lives as long as its connection to Redis. After any fault a new one is made from the log."""

    def __init__(
        self, services: Services, study: Callable[[], Json], store: StudyStore, engine: Engine, writer: StatusWriter
    ) -> None:
        self.wake = asyncio.Event()
        # Set from outside when the log is seen to be shorter than this loop believes.
        self.is_fenced = False
        self._services = services
        self._study = study
        self._ref = StudyRef.of(study())
        self._team = services.settings.teams.of(self._ref.namespace)
        self._caps = services.caps(self._ref.namespace)
        self._store = store
        self._engine = engine
        self._replies = Replies(engine)
        self._meter = Meter(self._ref.namespace, engine.state)
        self.pods = PodKeeper(services, self._ref, self._wanted(), self.wake.set)
        self._presenter = Presenter(services, self._ref, engine, store, self.pods, writer)
        self._sweep: CheckpointCleanup | None = None
        self._sweeps: list[CheckpointCleanup] = []
        self._deaf_at = math.inf
        self._is_quick = False
        self._expect_news()

    async def run(self, inputs: list[Input]) -> None:
        """Returns when the study has no Pods and nothing to do."""
        services, uid, mailboxes = self._services, self._ref.uid, self._store.mailboxes
        await mailboxes.admit(services.settings.redis_password_of(uid))
        services.serving[uid] = mailboxes
        intake = Intake(mailboxes, self._rate, self.wake.set)
        keeping = asyncio.create_task(self.pods.run())
        keeping.add_done_callback(lambda _: self.wake.set())
        try:
            while not self.is_fenced:
                # 1. Gather.
                inputs += self._within_limits(await intake.gather(self.pods.take_verdicts()))
                inputs += await self._edit()

                # 2. Decide.
                entry, inputs = await self._decide(inputs), []

                # 3. Log, and with that reply.
                await self._store.commit(entry, self._replies.due())
                self._meter.count(entry, intake.heard_at)

                # 4. Act.
                self.pods.want(self._wanted())
                await self._keep_snapshot()
                if keeping.done():
                    keeping.result()
                if await self._settle():
                    return
                is_final = self._is_idle and (not self.pods.is_prepared or bool(self._sweep and self._sweep.is_slow))
                await nap(self.wake, self._presenter.show(is_final=is_final))
            raise Fenced
        finally:
            services.serving.pop(uid, None)
            self._caps.leave(uid)
            intake.close()
            keeping.cancel()
            for sweep in self._sweeps:
                sweep.task.cancel()

    def _rate(self) -> int | None:
        """A study that has the operator to itself may use all of it."""
        return self._team.max_reports_per_second if len(self._services.serving) > 1 else None

    def _within_limits(self, inputs: list[Input]) -> list[Input]:
        if self._team.has_caps and self._engine.state.spec.reuse_pods and self._caps.should_yield(self._ref.uid):
            inputs = [replace(each, reusable=False) if isinstance(each, wire.Exited) else each for each in inputs]
        if self._store.size > self._deaf_at:
            inputs = [each for each in inputs if not isinstance(each, wire.Message | events.Warned)]
        if self._store.size > self._team.max_log_bytes and not self._presenter.log_is_full:
            self._presenter.log_is_full = True
            self._deaf_at = self._store.size + OVERDRAFT * self._team.max_log_bytes
            inputs = [*inputs, Suspend()]
        return inputs

    async def _edit(self) -> list[Input]:
        study, presenter = self._study(), self._presenter
        generation = study["metadata"]["generation"]
        if generation == presenter.generation:
            return []
        try:
            spec = await admission.admit(self._services, study, self._engine.state)
        except SpecError as error:
            presenter.saw_edit(generation, f"the last edit was not applied: {error}")
            return []
        except ApiError:
            return []  # It is tried again at the next tick.
        presenter.saw_edit(generation, None)
        return [Edit(spec)]

    def _expect_news(self) -> None:
        self._unheard, self._caught_up_at = set(self._engine.state.live), time.monotonic() + CATCH_UP_SECONDS

    async def _decide(self, inputs: list[Input]) -> events.Entry | None:
        """Off the event loop, since a sampler may take long, unless the step is sure to be a small one."""
        state = self._engine.state
        if self._services.redis_is_full:
            self._expect_news()
        catching_up = time.monotonic() < self._caught_up_at and not self._unheard.isdisjoint(state.live)
        step = partial(self._engine.step, time.time(), inputs, catching_up=catching_up)
        is_full = len(state.live) >= state.spec.parallelism
        is_small = len(inputs) <= FEW_REPORTS and all(isinstance(each, wire.Report) for each in inputs)
        entry, spent = (
            _timed(step) if self._is_quick and is_full and is_small else await asyncio.to_thread(_timed, step)
        )
        self._is_quick = spent < QUICK_SECONDS
        return entry

    async def _keep_snapshot(self) -> None:
        state = self._engine.state
        if snapshot.is_due(state, at_rest=not state.live):
            await self._store.write_snapshot(await asyncio.to_thread(snapshot.take, state, self._store.length))

    def _wanted(self) -> Wanted:
        state = self._engine.state
        runs = {run.worker: run.number for run in state.live.values()}
        return Wanted(state.spec, runs, self._replies.assignments(), len(state.runs))

    @property
    def _is_idle(self) -> bool:
        state = self._engine.state
        is_stopped = state.outcome is not None or state.spec.suspend or self._presenter.log_is_full
        return is_stopped and not state.live and not self.pods.has_pods

    async def _settle(self) -> bool:
        """Tidies up after a study that is idle, and returns whether that is done."""
        state = self._engine.state
        if not (self._is_idle and self.pods.is_prepared):
            if state.live:
                self._sweep = None  # It goes on by itself, and spares new runs.
            return False
        self._caps.leave(self._ref.uid)
        if state.outcome and state.spec.checkpoints and state.usage.has_begun:
            if self._sweep is None:
                plan = self._services.plan(self._ref, state.spec, one_node=self.pods.one_node)
                self._sweep = CheckpointCleanup(self._services.api, plan, state, self._store.length)
                self._sweeps.append(self._sweep)
                self._sweep.task.add_done_callback(lambda _: self.wake.set())
            if not self._sweep.task.done():
                return False
        self._services.serving.pop(self._ref.uid, None)
        await self._store.mailboxes.close()
        self._presenter.show_end()
        return True


def _timed(step: Callable[[], events.Entry | None]) -> tuple[events.Entry | None, float]:
    began = time.monotonic()
    return step(), time.monotonic() - began
