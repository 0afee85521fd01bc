"""Feeds a study's loop its trials' messages, at a pace that leaves the operator to the other studies."""

import asyncio
import time
from collections.abc import Callable

from tunefork.engine.events import Warned
from tunefork.engine.inputs import Input, RunGone
from tunefork.operator.redis.mailboxes import Batch, Mailboxes

# Batches to a read, which holds one page of at most 500 messages each. A study past its rate gets small pages.
PAGE, SMALL_PAGE = 100, 1
# A study may run this many seconds' worth of messages ahead of its rate.
BURST_SECONDS = 5
# A long message costs as much as one for each of this many bytes.
BYTES_PER_MESSAGE = 1000


class Intake:
    """`rate` gives the messages a second that the study may have now, or None for no limit."""

    def __init__(self, mailboxes: Mailboxes, rate: Callable[[], int | None], wake: Callable[[], None]) -> None:
        # When the messages that `gather` last gave were read, or None if it gave none.
        self.heard_at: float | None = None
        self._mailboxes = mailboxes
        self._rate = rate
        self._wake = wake
        self._paid_until = 0.0
        self._was_slowed = False
        self._held: list[tuple[bytes, list[RunGone]]] = []
        self._reading = self._read_next()

    async def gather(self, verdicts: list[RunGone]) -> list[Input]:
        """What has arrived. A verdict on a Pod is held until the Pod's last words have been given."""
        inputs = self._arrived()
        if verdicts:
            self._held.append((b"+", verdicts))
        held, self._held = self._held, []
        for last_words, waiting in held:
            if untaken := await self._mailboxes.last_untaken(last_words):
                self._held.append((untaken, waiting))
            else:
                inputs += waiting
        return inputs

    def _arrived(self) -> list[Input]:
        self.heard_at = None
        if not self._reading.done():
            return []
        batches, read_at = self._reading.result()
        messages, problem = self._mailboxes.take(batches)
        inputs: list[Input] = [*messages, *([Warned("BadMessage", problem[:500])] if problem else [])]
        if rate := self._rate():
            size = sum(len(value) for _, fields in batches for value in fields.values())
            cost = max(len(messages), len(batches), size / BYTES_PER_MESSAGE) / rate
            # Capped, so that one huge page of rubbish does not silence the study for long.
            self._paid_until = min(max(self._paid_until, read_at) + cost, read_at + 6 * BURST_SECONDS)
            if self._paid_until - read_at > BURST_SECONDS and not self._was_slowed:
                self._was_slowed = True
                inputs.append(Warned("RateLimited", f"its trials sent over {rate} reports a second, and were slowed"))
        self.heard_at = read_at if messages else None
        self._reading = self._read_next()
        return inputs

    def _read_next(self) -> asyncio.Task[tuple[list[Batch], float]]:
        reading = asyncio.create_task(self._read())
        reading.add_done_callback(lambda _: self._wake())
        return reading

    async def _read(self) -> tuple[list[Batch], float]:
        ahead = self._paid_until - time.monotonic()
        if ahead > BURST_SECONDS:
            await asyncio.sleep(ahead - BURST_SECONDS)
        return await self._mailboxes.read(SMALL_PAGE if ahead > 1 else PAGE), time.monotonic()

    def close(self) -> None:
        if not self._reading.cancel():
            self._reading.exception()  # Or asyncio would log it as never retrieved.
