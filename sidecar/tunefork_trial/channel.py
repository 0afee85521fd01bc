"""The connection to the sidecar. It reconnects if the sidecar restarts."""

from __future__ import annotations

import json
import os
import socket
import threading
import time
from typing import Any, BinaryIO

# Longer than the kubelet's longest pause between restarts of a container.
RECONNECT_SECONDS = 360
HELLO = {"op": "hello", "version": 1}

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Channel:
    """Sends JSON lines, and sends the unanswered ones again after it reconnects."""

    def __init__(self) -> None:
        if "TUNEFORK_SOCKET" not in os.environ:
            raise RuntimeError("this program is not running as a trial; start it with `tunefork run` or as a Study")
        self._path = os.environ["TUNEFORK_SOCKET"]
        self._lock = threading.Lock()
        self._serial = 0
        self._connection: tuple[socket.socket, BinaryIO] | None = None
        # Lines since the last answer, which a restarted sidecar may not have seen.
        self._unconfirmed: list[bytes] = []

    def __enter__(self) -> Channel:
        return self

    def __exit__(self, *error: object) -> None:
        for end in self._connection or ():
            end.close()

    def tell(self, request: dict[str, Any]) -> None:
        """Sends a line that has no answer."""
        with self._lock:
            if "metrics" in request:
                # Taken from the clock, so that it also rises from one process of a trial to the next.
                self._serial = max(self._serial + 1, time.monotonic_ns())
                request = {**request, "serial": self._serial}
            line = _encode(request).encode() + b"\n"
            self._unconfirmed.append(line)
            try:
                if self._connection:
                    self._connection[0].sendall(line)
                    return
            except OSError:
                pass
            self._reconnect()

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        self.tell(request)
        with self._lock:
            while not (line := self._read()).endswith(b"\n"):
                self._reconnect()
            self._unconfirmed.clear()
        answer: dict[str, Any] = json.loads(line)
        if answer["do"] == "error":
            raise ValueError(answer["message"])
        return answer

    def _read(self) -> bytes:
        try:
            return self._connection[1].readline() if self._connection else b""
        except OSError:
            return b""

    def _reconnect(self) -> None:
        deadline = time.monotonic() + RECONNECT_SECONDS
        for end in self._connection or ():
            end.close()
        while True:
            connection = socket.socket(socket.AF_UNIX)
            try:
                connection.connect(self._path)
                connection.sendall(b"".join(self._unconfirmed))
            except OSError as error:
                connection.close()
                if time.monotonic() > deadline:
                    raise ConnectionError(f"cannot reach Tunefork's sidecar at {self._path}: {error}") from error
                time.sleep(0.02)
            else:
                self._connection = connection, connection.makefile("rb")
                return
