"""The entry point of the pipeline: it takes a trainer's output as bytes, and returns reports."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from tunefork_sidecar.output.advice import Advisor
from tunefork_sidecar.output.excerpt import Excerpt
from tunefork_sidecar.output.multiline_json import JsonJoiner
from tunefork_sidecar.output.reports import ReaderState, ReportReader, Result
from tunefork_sidecar.output.terminal import FINISHED_BAR, MAX_LINE_BYTES, LineBuffer, visible_text

_STDOUT, _STDERR = 1, 2
# How much of the output is kept for error messages. Colour codes make the raw tail longer than its visible text.
_HEAD_BYTES, _RAW_TAIL_BYTES, _TAIL_BYTES = 256 * 1024, 64 * 1024, 16 * 1024


@dataclass
class _Snapshot:
    reader: ReaderState
    unfinished_lines: list[bytes]
    joiners: list[JsonJoiner]


class OutputParser:
    """Reads the `objectives`, and the further metrics in `also`, from a trainer's stdout and stderr."""

    def __init__(
        self, objectives: Sequence[str], also: Sequence[str], unit: str | None, patterns: Sequence[str] = ()
    ) -> None:
        self._watched = tuple(dict.fromkeys([*objectives, *also]))
        self._unit, self._patterns = unit, patterns
        self._reader = ReportReader(objectives, self._watched, unit, patterns)
        # A user's pattern may match any line, so no line is skipped.
        self._substrings = [[b""]] if patterns else [_required_substrings(name) for name in self._watched]
        self._buffers = {stream: LineBuffer(unit=None if patterns else unit) for stream in (_STDOUT, _STDERR)}
        self._joiners = [JsonJoiner(), JsonJoiner()]
        self._excerpt = Excerpt(_HEAD_BYTES, _RAW_TAIL_BYTES)

    def feed(self, stream: int, data: bytes) -> list[Result]:
        """Reads the next bytes of stream 1 (stdout) or 2 (stderr). An AmbiguousLine is returned, not raised."""
        lines = self._buffers[stream].feed(data)
        self._excerpt.add(lines, 0, len(lines))
        return self._read_lines(stream, lines)

    def close(self) -> list[Result]:
        """Ends the output: reads each stream's unfinished line, and anything that was waiting for the next line."""
        unfinished = [stream for stream, buffer in self._buffers.items() if buffer.unfinished]
        results = [result for stream in unfinished for result in self.feed(stream, b"\n")]
        unclosed = [stream for stream, joiner in enumerate(self._joiners, 1) if joiner.unfinished]
        results += [result for stream in unclosed for result in self._read_lines(stream, b"\n")]
        return results + self._reader.close()

    def tail(self) -> str:
        """The last 16 KiB of both streams, as a terminal would show them."""
        return self._render(self._excerpt.last(_RAW_TAIL_BYTES)).encode()[-_TAIL_BYTES:].decode(errors="ignore")

    def names_seen(self) -> list[str]:
        """If a watched metric was never read, up to 20 names that would work as the metric, in order of appearance."""
        return list(self._advisor().names) if self._missing() else []

    def advice(self) -> dict[str, str]:
        """For each watched metric that was never read, the most similar line and patterns that read it."""
        if not (missing := self._missing()):
            return {}
        advisor = self._advisor()
        return {metric: advice for metric in missing if (advice := advisor.advice(metric))}

    def snapshot(self) -> dict[str, Any]:
        """The state, as JSON, from which a new parser can continue at the same byte offsets. It leaves out the tail."""
        lines = [buffer.unfinished for buffer in self._buffers.values()]
        snapshot: dict[str, Any] = msgspec.to_builtins(_Snapshot(self._reader.state, lines, self._joiners))
        return snapshot

    def restore(self, snapshot: dict[str, Any]) -> None:
        saved = msgspec.convert(snapshot, _Snapshot)
        self._reader.state, self._joiners = saved.reader, saved.joiners
        for buffer, line in zip(self._buffers.values(), saved.unfinished_lines, strict=True):
            buffer.unfinished = line

    def _read_lines(self, stream: int, lines: bytes) -> list[Result]:
        if self._patterns:
            unread = Excerpt(0, 0)  # With patterns, nothing else is read from the output.
        else:
            unread, lines = self._reader.state.unread[stream - 1], self._joiners[stream - 1].feed(lines)
        results: list[Result] = []
        position = 0
        for start, line in self._candidates(lines):
            unread.add(lines, position, start)
            found = self._reader.read(stream, visible_text(line), is_finished_bar=line.endswith(FINISHED_BAR))
            position = start if found is None else start + len(line) + 1
            results += found or ()
        unread.add(lines, position, len(lines))
        return results

    def _candidates(self, lines: bytes) -> list[tuple[int, bytes]]:
        """The lines that may hold a watched name, with their offsets. The rest are not split or decoded here."""
        by_offset: dict[int, bytes] = {}
        for longest, *others in self._substrings:
            if not all(substring in lines for substring in others):
                continue
            end = -1
            while (hit := lines.find(longest, end + 1)) >= 0 and (end := lines.find(b"\n", hit)) >= 0:
                start = lines.rfind(b"\n", 0, hit) + 1
                line = lines[start:end]
                if len(line) <= MAX_LINE_BYTES and all(substring in line for substring in others):
                    by_offset[start] = line
        return sorted(by_offset.items())

    def _render(self, lines: bytes) -> str:
        """The visible text of these lines, followed by each stream's unfinished line."""
        lines += b"\n".join(buffer.unfinished for buffer in self._buffers.values() if buffer.unfinished)
        return "\n".join(map(visible_text, lines.split(b"\n")))

    def _missing(self) -> list[str]:
        return [name for name in self._watched if name not in self._reader.state.sources]

    def _advisor(self) -> Advisor:
        output = self._render(self._excerpt.whole_lines())
        if not self._patterns:
            output = JsonJoiner().feed(f"{output}\n\n".encode()).decode(errors="ignore")
        return Advisor(output, self._watched, self._unit, self._patterns, self._dry_run)

    def _dry_run(self, metrics: Sequence[str], patterns: Sequence[str], output: str) -> list[Result]:
        parser = OutputParser(metrics[:1], metrics[1:], self._unit, patterns)
        return parser.feed(_STDOUT, output.encode()) + parser.close()


def _required_substrings(name: str) -> list[bytes]:
    """What a line must contain to report `name`, longest first. Nested JSON prints the parts separately."""
    parts = re.findall(rb"[^./ ]+", name.encode()) or [name.encode()]
    return sorted(parts, key=len, reverse=True)
