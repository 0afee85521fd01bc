"""Joins the parts: bytes in, reports out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from tunefork_sidecar.output.advice import Advisor
from tunefork_sidecar.output.extras import Unread
from tunefork_sidecar.output.indented import IndentedJson
from tunefork_sidecar.output.reports import ReaderState, ReportReader, Result
from tunefork_sidecar.output.terminal import FINISHED_BAR, MAX_LINE_BYTES, LineBuffer, shown
from tunefork_sidecar.output.transcript import Transcript

_STDOUT, _STDERR = 1, 2


@dataclass
class _Snapshot:
    reader: ReaderState
    # By stream, the unfinished line and the unfinished JSON object.
    lines: list[bytes]
    objects: list[bytes]


class OutputParser:
    """Reads the `objectives`, and the further metrics in `also`, from a trainer's stdout and stderr."""

    def __init__(
        self, objectives: Sequence[str], also: Sequence[str], unit: str | None, patterns: Sequence[str] = ()
    ) -> None:
        self._watched = tuple(dict.fromkeys([*objectives, *also]))
        self._unit, self._patterns = unit, patterns
        self._reader = ReportReader(objectives, self._watched, unit, patterns)
        # Whatever a user's own pattern captures is wanted, and it may be on any line.
        self._needles = [[b""]] if patterns else [_needles(name) for name in self._watched]
        self._buffers = {stream: LineBuffer(unit=None if patterns else unit) for stream in (_STDOUT, _STDERR)}
        self._objects = {_STDOUT: IndentedJson(), _STDERR: IndentedJson()}
        self._transcript = Transcript()

    def feed(self, stream: int, data: bytes) -> list[Result]:
        """Read the next bytes of stream 1 (stdout) or 2 (stderr). Ambiguity is returned, not raised."""
        lines = self._buffers[stream].feed(data)
        self._transcript.add(lines)
        return self._read_lines(stream, lines)

    def close(self) -> list[Result]:
        """Read the last line of each stream, if no newline ended it, and whatever waited for a next line."""
        unfinished = [stream for stream, buffer in self._buffers.items() if buffer.unfinished]
        results = [result for stream in unfinished for result in self.feed(stream, b"\n")]
        unclosed = [stream for stream, held in self._objects.items() if held.unfinished]
        results += [result for stream in unclosed for result in self._read_lines(stream, b"\n")]
        return results + self._reader.close()

    def tail(self) -> str:
        """The last 16 KiB of both streams, as a terminal would show them."""
        return self._transcript.tail(buffer.unfinished for buffer in self._buffers.values())

    def names_seen(self) -> list[str]:
        """If a watched metric was never read, up to 20 names that would have been, in order of appearance."""
        return list(self._advisor().names) if self._missing() else []

    def advice(self) -> dict[str, str]:
        """For each watched metric that was never read, the nearest line and the patterns that would read it."""
        if not (missing := self._missing()):
            return {}
        advisor = self._advisor()
        return {metric: advice for metric in missing if (advice := advisor.advice(metric))}

    def snapshot(self) -> dict[str, Any]:
        """The JSON from which a new parser can go on at the same byte offsets. The tail is not in it."""
        lines = [buffer.unfinished for buffer in self._buffers.values()]
        objects = [bytes(held.unfinished) for held in self._objects.values()]
        snapshot: dict[str, Any] = msgspec.to_builtins(_Snapshot(self._reader.state, lines, objects))
        return snapshot

    def restore(self, snapshot: dict[str, Any]) -> None:
        saved = msgspec.convert(snapshot, _Snapshot)
        self._reader.state = saved.reader
        for stream, line, unclosed in zip(self._buffers, saved.lines, saved.objects, strict=True):
            self._buffers[stream].unfinished = line
            self._objects[stream] = IndentedJson(unclosed)

    def _read_lines(self, stream: int, lines: bytes) -> list[Result]:
        if self._patterns:
            return self._read_candidates(stream, lines, Unread())
        return self._read_candidates(stream, self._objects[stream].feed(lines), self._reader.state.unread[stream - 1])

    def _read_candidates(self, stream: int, lines: bytes, unread: Unread) -> list[Result]:
        results: list[Result] = []
        position = 0
        for start, line in self._candidates(lines):
            unread.add(lines, position, start)
            found = self._reader.read(stream, shown(line), is_finished_bar=line.endswith(FINISHED_BAR))
            position = start if found is None else start + len(line) + 1
            results += found or ()
        unread.add(lines, position, len(lines))
        return results

    def _candidates(self, lines: bytes) -> list[tuple[int, bytes]]:
        """The lines that may hold a watched name, with their offsets. The rest are not split or decoded here."""
        by_offset: dict[int, bytes] = {}
        for longest, *others in self._needles:
            if not all(needle in lines for needle in others):
                continue
            end = -1
            while (hit := lines.find(longest, end + 1)) >= 0 and (end := lines.find(b"\n", hit)) >= 0:
                start = lines.rfind(b"\n", 0, hit) + 1
                line = lines[start:end]
                if len(line) <= MAX_LINE_BYTES and all(needle in line for needle in others):
                    by_offset[start] = line
        return sorted(by_offset.items())

    def _missing(self) -> list[str]:
        return [name for name in self._watched if name not in self._reader.state.sources]

    def _advisor(self) -> Advisor:
        ends = self._transcript.ends(buffer.unfinished for buffer in self._buffers.values())
        if not self._patterns:
            ends = IndentedJson().feed(f"{ends}\n\n".encode()).decode(errors="ignore")
        return Advisor(ends, self._watched, self._unit, self._patterns, self._rehearse)

    def _rehearse(self, metrics: Sequence[str], patterns: Sequence[str], output: str) -> list[Result]:
        parser = OutputParser(metrics[:1], metrics[1:], self._unit, patterns)
        return parser.feed(_STDOUT, output.encode()) + parser.close()


def _needles(name: str) -> list[bytes]:
    """What a line must contain to report `name`, longest first. Nested JSON prints the parts apart."""
    parts = re.findall(rb"[^./ ]+", name.encode()) or [name.encode()]
    return sorted(parts, key=len, reverse=True)
