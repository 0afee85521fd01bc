"""All that Redis holds for a study: its log, its mailboxes, and its line in the index of studies."""

from collections.abc import Mapping, Sequence
from typing import Any

from redis.asyncio import Redis

from tunefork.engine import events
from tunefork.operator.redis.mailboxes import Mailboxes
from tunefork.storage.redis_log import RedisLog, log_key
from tunefork_sidecar import wire

DISMISSED_OUTBOX_SECONDS = 3600
# A hash from each Study's UID to its location, which is its cluster and namespace.
STUDY_INDEX = "tunefork:homes"


class StudyStore(RedisLog):
    """A study's log, written in the same transaction as its mailboxes."""

    def __init__(self, redis: Redis, uid: str, mailboxes: Mailboxes) -> None:
        super().__init__(redis, uid)
        self.mailboxes = mailboxes
        self._uid = uid
        self._trimmed = mailboxes.first_pending

    async def commit(self, entry: events.Entry | None, replies: Mapping[int, wire.Reply]) -> None:
        """Logs the entry, sends each worker its reply, and removes the processed messages from the inbox."""
        keep_from = self.mailboxes.first_pending
        if entry or replies or keep_from != self._trimmed:
            outgoing = {
                self.mailboxes.outbox(worker): (wire.encode(reply), DISMISSED_OUTBOX_SECONDS * reply.dismissed)
                for worker, reply in replies.items()
            }
            await self.append(events.encode(entry) if entry else b"", self.mailboxes.inbox, keep_from, outgoing)
            self._trimmed = keep_from

    async def register(self, location: str) -> None:
        await self._redis.hset(STUDY_INDEX, self._uid, location)

    async def unregister(self) -> None:
        await self._redis.hdel(STUDY_INDEX, self._uid)

    async def erase(self) -> None:
        await self.mailboxes.close()
        await super().erase()


async def read_study_index(redis: Any) -> dict[str, str]:
    return {uid.decode(): location.decode() for uid, location in (await redis.hgetall(STUDY_INDEX)).items()}


async def stored_lengths(redis: Redis, uids: Sequence[str]) -> dict[str, int]:
    async with redis.pipeline(transaction=False) as batch:
        for uid in uids:
            batch.xlen(log_key(uid))
        return dict(zip(uids, await batch.execute(), strict=True))
