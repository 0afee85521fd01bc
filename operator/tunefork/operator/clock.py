"""The operator's only source of time. Tests replace it with a clock that they advance by hand."""

import asyncio
import contextlib
import time


class Clock:
    now = staticmethod(time.time)
    monotonic = staticmethod(time.monotonic)

    async def sleep(self, seconds: float, wake: asyncio.Event | None = None) -> None:
        """Returns early if `wake` is set, and clears it."""
        wake = wake or asyncio.Event()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(wake.wait(), seconds)
        wake.clear()
