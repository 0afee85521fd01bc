"""Writes a Study's status in the background, at most a few times a second."""

import asyncio
import logging

from tunefork.operator.api import Api, ApiError
from tunefork.operator.controller.status.events import Announcer
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.services import nap

PAUSE_SECONDS = 0.3
logger = logging.getLogger(__name__)


class StatusWriter:
    def __init__(self, api: Api, ref: StudyRef, current: Json) -> None:
        self.latest = current
        self._api = api
        self._ref = ref
        self._announcer = Announcer(api, ref, current)
        self._has_news = asyncio.Event()
        self._hurry = asyncio.Event()
        self._is_written = asyncio.Event()
        self._is_written.set()

    def set(self, status: Json) -> None:
        if status != self.latest:
            self.latest = status
            self._is_written.clear()
            self._has_news.set()

    async def flush(self) -> None:
        self._hurry.set()
        await self._is_written.wait()

    async def run(self) -> None:
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            status = self.latest
            # Whole, since a merge would keep the old best trial's keys; and never onto a namesake.
            patch = [
                {"op": "test", "path": "/metadata/uid", "value": self._ref.uid},
                {"op": "add", "path": "/status", "value": status},
            ]
            try:
                await self._api.call("PATCH", f"{self._ref.path}/status", patch)
                await self._announcer.announce(status)
            except ApiError as error:
                fields = {"namespace": self._ref.namespace, "study": self._ref.name}
                logger.warning("cannot write a study's status: %s", error, extra=fields)
                self._has_news.set()
                await asyncio.sleep(2)
            if not self._has_news.is_set():
                self._is_written.set()
            await nap(self._hurry, PAUSE_SECONDS)
