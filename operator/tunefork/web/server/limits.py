"""Gives each user a share of the server, so that a heavy reader delays mostly that reader."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tunefork.web.server.problems import TooMany

PER_SECOND, BURST = 20, 100
AT_ONCE, WAITING = 8, 64


class Share:
    """One user's requests. A token bucket limits their rate."""

    def __init__(self) -> None:
        self._tokens, self._filled_at = float(BURST), time.monotonic()
        self._requests, self._running = 0, asyncio.Semaphore(AT_ONCE)
        # Held while a study is loaded for this user.
        self.loading = asyncio.Lock()

    @property
    def is_unused(self) -> bool:
        return not self._requests and time.monotonic() - self._filled_at > BURST / PER_SECOND

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        now = time.monotonic()
        self._tokens, self._filled_at = min(self._tokens + (now - self._filled_at) * PER_SECOND, BURST), now
        if self._tokens < 1 or self._requests >= AT_ONCE + WAITING:
            raise TooMany(f"a user may make {PER_SECOND} requests a second; close some tabs, or wait a moment")
        self._tokens -= 1
        self._requests += 1
        try:
            async with self._running:
                yield
        finally:
            self._requests -= 1


class Shares:
    """The share of each user who has made a request lately."""

    def __init__(self) -> None:
        self._shares: dict[str | None, Share] = {}

    def of(self, user: str | None) -> Share:
        if user not in self._shares:
            self._shares = {name: each for name, each in self._shares.items() if not each.is_unused} | {user: Share()}
        return self._shares[user]
