"""The sleep of every loop that polls, and that also reacts to events at once."""

import asyncio


async def sleep(seconds: float, wake: asyncio.Event | None = None) -> None:
    """Returns early if `wake` is set, and clears it."""
    wake = wake or asyncio.Event()
    timer = asyncio.get_running_loop().call_later(seconds, wake.set)
    try:
        await wake.wait()
    finally:
        timer.cancel()
    wake.clear()
