"""Sends the spooled output to the operator's HTTP port, which puts it in the archive. The trainer never waits."""

import asyncio
import hmac
import sys
import time
from collections.abc import AsyncIterator
from compression import zstd
from contextlib import asynccontextmanager, closing
from urllib.parse import urlsplit

from tunefork_sidecar.pod import TOKEN_HEADER
from tunefork_sidecar.pod.spool import Spool
from tunefork_sidecar.sleep import sleep

# How often to look for new output, and to try again. After a piece is stored, the operator says how long to wait.
LOOK_SECONDS, RETRY_SECONDS = 1, 1
CONNECT_SECONDS, REQUEST_SECONDS = 3, 30
# An ending Pod gives up when no piece has been stored for the first of these times, or after the second.
STALLED_SECONDS, FLUSH_SECONDS = 5, 20
# The operator is up, and will not take the output: the token is wrong, the Study is gone, or there is no room.
_REFUSALS = (400, 403, 404, 507)


def write_token(redis_password: str, mailbox: str) -> str:
    """Proves that a sidecar is the study's, with no further Secret. It can only add output, and fetch code."""
    return hmac.new(redis_password.encode(), f"output:{mailbox}".encode(), "sha256").hexdigest()


class Sender:
    """Sends one piece at a time."""

    def __init__(self, spool: Spool, url: str, token: str, rank: int) -> None:
        self.spool = spool
        self._address, self._token, self._rank = urlsplit(url), token, rank
        self._wakeup = asyncio.Event()
        self._is_refused = False
        self._stored_at = 0.0
        self._problem = ""
        spool.on_end = self._wakeup.set

    @property
    def is_behind(self) -> bool:
        """Whether there is output that waiting could still save."""
        return self.spool.has_unsent and not self._is_refused

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Sends in the background. Leaving the block sends what is left."""
        task = asyncio.create_task(self._send_forever())
        try:
            yield
            self._wakeup.set()
            self._stored_at = began = time.monotonic()
            while self.is_behind and time.monotonic() < min(self._stored_at + STALLED_SECONDS, began + FLUSH_SECONDS):
                await asyncio.sleep(0.01)
        finally:
            task.cancel()

    async def _send_forever(self) -> None:
        while True:
            try:
                pause = await self._send_unsent()
            except (OSError, ValueError) as error:
                pause = 10 * RETRY_SECONDS if self._is_refused else RETRY_SECONDS
                if (problem := str(error) or "timed out") != self._problem:
                    self._problem = problem
                    sys.stderr.write(f"cannot send the output to {self._address.netloc}, and will retry: {problem}\n")
            await sleep(pause, self._wakeup)

    async def _send_unsent(self) -> float:
        """Returns how long to pause."""
        pause: float = LOOK_SECONDS
        for trial, piece in self.spool.unsent():
            if (data := self.spool.read(piece)) is not None:
                async with asyncio.timeout(REQUEST_SECONDS):
                    answer = await self._put(f"{trial}.{self._rank}/{piece.name}", zstd.compress(data))
                pause, self._stored_at = LOOK_SECONDS if piece.is_last else float(answer), time.monotonic()
                self.spool.mark_sent(piece)
        return pause

    async def _put(self, path: str, body: bytes) -> bytes:
        """Uses plain streams, since an HTTP library would add many megabytes to every Pod."""
        async with asyncio.timeout(CONNECT_SECONDS):
            reader, writer = await asyncio.open_connection(self._address.hostname, self._address.port)
        with closing(writer):
            headers = f"Host: {self._address.netloc}\r\n{TOKEN_HEADER}: {self._token}\r\nContent-Length: {len(body)}"
            writer.write(f"PUT {self._address.path}/{path} HTTP/1.0\r\n{headers}\r\n\r\n".encode() + body)
            head, _, answer = (await reader.read()).partition(b"\r\n\r\n")
        if not head:
            raise ConnectionError("the connection was closed")
        status = int(head.partition(b" ")[2][:3])
        self._is_refused = status in _REFUSALS
        if status != 200:
            raise ConnectionError(f"{status}: {answer.decode(errors='replace'):.300}")
        return answer
