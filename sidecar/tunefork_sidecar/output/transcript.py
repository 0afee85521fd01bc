"""Keeps the two ends of the output, raw, so that rendering costs nothing until a trial needs explaining."""

from collections.abc import Iterable

from tunefork_sidecar.output.terminal import shown

_HEAD_BYTES = 256 * 1024
_TAIL_BYTES = 16 * 1024
# Colour codes take room in the raw bytes and none once shown.
_RAW_TAIL_BYTES = 4 * _TAIL_BYTES


class Transcript:
    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._length = 0

    def add(self, lines: bytes) -> None:
        self._length += len(lines)
        self._head += lines[: _HEAD_BYTES - len(self._head)]
        self._tail += lines[-_RAW_TAIL_BYTES:]
        del self._tail[:-_RAW_TAIL_BYTES]

    def ends(self, unfinished: Iterable[bytes]) -> str:
        """The whole lines at the start and at the end of the output, each once."""
        beyond_head = self._length - len(self._head)
        if beyond_head <= len(self._tail):
            lines = self._head + self._tail[len(self._tail) - beyond_head :]
        else:
            lines = self._head[: self._head.rfind(b"\n") + 1] + self._tail.partition(b"\n")[2]
        return _render(bytes(lines) + b"\n".join(filter(None, unfinished)))

    def tail(self, unfinished: Iterable[bytes]) -> str:
        text = _render(bytes(self._tail) + b"\n".join(filter(None, unfinished)))
        return text.encode()[-_TAIL_BYTES:].decode(errors="ignore")


def _render(lines: bytes) -> str:
    return "\n".join(map(shown, lines.split(b"\n")))
