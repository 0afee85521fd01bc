"""Splits what `follow.sh` prints into each file's records.

A record is its length in 8 bytes, that length's checksum, its data, and the data's checksum.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

import google_crc32c

# A larger record is a graph, a video or the like, and is skipped without being held in memory.
MAX_RECORD_BYTES = 4 * 1024 * 1024
_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")


class DamagedFile(ValueError):
    """Its argument is the file's path."""


@dataclass
class _File:
    # How much of it has come, the start of a record that has not all come, and what is left of one that is skipped.
    position: int = 0
    partial: bytes = b""
    to_skip: int = 0


@dataclass
class EventStream:
    """All of its state is in its fields, so that a restarted sidecar can continue."""

    files: dict[str, _File] = field(default_factory=dict)
    # A file that was not read, since it may be another trial's.
    unmarked: str | None = None
    unfinished_line: bytes = b""
    # The piece that is arriving: its file, the offset of its next byte, and how many bytes are left.
    path: str = ""
    offset: int = 0
    left: int = 0

    def feed(self, data: bytes) -> Iterator[tuple[str, bytes] | None]:
        """Yields each whole record with its file's path, and None at the end of each look at the folder."""
        data, self.unfinished_line = self.unfinished_line + data, b""
        while data:
            if self.left:
                piece, data = data[: self.left], data[self.left :]
                yield from self._records(piece)
                self.offset, self.left = self.offset + len(piece), self.left - len(piece)
                continue
            line, is_whole, data = data.partition(b"\n")
            if not is_whole:
                self.unfinished_line = line
            elif not line:
                yield None
            else:
                offset, length, self.path = line.decode(errors="replace").split(" ", 2)
                self.offset, self.left = int(offset), int(length)
                self.unmarked = self.path if self.offset < 0 else self.unmarked

    def _records(self, piece: bytes) -> Iterator[tuple[str, bytes]]:
        file = self.files.setdefault(self.path, _File())
        if self.offset > file.position:
            raise DamagedFile(self.path)
        new = piece[file.position - self.offset :]  # A file that was missing from one look is sent again.
        data, start = file.partial + new, file.to_skip
        file.position += len(new)
        while start + _HEADER.size <= len(data):
            length, checksum = _HEADER.unpack_from(data, start)
            self._check(data[start : start + 8], checksum)
            end = start + _HEADER.size + length
            if length <= MAX_RECORD_BYTES:
                if end + _FOOTER.size > len(data):
                    break
                record = data[start + _HEADER.size : end]
                self._check(record, *_FOOTER.unpack_from(data, end))
                yield self.path, record
            start = end + _FOOTER.size
        file.partial, file.to_skip = data[start:], max(start - len(data), 0)

    def _check(self, data: bytes, stored: int) -> None:
        crc = google_crc32c.value(data)
        if ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF != stored:
            raise DamagedFile(self.path)
