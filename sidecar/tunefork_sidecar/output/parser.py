"""Joins the parts: bytes in, reports out."""

import re
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from difflib import SequenceMatcher
from typing import Any

from tunefork_sidecar.output.indented import IndentedJson
from tunefork_sidecar.output.pairs import MAX_NAME_LENGTH, Pair, PairReader
from tunefork_sidecar.output.patterns import PatternReader
from tunefork_sidecar.output.steps import StepCounter
from tunefork_sidecar.output.terminal import MAX_LINE_BYTES, LineBuffer, shown
from tunefork_sidecar.output.transcript import Transcript

_MAX_METRICS = 64
_MAX_NAMES_SEEN = 20
_STDOUT, _STDERR = 1, 2


@dataclass(frozen=True)
class Printed:
    """What one line reported. Values may be NaN or infinite, and several lines may share a step."""

    step: float
    metrics: dict[str, float]
    # The step was counted, not printed, so no later line can change its objectives.
    counted: bool = field(default=False, compare=False)


class AmbiguousLine(ValueError):
    """A line gave different values for one watched metric, or for the step."""


class OutputParser:
    """Reads the `objectives`, and the further metrics in `also`, from a trainer's stdout and stderr."""

    def __init__(
        self, objectives: Sequence[str], also: Sequence[str], unit: str | None, patterns: Sequence[str] = ()
    ) -> None:
        self._objectives = tuple(objectives)
        self._watched = tuple(dict.fromkeys([*objectives, *also]))
        # Whatever a user's own pattern captures is wanted, and it may be on any line.
        self._has_patterns = bool(patterns)
        self._pairs = PatternReader(patterns, objectives[0], unit) if patterns else PairReader(self._watched, unit)
        self._needles = [[b""]] if patterns else [_needles(name) for name in self._watched]
        self._buffers = {_STDOUT: LineBuffer(), _STDERR: LineBuffer()}
        self._objects = {_STDOUT: IndentedJson(), _STDERR: IndentedJson()}
        self._steps = StepCounter()
        self._transcript = Transcript()

    def feed(self, stream: int, data: bytes) -> list[Printed | AmbiguousLine]:
        """Read the next bytes of stream 1 (stdout) or 2 (stderr). Ambiguity is returned, not raised."""
        lines = self._buffers[stream].feed(data)
        self._transcript.add(lines)
        return self._read_lines(stream, lines)

    def _read_lines(self, stream: int, lines: bytes) -> list[Printed | AmbiguousLine]:
        if not self._has_patterns:
            lines = self._objects[stream].feed(lines)
        results = (self._read(stream, shown(line)) for line in self._candidates(lines))
        return [result for result in results if result is not None]

    def close(self) -> list[Printed | AmbiguousLine]:
        """Read the last line of each stream, if no newline ended it."""
        unfinished = [stream for stream, buffer in self._buffers.items() if buffer.unfinished]
        results = [result for stream in unfinished for result in self.feed(stream, b"\n")]
        unclosed = [stream for stream, held in self._objects.items() if held.unfinished]
        return results + [result for stream in unclosed for result in self._read_lines(stream, b"\n")]

    def tail(self) -> str:
        """The last 16 KiB of both streams, as a terminal would show them."""
        return self._transcript.tail(buffer.unfinished for buffer in self._buffers.values())

    def names_seen(self) -> list[str]:
        """Up to 20 metric names from the start and the end of the output, in order of appearance."""
        ends = f"{self._transcript.head()}\n\n{self.tail()}\n\n".encode()
        joined = ends if self._has_patterns else IndentedJson().feed(ends)
        lines = dict.fromkeys(joined.decode(errors="ignore").split("\n"))
        seen = dict.fromkeys(pair.name for line in lines for pair in self._pairs.read(line) if not pair.is_step)
        names = [name for name in seen if len(name) <= MAX_NAME_LENGTH]
        # A dump of settings must not crowd out the name that the user meant.
        closest = set(sorted(names, key=self._likeness, reverse=True)[:_MAX_NAMES_SEEN])
        return [name for name in names if name in closest]

    def advice(self) -> dict[str, str]:
        """For each watched metric that was never read, what came closest."""
        return {}

    def snapshot(self) -> dict[str, Any]:
        """The JSON from which a new parser can go on at the same byte offsets. The tail is not in it."""
        holders: list[LineBuffer | IndentedJson] = [*self._buffers.values(), *self._objects.values()]
        unfinished = [b64encode(holder.unfinished).decode() for holder in holders]
        return {"steps": asdict(self._steps), "unfinished": unfinished}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._steps = StepCounter(**deepcopy(snapshot["steps"]))
        unfinished = map(b64decode, snapshot["unfinished"])
        self._buffers = {stream: LineBuffer(next(unfinished)) for stream in self._buffers}
        self._objects = {stream: IndentedJson(next(unfinished)) for stream in self._objects}

    def _candidates(self, lines: bytes) -> list[bytes]:
        """The lines that may hold a watched name. The rest are never split or decoded."""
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
        return [by_offset[start] for start in sorted(by_offset)]

    def _read(self, stream: int, line: str) -> Printed | AmbiguousLine | None:
        # Keyed by repr, under which one NaN equals another.
        by_name: defaultdict[str, dict[str, Pair]] = defaultdict(dict)
        steps: dict[float, Pair] = {}
        for pair in self._pairs.read(line):
            if pair.is_step:
                steps.setdefault(pair.value, pair)
            if not pair.is_step or pair.name in self._watched:
                by_name[pair.name].setdefault(repr(pair.value), pair)
        watched = [name for name in self._watched if name in by_name]
        if not (watched or self._has_patterns):
            return None
        for matches in [*(by_name[name].values() for name in watched), steps.values()]:
            if len(matches) > 1:
                return _ambiguous(list(matches), line)

        metrics: dict[str, float] = {}
        room = _MAX_METRICS - len(watched)
        for name, found in by_name.items():
            pair, *differing = found.values()
            if name in watched:
                metrics[name] = pair.value
            elif room > 0 and not differing and len(name) <= MAX_NAME_LENGTH:
                metrics[name] = pair.value
                room -= 1
        if not metrics:
            return None
        objectives = {name: metrics[name] for name in self._objectives if name in metrics}
        step = self._steps.place(stream, objectives, next(iter(steps), None))
        return Printed(step, metrics, counted=bool(objectives) and not self._steps.program_gives_steps)

    def _likeness(self, name: str) -> float:
        ratios = (SequenceMatcher(None, name.lower(), wanted.lower()).quick_ratio() for wanted in self._watched)
        return max(ratios, default=0.0)


def _needles(name: str) -> list[bytes]:
    """What a line must contain to report `name`, longest first. Nested JSON prints the parts apart."""
    parts = re.findall(rb"[^./ ]+", name.encode()) or [name.encode()]
    return sorted(parts, key=len, reverse=True)


def _ambiguous(matches: list[Pair], line: str) -> AmbiguousLine:
    name = matches[0].name
    found = " and ".join(f"`{_clip(match.text, 160)}`" for match in matches[:4])
    return AmbiguousLine(
        f"One line gives {len(matches)} different values for {name}: {found}. "
        f"The line is `{_clip(line, 300)}`. Print each under a name of its own, "
        f"so that only one is called {name}, or report through tunefork_trial."
    )


def _clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "..."
