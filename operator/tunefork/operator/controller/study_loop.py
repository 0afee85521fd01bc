"""One study's loop: read the inbox, let the engine decide, append to the log, and only then act."""

import asyncio
import math
from collections.abc import Callable
from contextlib import nullcontext

from msgspec.structs import replace

from tunefork.engine import events, snapshot
from tunefork.engine.engine import Engine
from tunefork.engine.inputs import Edit, Input, Suspend
from tunefork.engine.replies import Replies
from tunefork.errors import SpecError
from tunefork.operator.api import ApiError
from tunefork.operator.controller import admission
from tunefork.operator.controller.checkpoint_cleanup import CheckpointCleanup
from tunefork.operator.controller.context import ControllerContext
from tunefork.operator.controller.inbox import InboxReader
from tunefork.operator.controller.pods.reconciler import DesiredPods, PodReconciler
from tunefork.operator.controller.status.builder import StatusBuilder
from tunefork.operator.controller.status.writer import StatusWriter
from tunefork.operator.controller.study_resources import claim_warnings
from tunefork.operator.metrics import StudyMetrics
from tunefork.operator.redis.store import StudyStore
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.status import EDIT_REJECTED
from tunefork.operator.resources.wait_reasons import MustWait
from tunefork.storage.log import Fenced
from tunefork_sidecar import wire

# A study that has more messages than this takes turns with others like it.
FEW_MESSAGES = 20
# A step needs no thread if it cannot sample, has only reports, and is expected to be this quick.
QUICK_SECONDS = 0.01
# After an outage, sidecars get this long to send their backlog before any trial is stopped for a limit.
CATCH_UP_SECONDS = 10
# A full log may grow by this share of its limit while its trials save and stop. After that, messages are dropped.
LOG_HEADROOM = 0.25
# A study that has had no Pod for this long, for lack of storage, moves to the archive until there is room.
HELD_SECONDS = 30


class StudyLoop:
    """Drives one study's engine. After any error, the controller builds a new loop from the log."""

    def __init__(
        self,
        context: ControllerContext,
        study: Callable[[], Json],
        store: StudyStore,
        engine: Engine,
        writer: StatusWriter,
    ) -> None:
        self.wake = asyncio.Event()
        # The controller sets this when the log was changed from outside.
        self.is_fenced = False
        self._context, self._clock = context, context.clock
        self._study = study
        self._ref = ref = StudyRef.of(study())
        self._team = context.settings.teams.of(ref.namespace)
        self._quota = context.quota(ref.namespace)
        self._store = store
        self._engine, self._state = engine, engine.state
        self._replies = Replies(engine)
        self._metrics = StudyMetrics(ref.namespace, engine.state)
        self.pods = PodReconciler(context, ref, DesiredPods.of(self._state, self._replies), self.wake.set)
        self._status = StatusBuilder(context, ref, engine, store, self.pods, writer)
        self._claim = self.pods.claim
        self._cleanup: CheckpointCleanup | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._drop_above_bytes = math.inf
        self._busy_at = self._clock.monotonic()
        # How long the last step took, and how many messages it had.
        self._last_step = math.inf, 0
        self._start_catching_up()

    async def run(self, inputs: list[Input]) -> None:
        """Returns when the study has no Pods and nothing to do."""
        context, uid, mailboxes = self._context, self._ref.uid, self._store.mailboxes
        await mailboxes.grant_access(context.settings.redis_password_of(uid))
        context.active[uid] = mailboxes
        inbox = InboxReader(mailboxes, self._clock, self._is_shared, self._team.max_reports_per_second, self.wake.set)
        reconciling = self._track(asyncio.create_task(self.pods.run()))
        try:
            while not self.is_fenced:
                # 1. Read.
                inputs += self._apply_limits(await inbox.take(self.pods.take_ended_runs()))
                inputs += [*await self._admit_edit(), *self._claim_warnings()]

                # 2. Decide.
                async with context.turns.take(self._ref.namespace) if inbox.cost > FEW_MESSAGES else nullcontext():
                    entry, inputs = await self._decide(inputs), []

                # 3. Log the entry and send the replies, in one transaction.
                await self._store.commit(entry, self._replies.due())
                self._metrics.count(entry, inbox.read_at and self._clock.monotonic() - inbox.read_at)

                # 4. Act.
                self.pods.set_desired(DesiredPods.of(self._state, self._replies))
                if snapshot.is_due(self._state, at_rest=not self._state.live):
                    data = await asyncio.to_thread(snapshot.take, self._state, self._store.length)
                    await self._store.write_snapshot(data)
                if reconciling.done():
                    reconciling.result()
                if await self._settle():
                    return
                await self._check_held()
                is_held_up = not self.pods.has_resources or bool(self._cleanup and self._cleanup.is_slow)
                await self._clock.sleep(self._status.update(is_final=self._is_idle and is_held_up), self.wake)
            raise Fenced
        finally:
            context.active.pop(uid, None)
            self._quota.release(uid)
            inbox.close()
            for task in self._tasks:
                task.cancel()

    def _track(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        """The task wakes this loop when it ends, and is cancelled when this loop ends."""
        task.add_done_callback(lambda _: self.wake.set())
        self._tasks.append(task)
        return task

    def _is_shared(self) -> bool:
        return len(self._context.active) > 1

    def _apply_limits(self, inputs: list[Input]) -> list[Input]:
        if self._state.spec.reuses_workers and self._must_give_up_pods():
            inputs = [replace(each, reusable=False) if isinstance(each, wire.Exited) else each for each in inputs]
        if self._store.size > self._drop_above_bytes:
            inputs = [each for each in inputs if not isinstance(each, wire.Message | events.Warned)]
        if self._store.size > self._team.max_log_bytes and not self._status.log_is_full:
            self._status.log_is_full = True
            self._drop_above_bytes = self._store.size + LOG_HEADROOM * self._team.max_log_bytes
            inputs = [*inputs, Suspend()]
        return inputs

    def _must_give_up_pods(self) -> bool:
        is_held = self._context.storage_hold(self._ref.namespace) is not None
        return is_held or (self._team.has_caps and self._quota.should_yield(self._ref.uid))

    def _claim_warnings(self) -> list[events.Warned]:
        is_new, self._claim = self.pods.claim is not self._claim, self.pods.claim
        return claim_warnings(self._claim, self._ref, self._state) if is_new else []

    async def _check_held(self) -> None:
        """Raises MustWait once the study has done nothing for a while but wait for storage, which its log takes up."""
        hold, now = self._context.storage_hold(self._ref.namespace), self._clock.monotonic()
        if hold is None or self.pods.has_pods or self._status.is_stopping:
            self._busy_at = now
        elif now - self._busy_at > HELD_SECONDS:
            await self._stop_store()
            raise MustWait(hold)

    async def _admit_edit(self) -> list[Input]:
        study = self._study()
        generation = study["metadata"]["generation"]
        if generation == self._status.generation:
            return []
        try:
            spec = await admission.admit(self._context, study, self._state)
        except SpecError as error:
            self._status.on_edit(generation, f"{EDIT_REJECTED}: {error}")
            return [*admission.actions_of(study)]
        except ApiError:
            return []  # The next pass tries again.
        self._status.on_edit(generation, None)
        return [Edit(spec), *spec.actions]

    def _start_catching_up(self) -> None:
        self._behind, self._caught_up_at = set(self._state.live), self._clock.monotonic() + CATCH_UP_SECONDS

    async def _decide(self, inputs: list[Input]) -> events.Entry | None:
        """Runs one step of the engine. A sampler can be slow, so it runs in a thread unless it is sure to be quick."""
        clock, state = self._clock, self._state
        if self._context.redis_is_full:
            self._start_catching_up()
        catching_up = clock.monotonic() < self._caught_up_at and not self._behind.isdisjoint(state.live)

        def step() -> events.Entry | None:
            began = clock.monotonic()
            entry = self._engine.step(clock.now(), inputs, catching_up=catching_up)
            self._last_step = clock.monotonic() - began, len(inputs)
            return entry

        seconds, messages = self._last_step
        is_quick = seconds * max(len(inputs) / max(messages, FEW_MESSAGES), 1) < QUICK_SECONDS
        is_inline = is_quick and not self._engine.may_sample and all(isinstance(each, wire.Report) for each in inputs)
        return step() if is_inline else await asyncio.to_thread(step)

    @property
    def _is_idle(self) -> bool:
        return self._status.is_stopping and not self._state.live and not self.pods.has_pods

    async def _stop_store(self) -> None:
        if self._state.spec.checkpoints:
            await self.pods.store.stop()

    async def _settle(self) -> bool:
        """Cleans up after an idle study, and returns whether that has finished."""
        context, state = self._context, self._state
        if not (self._is_idle and self.pods.has_resources and self.pods.claim is self._claim):
            if state.live:
                self._cleanup = None  # Cleanup continues in the background and skips newer runs' checkpoints.
            return False
        self._quota.release(self._ref.uid)
        if state.outcome and state.spec.checkpoints and state.usage.has_begun and not state.failures.store_refusal:
            if self._cleanup is None:
                plan = context.plan(self._ref, state.spec, one_node=self.pods.claim.one_node)
                self._cleanup = CheckpointCleanup(context.api, context.clock, plan, state, self._store.length)
                self._track(self._cleanup.task)
            if not self._cleanup.task.done():
                return False
        await self._stop_store()
        context.active.pop(self._ref.uid, None)
        await self._store.mailboxes.close()
        self._status.settle()
        return True
