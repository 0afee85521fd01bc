"""A study's log in Redis, with its snapshot, and the index of whose logs there are."""

import contextlib
import secrets
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import OutOfMemoryError

from tunefork.engine import events
from tunefork.operator.redis.mailboxes import Mailboxes
from tunefork_sidecar import wire

PAGE = 1000
DISMISSED_OUTBOX_SECONDS = 3600
# Each study's UID, and the cluster and namespace that it is in.
HOMES = "tunefork:homes"

# One fsync covers the entry, the replies that follow from it, and trimming the messages that it has taken in.
# It goes through on a full Redis, where trials can send nothing, so that Pods can still be accounted for.
# KEYS: log, inbox, outboxes... ARGV: length, entry, oldest id to keep, field, then a reply and a lifetime an outbox.
_COMMIT = """#!lua flags=allow-oom
if redis.call('XLEN', KEYS[1]) ~= tonumber(ARGV[1]) then return 0 end
if ARGV[2] ~= '' then redis.call('XADD', KEYS[1], (ARGV[1] + 1) .. '-0', 'entry', ARGV[2]) end
redis.call('XTRIM', KEYS[2], 'MINID', ARGV[3])
for i = 3, #KEYS do
  redis.call('XADD', KEYS[i], 'MAXLEN', 8, '*', ARGV[4], ARGV[2 * i - 1])
  if ARGV[2 * i] ~= '0' then redis.call('EXPIRE', KEYS[i], ARGV[2 * i]) end
end
return 1
"""


class Fenced(Exception):
    """The log is not as this writer left it: another operator has written, or Redis has lost some."""


def _log_key(uid: str) -> str:
    return f"tunefork:{uid}:log"


class StudyStore:
    def __init__(self, redis: Redis, uid: str, mailboxes: Mailboxes) -> None:
        self.length = 0
        # The bytes that the log takes, once `measure` has been called.
        self.size = 0
        self.mailboxes = mailboxes
        self._redis: Any = redis
        self._uid = uid
        self._log = _log_key(uid)
        self._snapshot = f"tunefork:{uid}:snapshot"
        self._commit = redis.register_script(_COMMIT)
        self._trimmed = mailboxes.first_untaken

    async def pages(self, start: int = 0) -> AsyncIterator[list[bytes]]:
        self.length = start
        while page := await self._redis.xrange(self._log, f"{self.length + 1}-0", count=PAGE):
            self.length += len(page)
            yield [fields[b"entry"] for _, fields in page]

    async def stored_length(self) -> int:
        return int(await self._redis.xlen(self._log))

    async def measure(self) -> None:
        self.size = await self._redis.memory_usage(self._log, samples=0) or 0

    async def read_snapshot(self) -> tuple[bytes | None, int]:
        """The snapshot, if there is one, and then the log's length."""
        return await self._redis.get(self._snapshot), await self.stored_length()

    async def write_snapshot(self, data: bytes) -> None:
        with contextlib.suppress(OutOfMemoryError):  # It is only a cache.
            await self._redis.set(self._snapshot, data)

    async def commit(self, entry: events.Entry | None, replies: Mapping[int, wire.Reply]) -> None:
        keep_from = self.mailboxes.first_untaken
        if not (entry or replies or keep_from != self._trimmed):
            return
        encoded = events.encode(entry) if entry else b""
        keys = [self._log, self.mailboxes.inbox, *map(self.mailboxes.outbox, replies)]
        arguments: list[Any] = [self.length, encoded, keep_from, wire.FIELD]
        for reply in replies.values():
            arguments += [wire.encode(reply), DISMISSED_OUTBOX_SECONDS * reply.dismissed]
        if not await self._commit(keys, arguments):
            raise Fenced
        self.length += entry is not None
        self.size += len(encoded)
        self._trimmed = keep_from

    async def begin_with(self, entries: Iterable[bytes]) -> None:
        """Gives a study that has no log the whole of one, or none of it."""
        numbered, draft = enumerate(entries, start=1), f"{self._log}:{secrets.token_hex(8)}"
        try:
            while page := list(islice(numbered, PAGE)):
                # A transaction takes one fsync.
                async with self._redis.pipeline() as batch:
                    for position, entry in page:
                        batch.xadd(draft, {"entry": entry}, id=f"{position}-0")
                    await batch.execute()
            if not await self._redis.renamenx(draft, self._log):
                raise Fenced
        finally:
            await self._redis.unlink(draft)

    async def register(self, home: str) -> None:
        await self._redis.hset(HOMES, self._uid, home)

    async def unregister(self) -> None:
        await self._redis.hdel(HOMES, self._uid)

    async def erase(self) -> None:
        await self.mailboxes.close()
        drafts = [key async for key in self._redis.scan_iter(f"{self._log}:*", count=10_000)]
        await self._redis.unlink(self._snapshot, self._log, *drafts)


async def stored_homes(redis: Any) -> dict[str, str]:
    return {uid.decode(): home.decode() for uid, home in (await redis.hgetall(HOMES)).items()}


async def stored_lengths(redis: Redis, uids: Sequence[str]) -> dict[str, int]:
    async with redis.pipeline(transaction=False) as batch:
        for uid in uids:
            batch.xlen(_log_key(uid))
        return dict(zip(uids, await batch.execute(), strict=True))
