"""One study's task: it opens the study from its log, and opens it again after any fault."""

import asyncio
import logging
import time

from redis import RedisError
from redis.exceptions import OutOfMemoryError

from tunefork.engine.engine import Engine
from tunefork.engine.inputs import Input, LimitTrials
from tunefork.errors import SpecError, TuneforkError
from tunefork.operator.api import ApiError
from tunefork.operator.controller import admission
from tunefork.operator.controller.status.writer import StatusWriter
from tunefork.operator.controller.study_loop import StudyLoop
from tunefork.operator.controller.study_resources import provide
from tunefork.operator.redis.store import StudyStore
from tunefork.operator.resources import names, status
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.pod_checks import Finding
from tunefork.operator.resources.status_schema import Phase
from tunefork.operator.services import Services, nap
from tunefork.storage.log import Fenced

# Seconds before the next try. An operator that has lost a race for the log leaves the study to the winner a while.
SOON, AFTER_A_RACE, LATER = 1, 5, 10
logger = logging.getLogger(__name__)


class StudyTask:
    def __init__(self, services: Services, study: Json) -> None:
        self.study = study
        self._services = services
        self._ref = StudyRef.of(study)
        self._writer = StatusWriter(services.api, self._ref, study.get("status") or {})
        self._loop: StudyLoop | None = None
        self._wake = asyncio.Event()
        self._is_settled_elsewhere = False
        self._log_length: int = self._writer.latest.get("logLength", 0)

    @property
    def status(self) -> Json:
        return self._writer.latest

    def on_study(self, study: Json) -> None:
        # Another operator may have taken the log further, or to its end.
        self._is_settled_elsewhere = status.is_settled(study)
        self._log_length = max(self._log_length, (study.get("status") or {}).get("logLength", 0))
        if study["metadata"]["generation"] > self.study["metadata"]["generation"]:
            self.study = study
            (self._loop.wake if self._loop else self._wake).set()

    def on_pod(self, pod: Json, *, deleted: bool) -> None:
        if self._loop:
            self._loop.pods.observe(pod, deleted=deleted)

    def look_at_log(self) -> None:
        """It has changed from outside."""
        if self._loop:
            self._loop.is_fenced = True
        (self._loop.wake if self._loop else self._wake).set()

    async def run(self) -> None:
        """Returns when there is nothing more to do until the Study is edited."""
        writing = asyncio.create_task(self._writer.run())
        try:
            while pause := await self._try():
                await nap(self._wake, pause)
                if pause == AFTER_A_RACE and self._is_settled_elsewhere:
                    return
            await self._writer.flush()
        finally:
            writing.cancel()

    async def _try(self) -> float | None:
        """Returns how long to wait before another try, if one is needed."""
        store, study = self._services.store(self._ref.uid), self.study
        try:
            return await self._serve(store, study)
        except Fenced:
            return AFTER_A_RACE
        except SpecError as error:
            self._fail(study, "InvalidSpec", str(error), settled=self._log_length == 0)
        except TuneforkError as error:
            self._fail(study, "LogUnreadable", str(error))
        except admission.NotYet as error:
            return self._wait("WarmStart", str(error))
        except ApiError as error:
            return self._wait("Refused" if error.status else "ApiUnavailable", str(error))
        except OutOfMemoryError:
            return self._wait(status.REDIS_FULL.reason, status.REDIS_FULL.message)
        except (RedisError, OSError) as error:
            return self._wait("RedisUnavailable", f"Redis is away, and running trials train on: {error}")
        except Exception as error:
            logger.exception("a study's loop failed", extra={"namespace": self._ref.namespace, "study": self._ref.name})
            return self._wait("InternalError", f"the operator met {error!r}, and will try again", LATER)
        finally:
            self._loop, self._log_length = None, max(self._log_length, store.length)
        return None

    async def _serve(self, store: StudyStore, study: Json) -> float | None:
        # Both are looked at before the log, which can only have grown since.
        services, expected, workers = self._services, self._log_length, await self._workers()
        length = await store.stored_length()
        state = await store.load() if length >= expected else None
        if length >= expected and store.length < length:
            raise Fenced  # It went while it was being read.
        # The status lags the log, but a Pod is proof of the entry that launched it.
        if length < expected or max(workers, default=-1) >= (len(state.runs) if state else 0):
            self._log_length = max(expected, length + 1)
            await self._declare_loss(store, study, length, workers)
            return None
        inputs: list[Input] = [LimitTrials(services.settings.teams.of(self._ref.namespace).max_trials_per_study)]
        if state:
            self._log_length = max(self._log_length, store.length)
            await store.measure()
            engine = await asyncio.to_thread(Engine, state)
        else:
            spec = await admission.admit(services, study, None)
            await store.register(services.home(self._ref.namespace))
            if names.restore_digest(study):
                await provide(services, self._ref, spec)
                known = {"results": status.results(services.settings, self._ref)}
                return self._wait("Restoring", "waiting for `tunefork restore` to send its log", LATER, known)
            inputs += await admission.load_priors(services, self._ref, spec)
            engine = await asyncio.to_thread(Engine.open, self._ref.name, spec, time.time())
        self._loop = StudyLoop(services, lambda: self.study, store, engine, self._writer)
        await self._loop.run(inputs)
        return None

    async def _workers(self) -> list[int]:
        selector = f"{names.UID_LABEL}={self._ref.uid}"
        pods = await self._services.api.list(self._ref.collection("pods"), labelSelector=selector)
        return [worker for worker in map(self._ref.worker_of, pods) if worker is not None]

    async def _declare_loss(self, store: StudyStore, study: Json, length: int, workers: list[int]) -> None:
        """Going on would repeat trials without a word. The status keeps the best result, and the claim its model."""
        for worker in workers:
            await self._services.api.delete(f"{self._ref.collection('pods')}/{self._ref.pod(worker)}")
        await store.mailboxes.close()
        message = (
            f"Redis has lost part of this study's log ({length} of at least {self._log_length} entries are left); "
            "put back Redis's data, restore an export, or delete the Study and apply it again"
        )
        if status.is_settled(study) and self.status["phase"] == "Succeeded":
            # Its result stands. Only the other trials' details are gone.
            reason, known = status.cause(self.status, "Complete") or "", self.status
            generation, troubles = known["observedGeneration"], {status.LOG_LOST: message}
            self._writer.set(status.with_phase(known, known, generation, "Succeeded", reason, "", troubles=troubles))
        else:
            self._fail(study, status.LOG_LOST, message)

    def _fail(self, study: Json, reason: str, message: str, *, settled: bool = False) -> None:
        known = self.status | {"settled": settled} | ({"logLength": self._log_length} if self._log_length else {})
        self._writer.set(status.with_phase(known, known, study["metadata"]["generation"], "Failed", reason, message))

    def _wait(self, reason: str, message: str, pause: float = SOON, news: Json | None = None) -> float:
        if not status.is_settled(self.study | {"status": self.status}):
            known, generation = self.status | {"settled": False} | (news or {}), self.study["metadata"]["generation"]
            phase: Phase = "Running" if known.get("phase") == "Running" else "Pending"
            waiting = Finding("waiting", reason, message)
            self._writer.set(status.with_phase(known, known, generation, phase, reason, message, waiting=waiting))
        return pause
