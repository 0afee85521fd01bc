"""Reads the messages of a study's trials, at a limited rate, so that one study cannot slow down the others."""

import asyncio
from collections.abc import Callable

from tunefork.engine.events import Warned
from tunefork.engine.inputs import Input, RunGone
from tunefork.operator.clock import Clock
from tunefork.operator.redis.mailboxes import Batch, Mailboxes

# Batches in one read, each of at most 500 messages. A study that is over its rate gets small pages.
PAGE, SMALL_PAGE = 100, 1
# A study may get this many seconds' worth of messages ahead of its rate.
BURST_SECONDS = 5
# A long message counts as one message for each of this many bytes.
BYTES_PER_MESSAGE = 1000


class InboxReader:
    """Reads ahead in the background. `rate` returns the messages a second that are allowed now, or None for any."""

    def __init__(
        self, mailboxes: Mailboxes, clock: Clock, rate: Callable[[], int | None], on_read: Callable[[], None]
    ) -> None:
        # When the messages that `take` last returned were read, or None if it returned none.
        self.read_at: float | None = None
        self._mailboxes = mailboxes
        self._clock = clock
        self._rate = rate
        self._on_read = on_read
        # When the messages that were read so far would have been finished at the allowed rate.
        self._busy_until = 0.0
        self._has_warned = False
        # Ended runs, each with the ID of the last batch that must be processed first.
        self._delayed: list[tuple[bytes, list[RunGone]]] = []
        self._reading = self._read_next()

    async def take(self, ended_runs: list[RunGone]) -> list[Input]:
        """Returns what has arrived. A run's end is returned only after the messages that its Pod had already sent."""
        inputs = self._arrived()
        delayed, self._delayed = self._delayed + ([(b"+", ended_runs)] if ended_runs else []), []
        for last_id, runs in delayed:
            if pending_id := await self._mailboxes.last_pending(last_id):
                self._delayed.append((pending_id, runs))
            else:
                inputs += runs
        return inputs

    def _arrived(self) -> list[Input]:
        self.read_at = None
        if not self._reading.done():
            return []
        batches, read_at = self._reading.result()
        messages, problem = self._mailboxes.take(batches)
        inputs: list[Input] = [*messages, *([Warned("BadMessage", problem[:500])] if problem else [])]
        if rate := self._rate():
            size = sum(len(value) for _, fields in batches for value in fields.values())
            cost = max(len(messages), len(batches), size / BYTES_PER_MESSAGE) / rate
            # Capped, so that one huge invalid page does not block the study for long.
            self._busy_until = min(max(self._busy_until, read_at) + cost, read_at + 6 * BURST_SECONDS)
            if self._busy_until - read_at > BURST_SECONDS and not self._has_warned:
                self._has_warned = True
                message = f"its trials sent over {rate} reports a second, so reports were delayed; report less often"
                inputs.append(Warned("RateLimited", message))
        self.read_at = read_at if messages else None
        self._reading = self._read_next()
        return inputs

    def _read_next(self) -> asyncio.Task[tuple[list[Batch], float]]:
        reading = asyncio.create_task(self._read())
        reading.add_done_callback(lambda _: self._on_read())
        return reading

    async def _read(self) -> tuple[list[Batch], float]:
        ahead = self._busy_until - self._clock.monotonic()
        if ahead > BURST_SECONDS:
            await self._clock.sleep(ahead - BURST_SECONDS)
        return await self._mailboxes.read(SMALL_PAGE if ahead > 1 else PAGE), self._clock.monotonic()

    def close(self) -> None:
        if not self._reading.cancel():
            self._reading.exception()  # Otherwise asyncio logs it as never retrieved.
