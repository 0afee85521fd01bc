"""Keeps an eye on Redis, apart from any study's loop: whether it is there, has room, and who is filling it."""

import asyncio
import logging
import time
from typing import Any

from redis import RedisError
from redis.exceptions import OutOfMemoryError

from tunefork.operator import metrics
from tunefork.operator.services import Services

LOOK_SECONDS = 0.5
READMIT_SECONDS = 30
# Redis has no quota for a user. Past this many bytes unread, a study's trials may not write until half is read.
MAX_INBOX = 16_000_000
# One this large is thrown away if it stalls everyone, or cannot be kept from growing.
HOPELESS_INBOX = 8 * MAX_INBOX
# Each inbox's bytes, in one call.
_SIZES = """#!lua flags=no-writes
local sizes = {}
for i, key in ipairs(KEYS) do sizes[i] = redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0) or 0 end
return sizes
"""
logger = logging.getLogger(__name__)


class RedisWatch:
    def __init__(self, services: Services, on_return: asyncio.Event) -> None:
        self._services = services
        self._redis: Any = services.redis
        self._on_return = on_return
        self._sizes = services.redis.register_script(_SIZES)
        self._muted: set[str] = set()
        self._is_up: bool | None = None
        self._readmit_at = 0.0

    async def run(self) -> None:
        while True:
            try:
                await self._look()
                is_up = True
            except (RedisError, OSError) as error:
                is_up = False
                if self._is_up is not False:
                    logger.warning("Redis is away: %s", error)
            if is_up and self._is_up is False:
                logger.info("Redis is back")
                self._readmit_at = 0
                self._on_return.set()
            self._is_up = is_up
            metrics.REDIS_UP.set(is_up)
            await asyncio.sleep(LOOK_SECONDS)

    async def _look(self) -> None:
        services = self._services
        services.redis_is_full = await self._is_full()
        metrics.REDIS_FULL.set(services.redis_is_full)
        if is_due := time.monotonic() >= self._readmit_at:
            memory = await self._redis.info("memory")
            metrics.REDIS_USED.set(memory["used_memory"])
            metrics.REDIS_LIMIT.set(memory.get("maxmemory", 0))
            self._readmit_at = time.monotonic() + READMIT_SECONDS
        serving = dict(services.serving)
        self._muted &= serving.keys()
        sizes = await self._sizes([each.inbox for each in serving.values()])
        for (uid, mailboxes), size in zip(serving.items(), sizes, strict=True):
            if size > HOPELESS_INBOX and (services.redis_is_full or services.settings.redis.trial_username):
                await mailboxes.discard_inbox()
            was_muted = uid in self._muted
            is_muted = size > MAX_INBOX / (2 if was_muted else 1)
            if is_muted and not was_muted:
                logger.warning("a study's trials are flooding Redis, and must wait", extra={"uid": uid, "bytes": size})
            if (is_due or is_muted or was_muted) and uid in services.serving:
                await mailboxes.admit(services.settings.redis_password_of(uid), may_write=not is_muted)
            self._muted = self._muted | {uid} if is_muted else self._muted - {uid}

    async def _is_full(self) -> bool:
        """Asks for a write that has no effect, since only a refusal is sure to mean the same on every service."""
        try:
            await self._redis.set("tunefork:never-set", "", xx=True)
        except OutOfMemoryError:
            return True
        return False
