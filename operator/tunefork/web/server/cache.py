"""The studies that have been replayed, which all viewers share. A caller must first check the viewer's right."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from tunefork.results.formatting import format_size
from tunefork.results.source import Source
from tunefork.web.feed import StudyFeed
from tunefork.web.server.limits import Share
from tunefork.web.server.place import FOLDER, OpenStudy
from tunefork.web.server.problems import TooLarge

LOADS_AT_ONCE = 2
# Even a study with no trials counts as this much, which also limits their number.
SMALLEST_BYTES = 1024**2
IDLE_SECONDS = 3600


@dataclass
class _Entry:
    feed: StudyFeed = field(default_factory=StudyFeed)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    source: Source | None = None
    is_loaded: bool = False
    is_too_large: bool = False
    size: int = SMALLEST_BYTES
    users: int = 0
    used_at: float = 0.0


class StudyCache:
    """Keeps the studies that were used last, up to `max_bytes` of memory by the feeds' own estimates."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        # By ID and UID, with the least recently used first.
        self._entries: dict[tuple[str, str], _Entry] = {}
        self._loads = asyncio.Semaphore(LOADS_AT_ONCE)

    async def read[T](self, study: OpenStudy, share: Share, read: Callable[[StudyFeed, Source], T]) -> T:
        """Brings the study up to date with this viewer's credentials, and calls `read` in a thread."""
        key = study.row.id, study.row.uid
        entry = self._entries[key] = self._entries.pop(key, _Entry())
        entry.users, entry.used_at = entry.users + 1, time.monotonic()
        try:
            async with AsyncExitStack() as held:
                if not entry.is_loaded:
                    await held.enter_async_context(share.loading)
                await held.enter_async_context(entry.lock)
                if not entry.is_loaded:
                    await held.enter_async_context(self._loads)
                return await asyncio.to_thread(self._read, entry, study, read)
        finally:
            entry.users -= 1
            self._evict()

    def _read[T](self, entry: _Entry, study: OpenStudy, read: Callable[[StudyFeed, Source], T]) -> T:
        if not entry.is_too_large:
            source = study.reader(entry.source)
            # A cluster's source has a user's credentials, so it is not kept.
            entry.source = source if study.row.namespace == FOLDER else None
            entry.feed.catch_up(source)
            entry.is_loaded, entry.size = True, max(entry.feed.size, SMALLEST_BYTES)
            found = read(entry.feed, source)
            if entry.feed.size <= self._max_bytes:
                entry.size = max(entry.feed.size, SMALLEST_BYTES)
                return found
            # The refusal is remembered, or each poll would load the study again.
            entry.feed, entry.source, entry.size, entry.is_too_large = StudyFeed(), None, SMALLEST_BYTES, True
        raise TooLarge(
            f"{study.row.name} needs more than the {format_size(self._max_bytes)} that this server has for studies. "
            "Use `tunefork report`, or for a shared page ask an administrator to raise the chart's web.cacheMegabytes"
        )

    def _evict(self) -> None:
        total, now = sum(entry.size for entry in self._entries.values()), time.monotonic()
        for key, entry in list(self._entries.items()):
            if not entry.users and (total > self._max_bytes or now - entry.used_at > IDLE_SECONDS):
                total -= self._entries.pop(key).size
