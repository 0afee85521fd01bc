"""Serves the line protocol to the training program, on a Unix socket."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from pathlib import Path

import msgspec

from tunefork_sidecar import requests, wire
from tunefork_sidecar.barrier import Barrier
from tunefork_sidecar.worker import Worker


def listening_socket(path: Path) -> socket.socket:
    """Creates the socket. A program can connect at once, and gets its answers when `serve` has been called."""
    path.unlink(missing_ok=True)  # A restarted sidecar finds its old one.
    listener = socket.create_server(str(path), family=socket.AF_UNIX)
    path.chmod(0o666)  # In a Pod the trainer may be any user. Locally, the folder is private.
    return listener


class ClientServer:
    """Passes requests to the worker, then calls `on_requests`. Answers are kept until `send_answers` is called."""

    def __init__(self, worker: Worker, on_requests: Callable[[], None]) -> None:
        self._worker = worker
        self._on_requests = on_requests
        self._server: asyncio.Server | None = None
        self._connections: set[_Connection] = set()
        self._reporter: asyncio.Transport | None = None
        self._barrier = Barrier()
        self._answers: list[tuple[asyncio.Transport, bytes]] = []

    async def serve(self, listener: socket.socket) -> None:
        self._server = await asyncio.get_running_loop().create_unix_server(lambda: _Connection(self), sock=listener)

    def close(self) -> None:
        for connection in list(self._connections):
            connection.transport.close()
        if self._server:
            self._server.close()

    def send_answers(self) -> None:
        answers, self._answers = self._answers, []
        for transport, line in answers:
            if not transport.is_closing():
                transport.write(line)
        for connection in self._connections:
            if self._worker.is_backlog_full:
                connection.transport.pause_reading()
            else:
                connection.transport.resume_reading()

    def drain(self) -> None:
        """Reads what a program sent just before it exited, and resets for the next program."""
        for connection in list(self._connections):
            with connection.transport.get_extra_info("socket").dup() as duplicate, contextlib.suppress(OSError):
                while data := duplicate.recv(requests.MAX_LINE):
                    connection.data_received(data)
        self._reporter, self._barrier = None, Barrier()

    def _handle(self, lines: list[bytes], transport: asyncio.Transport) -> None:
        def respond(answer: requests.Answer) -> None:
            self._answers.append((transport, wire.encode(answer) + b"\n"))

        updates = 0
        for line in filter(bytes.strip, lines):
            try:
                request = requests.decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                self._worker.reject(f"it sent a line that is not in the protocol: {error}, in {line[:200]!r}", respond)
                continue
            if isinstance(request, requests.Meet):
                self._barrier.arrive(transport, request)
            elif isinstance(request, requests.Describe):
                respond(self._worker.describe_in_study(request))
            elif isinstance(request, requests.Update):
                self._worker.on_update(request)
                updates += 1
            elif isinstance(request, requests.Hello) or self._may_report(transport):
                self._worker.on_request(request, respond)
            else:
                self._worker.reject("two processes reported at once; report from only one, such as rank 0", respond)
        if updates < len(lines):  # An update waits for a report or a tick, so there is nothing to do for it now.
            self._on_requests()

    def _may_report(self, transport: asyncio.Transport) -> bool:
        """Only one connection may report, since two would be told to save to the same folder."""
        if self._reporter is None or self._reporter.is_closing():
            self._reporter = transport
        return self._reporter is transport


class _Connection(asyncio.Protocol):
    def __init__(self, server: ClientServer) -> None:
        self._server = server
        self._partial = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport = transport
        self._server._connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server._connections.discard(self)
        self._server._barrier.leave(self.transport)

    def data_received(self, data: bytes) -> None:
        *lines, self._partial = (self._partial + data).split(b"\n")
        if len(self._partial) > requests.MAX_LINE:
            lines, self._partial = [*lines, self._partial], b""
        self._server._handle(lines, self.transport)
