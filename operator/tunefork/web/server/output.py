"""Reads a range of a trial's output."""

from collections.abc import Iterable

from msgspec import Struct

from tunefork.engine.trial import Run
from tunefork.results.formatting import as_shown
from tunefork.results.output import Chunk, Stitcher
from tunefork.results.source import Source

RANGE_BYTES = 256 * 1024
# In UTF-8, every byte of a character but its first.
_CONTINUATIONS = bytes(range(0x80, 0xC0))


class Range(Struct):
    """The bytes from `start` to `end` of an output of `size` bytes, as a terminal would show them."""

    start: int
    end: int
    size: int
    text: str


def read_range(source: Source, run: Run, rank: int, stored: int, start: int, end: int | None) -> Range:
    """`stored` is where the stored output ends. A negative `start` counts from the end, and moves to a line's start."""
    # With nothing stored, there may still be the last lines in the log, or a Pod's log.
    unstored = None if stored else list(source.output(run, rank))
    size = max((offset + len(data) for offset, data in unstored or ()), default=stored)
    first = max(size + start, 0) if start < 0 else start
    parts = _collect(source.output(run, rank, first) if unstored is None else unstored, first, end)
    size = max([size, *(offset + len(data) for offset, data in parts)])
    if excess := max(sum(len(data) for _, data in parts) - RANGE_BYTES, 0):
        offset, data = parts[-1]
        parts[-1] = offset, _cut(data, len(data) - excess)
    if first and parts and parts[0][0] == first:
        data = parts[0][1]
        rest = (start < 0 and data.partition(b"\n")[2]) or data[:3].lstrip(_CONTINUATIONS) + data[3:]
        first += len(data) - len(rest)
        parts[0] = first, rest
    stitcher = Stitcher(first)
    text = as_shown(b"".join(stitcher.join(parts)))
    last = stitcher.position if excess or end is None else max(stitcher.position, min(end, size))
    return Range(first, last, size, text)


def _collect(chunks: Iterable[Chunk], start: int, end: int | None) -> list[Chunk]:
    """The parts of the range, joined wherever no gap is between them. It stops once they exceed RANGE_BYTES."""
    parts: list[tuple[int, bytearray]] = []
    position, total = start, 0
    for offset, whole in chunks:
        if end is not None and max(offset, position) >= end:
            break
        data = whole[max(position - offset, 0) : None if end is None else end - offset]
        if offset > position or not parts:
            position = max(offset, position)
            parts.append((position, bytearray()))
        parts[-1][1].extend(data)
        position, total = position + len(data), total + len(data)
        if total > RANGE_BYTES:
            break
    return [(offset, bytes(data)) for offset, data in parts if data or offset > start]


def _cut(data: bytes, most: int) -> bytes:
    """The whole lines that fit, or if none does the whole characters."""
    starts = (at for at in range(most, max(most - 4, -1), -1) if data[at] not in _CONTINUATIONS)
    return data[: data.rfind(b"\n", 0, most) + 1 or next(starts, most)]
