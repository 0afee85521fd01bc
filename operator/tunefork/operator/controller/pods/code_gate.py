"""Holds back a study's new workers until their code is in the archive."""

from tunefork.operator.controller.context import ControllerContext
from tunefork.operator.resources import wait_reasons
from tunefork.operator.resources.names import StudyRef
from tunefork.operator.resources.wait_reasons import Waiting
from tunefork.storage.archived_code import ArchivedCode
from tunefork.storage.objects import StoreError

# Code is sent just after its Study is applied, so it is reported as missing only after this long.
SEND_SECONDS = 5


class CodeGate:
    """Code that has been seen is not looked for again, since it is deleted only with its study."""

    def __init__(self, context: ControllerContext, ref: StudyRef) -> None:
        self.waiting: Waiting | None = None
        self._archived = ArchivedCode(context.archive.folder(ref.uid))
        self._clock, self._namespace = context.clock, ref.namespace
        self._stored: set[str] = set()
        self._missing_since: dict[str, float] = {}

    async def is_open_for(self, digests: set[str]) -> bool:
        self.waiting = None
        try:
            if not digests <= self._stored:
                self._stored = set(await self._archived.digests())
        except StoreError as error:
            self.waiting = wait_reasons.archive_unavailable(error)
            return False
        missing, now = sorted(digests - self._stored), self._clock.monotonic()
        if missing and now - self._missing_since.setdefault(missing[0], now) >= SEND_SECONDS:
            self.waiting = wait_reasons.code_missing(missing[0], self._namespace)
        return not missing
