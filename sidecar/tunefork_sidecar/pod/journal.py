"""Saves the sidecar's state on the Pod's emptyDir, so that a restart neither loses nor repeats a message."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from tunefork_sidecar.outbox import EncodedMessage
from tunefork_sidecar.worker import WorkerState

_Messages = Iterable[EncodedMessage]
COMPACT_AT = 4 * 1024 * 1024


class Record(Struct):
    """The whole state, the offsets in the output files, and the messages that are new since the last record."""

    worker: WorkerState
    offsets: list[int]
    messages: list[tuple[int, int, Raw]]


class Journal:
    """An append-only file with one record a line. It is rewritten after every COMPACT_AT bytes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("ab", buffering=0)
        # The first write starts a fresh file, which also drops a line that a kill left incomplete.
        self._bytes_left = 0

    def read(self) -> tuple[Record | None, list[EncodedMessage]]:
        record, unacked = None, []
        with self._path.open("rb") as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    record = msgspec.json.decode(line, type=Record)
                    unacked += [(run, seq, bytes(encoded)) for run, seq, encoded in record.messages]
        return record, unacked

    def write(self, worker: WorkerState, offsets: list[int], new: _Messages, unacked: _Messages) -> None:
        messages = [(run, seq, Raw(encoded)) for run, seq, encoded in (new if self._bytes_left > 0 else unacked)]
        line = msgspec.json.encode(Record(worker, offsets, messages)) + b"\n"
        if self._bytes_left > 0:
            self._bytes_left -= self._file.write(line)
            return
        draft = self._path.with_suffix(".new")
        draft.write_bytes(line)
        draft.replace(self._path)
        self._file.close()
        self._file, self._bytes_left = self._path.open("ab", buffering=0), COMPACT_AT
