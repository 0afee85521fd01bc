"""Writes a Study's status in the background, at most a few times a second."""

import asyncio
import logging

from tunefork.operator.api import ApiError
from tunefork.operator.controller.context import ControllerContext
from tunefork.operator.controller.status.events import EventRecorder
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.status import StudyPhase

MIN_INTERVAL_SECONDS, RETRY_SECONDS = 0.3, 2
logger = logging.getLogger(__name__)


class StatusWriter:
    """Holds the latest status, and retries until the API server has it."""

    def __init__(self, context: ControllerContext, ref: StudyRef, current: Json) -> None:
        self.latest = current
        self._api, self._clock = context.api, context.clock
        self._ref = ref
        self._events = EventRecorder(context, ref, current)
        self._changed, self._flushing, self._written = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._written.set()

    def set(self, fields: Json, generation: int, phase: StudyPhase) -> None:
        status = fields | phase.to_status(self.latest, generation, self._clock.now())
        if status != self.latest:
            self.latest = status
            self._written.clear()
            self._changed.set()

    async def flush(self) -> None:
        self._flushing.set()
        await self._written.wait()

    async def run(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            status = self.latest
            # A merge patch would keep the keys of the previous best trial. The test skips a new Study of this name.
            patch = [
                {"op": "test", "path": "/metadata/uid", "value": self._ref.uid},
                {"op": "add", "path": "/status", "value": status},
            ]
            try:
                await self._api.call("PATCH", f"{self._ref.path}/status", patch)
                await self._events.record(status)
            except ApiError as error:
                logger.warning("cannot write a study's status: %s", error, extra=self._ref.log_fields)
                self._changed.set()
                await self._clock.sleep(RETRY_SECONDS)
            if not self._changed.is_set():
                self._written.set()
            await self._clock.sleep(MIN_INTERVAL_SECONDS, self._flushing)
