"""One study's controller. It opens the study from its log, runs its loop, and opens it again after any error."""

import asyncio
import logging
from dataclasses import replace

from redis import RedisError
from redis.exceptions import OutOfMemoryError

from tunefork.engine.engine import Engine
from tunefork.engine.inputs import Input, LimitTrials
from tunefork.engine.state import StudyState
from tunefork.errors import SpecError, TuneforkError
from tunefork.operator.api import ApiError
from tunefork.operator.controller import admission, archiving, history
from tunefork.operator.controller.context import ControllerContext
from tunefork.operator.controller.pods.objects import delete_object, list_objects
from tunefork.operator.controller.status.writer import StatusWriter
from tunefork.operator.controller.study_loop import StudyLoop
from tunefork.operator.controller.study_resources import ensure_resources
from tunefork.operator.metrics import ARCHIVE_ERRORS
from tunefork.operator.redis.store import StudyStore
from tunefork.operator.resources import names, status, wait_reasons
from tunefork.operator.resources.history import starts_again
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.status import StudyPhase
from tunefork.operator.resources.wait_reasons import MustWait
from tunefork.storage.log import Fenced
from tunefork.storage.objects import StoreError

# Seconds before the next try. An operator that was fenced leaves the study to the other one for a while.
RETRY, RETRY_FENCED, RETRY_SLOWLY = 1, 5, 10
logger = logging.getLogger(__name__)


class StudyController:
    """Runs one Study until it is settled, and shows any error in its status."""

    def __init__(self, context: ControllerContext, study: Json) -> None:
        self.study = study
        self._context = context
        self._ref = StudyRef.of(study)
        self._writer = StatusWriter(context, self._ref, status.own(study))
        self._loop: StudyLoop | None = None
        self._wake = asyncio.Event()
        self._is_settled_elsewhere = False
        # The study's state while its loop runs.
        self.state: StudyState | None = None
        # The generation at which the study moved to the archive to wait for storage.
        self._held_generation: int | None = None
        # The longest that the log is known to have been.
        self._log_length: int = self.status.get("logLength", 0)

    @property
    def status(self) -> Json:
        return self._writer.latest

    def on_study(self, study: Json) -> None:
        # Another operator may have appended to the log, or finished the study.
        self._is_settled_elsewhere = status.is_settled(study)
        self._log_length = max(self._log_length, status.own(study).get("logLength", 0))
        before, now = self.study["metadata"], study["metadata"]
        if now["generation"] >= before["generation"]:
            self.study = study
            if now["generation"] > before["generation"] or starts_again(study) != starts_again({"metadata": before}):
                (self._loop.wake if self._loop else self._wake).set()

    def on_pod(self, pod: Json, *, deleted: bool) -> None:
        if self._loop:
            self._loop.pods.on_pod(pod, deleted=deleted)

    def reload_log(self) -> None:
        if self._loop:
            self._loop.is_fenced = True
        (self._loop.wake if self._loop else self._wake).set()

    async def run(self) -> None:
        """Returns when there is nothing more to do until the Study is edited."""
        writing = asyncio.create_task(self._writer.run())
        try:
            while delay := await self._try():
                await self._context.clock.sleep(delay, self._wake)
                if delay == RETRY_FENCED and self._is_settled_elsewhere:
                    return
            await self._writer.flush()
        finally:
            writing.cancel()

    async def _try(self) -> float | None:
        """Returns the seconds to wait before another try, or None if none is needed."""
        store, study = self._context.store(self._ref.uid), self.study
        try:
            return await self._open_and_run(store, study)
        except Fenced:
            return RETRY_FENCED
        except SpecError as error:
            self._fail(study, "InvalidSpec", str(error), settled=self._log_length == 0)
        except TuneforkError as error:
            self._fail(study, "LogUnreadable", str(error))
        except admission.WarmStartNotReady as error:
            return self._wait(wait_reasons.warm_start(str(error)), results=self._context.results(self._ref))
        except MustWait as error:
            return self._wait(error.waiting, RETRY_SLOWLY, results=self._context.results(self._ref))
        except StoreError as error:
            ARCHIVE_ERRORS.inc()
            return self._wait(wait_reasons.archive_unavailable(error), RETRY_SLOWLY)
        except ApiError as error:
            return self._wait(wait_reasons.api_error(error.status, str(error)))
        except OutOfMemoryError:
            return self._wait(wait_reasons.REDIS_FULL)
        except (RedisError, OSError) as error:
            return self._wait(wait_reasons.redis_unavailable(error))
        except Exception as error:
            logger.exception("a study's loop failed", extra=self._ref.log_fields)
            return self._wait(wait_reasons.internal_error(error), RETRY_SLOWLY)
        finally:
            self._loop = self.state = None
            self._log_length = max(self._log_length, store.length)
        return None

    async def _open_and_run(self, store: StudyStore, study: Json) -> float | None:
        context, ref = self._context, self._ref
        if self._held_generation == study["metadata"]["generation"] and (hold := context.storage_hold(ref.namespace)):
            raise MustWait(hold)
        # The expected length and the workers are read before the log, so a healthy log covers both.
        expected, has_jobs = self._log_length, (study.get("spec") or {}).get("nodes", 1) != 1
        listed = await list_objects(context.api, ref, ref.selector(), with_jobs=has_jobs)
        workers = {number for number in map(ref.worker_of, listed) if number is not None}
        spec = None if expected or await store.whole_length() else await admission.admit(context, study, None)
        if spec:
            await history.begin(context, study, spec)
        length = await self._find_log(store, study, expected)
        state = await store.load() if length >= expected else None
        if length >= expected and store.length < length:
            raise Fenced  # The log shrank while it was being read.
        # The status lags behind the log, but a Pod proves that the entry that launched it was written.
        if length < expected or max(workers, default=-1) >= (len(state.runs) if state else 0):
            self._log_length = max(expected, length + 1)
            await self._report_lost_log(store, study, length, listed)
            return None
        inputs: list[Input] = [LimitTrials(context.settings.teams.of(ref.namespace).max_trials_per_study)]
        if state:
            self._log_length = max(self._log_length, store.length)
            await store.measure()
            engine = await asyncio.to_thread(Engine, state)
        else:
            if spec is None:
                raise Fenced  # The log was erased while it was being opened.
            if names.restore_digest(study):
                await ensure_resources(context, ref, spec)
                raise MustWait(wait_reasons.RESTORING)
            inputs += await admission.load_priors(context, ref, spec)
            engine = await asyncio.to_thread(Engine.open, ref.name, spec, context.clock.now())
        if not (state and context.redis_is_full):  # A study that has begun must be able to log its Pods' ends.
            await store.register(context.location(ref.namespace))
        await history.ensure_linked(context, self._latest())
        self._loop, self.state = StudyLoop(context, self._latest, store, engine, self._writer), engine.state
        try:
            await self._loop.run(inputs)
        except MustWait:
            await self._make_room(store)
            raise
        return None

    def _latest(self) -> Json:
        """The Study, with an origin that the watch may not have shown yet."""
        return self.study | {"status": self.status | status.origin_field(self._ref)}

    async def _find_log(self, store: StudyStore, study: Json, expected: int) -> int:
        """Brings the log back from the archive if it is there, and returns its length in Redis."""
        context, length = self._context, await store.stored_length()
        if length < max(expected, 1):
            length = await archiving.bring_back(context, store, length)
        if length and "logLength" not in self.status:
            origin = (await archiving.ensure_record(context, study)).origin
            self._ref = replace(self._ref, origin=None if origin.uid == self._ref.uid else StudyRef(*origin))
        return length

    async def _make_room(self, store: StudyStore) -> None:
        await store.mailboxes.close()
        await archiving.move_to_archive(self._context, await archiving.ensure_record(self._context, self._latest()))
        self._held_generation = self.study["metadata"]["generation"]

    async def _report_lost_log(self, store: StudyStore, study: Json, length: int, listed: list[Json]) -> None:
        """Stops the study, which would otherwise repeat trials silently. The best result and its model are kept."""
        for each in listed:
            if self._ref.worker_of(each) is not None or self._ref.is_store_pod(each):
                await delete_object(self._context.api, self._ref, each)
        await store.mailboxes.close()
        message = (
            f"part of this study's log is lost ({length} of at least {self._log_length} entries are left); restore "
            "Tunefork's backup or an export, or delete the Study and apply it again to continue from what is left"
        )
        if status.is_settled(study) and self.status["phase"] == "Succeeded":
            # Its result is still valid. Only the other trials' details are lost.
            reason = status.reason_of(self.status, "Complete") or ""
            phase = StudyPhase("Succeeded", reason, warnings={status.LOG_LOST: message})
            self._writer.set(self.status, self.status["observedGeneration"], phase)
        else:
            self._fail(study, status.LOG_LOST, message)

    def _fail(self, study: Json, reason: str, message: str, *, settled: bool = False) -> None:
        fields = (
            self._latest()["status"]
            | {"settled": settled}
            | ({"logLength": self._log_length} if self._log_length else {})
        )
        self._writer.set(fields, study["metadata"]["generation"], StudyPhase("Failed", reason, message))

    def _wait(self, waiting: wait_reasons.Waiting, delay: float = RETRY, **fields: Json) -> float:
        if not status.is_settled(self.study | {"status": self.status}):
            phase = StudyPhase("Running" if self.status.get("phase") == "Running" else "Pending", waiting=waiting)
            self._writer.set(self.status | {"settled": False} | fields, self.study["metadata"]["generation"], phase)
        return delay
