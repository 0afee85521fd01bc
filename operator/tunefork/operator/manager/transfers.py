"""What the routes for output and for code share: taking turns by namespace, and the check for room in the archive."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from tunefork.operator.controller.context import ControllerContext
from tunefork.operator.controller.storage_limits import ARCHIVE_NEARLY_FULL, GIGABYTE
from tunefork.operator.manager.studies import StudyManager
from tunefork.operator.resources import status
from tunefork.storage.archive import Owner


class TeamTurns:
    """Serves a few requests of each namespace at once, lets some more wait, and refuses the rest."""

    def __init__(self, at_once: int, waiting: int, refusal: str) -> None:
        self._limit, self._refusal = at_once + waiting, refusal
        self._turns = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(at_once))
        self._requests = Counter[str]()

    @asynccontextmanager
    async def take(self, namespace: str) -> AsyncIterator[None]:
        if self._requests[namespace] >= self._limit:
            raise web.HTTPTooManyRequests(text=f"{namespace} {self._refusal}")
        self._requests[namespace] += 1
        try:
            async with self._turns[namespace]:
                yield
        finally:
            self._requests[namespace] -= 1


def owner_of(context: ControllerContext, studies: StudyManager, uid: str) -> Owner:
    if not (known := studies.summaries.get(uid) or context.archive.owners.get(uid)):
        # An operator that has just started may not have listed it yet.
        raise web.HTTPServiceUnavailable(text="the operator knows no such study")
    return Owner(known.namespace, known.name, uid)


def is_restoring(studies: StudyManager, uid: str) -> bool:
    """Whether the Study waits for `tunefork restore`."""
    controller = studies.controllers.get(uid)
    return controller is not None and status.reason_of(controller.status, "Waiting") == "Restoring"


def lack_of_room(context: ControllerContext, namespace: str, *, more: int = 0, overrun: float = 1) -> str | None:
    """Why a namespace may not store `more` bytes. The archive's last bytes are for logs, which hold the results."""
    storage, cap = context.storage, context.settings.teams.of(namespace).max_archive_gigabytes
    if storage.archive.exceeds(ARCHIVE_NEARLY_FULL, more):
        return "the archive is nearly full; ask an administrator to enlarge it"
    if cap is not None and storage.archive_bytes[namespace] + more > cap * GIGABYTE * overrun:
        advice = "delete old Studies and free their space with `tunefork deleted --purge`"
        return f"{namespace} {'would be' if more else 'is'} over its maxArchiveGigabytes; {advice}"
    return None
