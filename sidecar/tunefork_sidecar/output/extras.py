"""Collects the metrics that a trainer prints on lines without an objective.

Those lines are kept unread, and only the first and last few between two reports are ever parsed. So a flood of
output costs nearly nothing, and adds at most one report to each report of the objective.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tunefork_sidecar.output.pairs import MAX_NAME_LENGTH, Pair, PairReader
from tunefork_sidecar.output.splits import has_spaced_measure, is_measure
from tunefork_sidecar.output.terminal import shown

MAX_METRICS = 64
_KEPT_BYTES, _KEPT_LINES, _RECENT_BYTES = 8 * 1024, 32, 256
# Digits that are part of a name, as in `top5`, stay.
_NUMBER = re.compile(rb"[ =:\[(/'\"\t][ -]{0,12}+[0-9][-+0-9.:e]*+")
_SETTINGS = re.compile(
    r"\b(?:namespace|args|arguments|config|configuration|settings|options|(?:h|hyper)param\w*)\b", re.I
)
_WARNING = re.compile(r"Warning\b|\bWARN")
_MOST_IN_A_RESULT = 40


def lists_settings(line: str, pairs: Collection[Pair]) -> bool:
    """Whether a line says that it lists settings, or is a long list with hardly a measure of quality in it."""
    if len(pairs) > _MOST_IN_A_RESULT:
        return 4 * sum(is_measure(pair.name) for pair in pairs) < len(pairs)
    return bool(_SETTINGS.search(line))


def shape(lines: bytes) -> bytes:
    """The lines without their numbers. Lines of one shape come from one print statement."""
    return _NUMBER.sub(b" ", lines)


@dataclass
class Unread:
    """The start and the end of what one stream has printed since the last report."""

    head: bytes = b""
    tail: bytes = b""
    has_gap: bool = False

    def add(self, lines: bytes, start: int, end: int) -> None:
        rest = min(end, start + _KEPT_BYTES - len(self.head))
        self.head += lines[start:rest]
        self.has_gap |= len(self.tail) + end - rest > _KEPT_BYTES
        self.tail = (self.tail + lines[max(rest, end - _KEPT_BYTES) : end])[-_KEPT_BYTES:]

    def last_lines(self) -> str:
        return (self.head[-_RECENT_BYTES:] + self.tail[-_RECENT_BYTES:])[-_RECENT_BYTES:].decode(errors="replace")

    def take(self) -> list[str]:
        """The first and the last line of each shape, in order."""
        if not self.head:
            return []
        if self.has_gap:
            lines = self.head.split(b"\n")[:-1] + self.tail.split(b"\n")[1:-1]
        else:
            lines = (self.head + self.tail).split(b"\n")[:-1]
        self.head, self.tail, self.has_gap = b"", b"", False
        del lines[_KEPT_LINES:-_KEPT_LINES]
        shapes = shape(b"\n".join(lines)).split(b"\n")
        last = {each: index for index, each in enumerate(shapes)}
        first = {each: shapes.index(each) for each in last}
        return [shown(lines[index]) for index in sorted({*first.values(), *last.values()}) if lines]


class Extra(NamedTuple):
    name: str
    value: float
    step: float | None
    # It is a result by its name or by its line's step, and so no setting.
    is_result: bool


def extras_in(lines: Iterable[str], reader: PairReader) -> list[Extra]:
    extras = []
    for line in lines:
        pairs = reader.read(line, spaced=has_spaced_measure(line))
        steps = {pair.value for pair in pairs if pair.is_step and not pair.may_be_batch}
        if len(steps) > 1 or not pairs or lists_settings(line, pairs) or _WARNING.search(line):
            continue
        step = next(iter(steps), None)
        numbers: dict[str, set[str]] = {}
        for pair in pairs:
            is_mention = pair.is_spaced and not (is_measure(pair.name) and (steps or pair.is_held_out))
            is_code = line[pair.start - 1 : pair.start] == "`"
            if not (pair.is_step or is_mention or is_code):
                numbers.setdefault(pair.full_name, set()).add(pair.number)
        for name, (number, *differing) in numbers.items():
            is_result = step is not None or (is_measure(name) and not number.isdigit())
            if not differing and len(name) <= MAX_NAME_LENGTH:
                extras.append(Extra(name, float(number), step, is_result))
    return extras


@dataclass
class Extras:
    """Decides which step each belongs to."""

    recorded: list[str] = field(default_factory=list)
    # Those that have come between two reports, and so belong to every step.
    recurring: list[str] = field(default_factory=list)
    # The names that the trainer prints before a step's objective, and those that it prints on the objective's line.
    leading: list[str] = field(default_factory=list)
    taken: list[str] = field(default_factory=list)

    def reserve(self, names: Collection[str]) -> None:
        """No other line may replace what was printed under these names."""
        self.taken += [name for name in names if name not in self.taken][: 2 * MAX_METRICS - len(self.taken)]

    def before_first(self, extras: list[Extra], step: float | None) -> dict[str, float]:
        """What belongs to the first report. The settings that a trainer lists as it starts do not."""
        self.leading = list(dict.fromkeys(each.name for each in reversed(extras)))[: 2 * MAX_METRICS]
        return self._record(each for each in extras if each.is_result and not _is_past(each, step))

    def between(
        self, extras: list[Extra], previous: float | None, step: float | None
    ) -> tuple[dict[str, float], dict[str, float]]:
        """What belongs to the previous report, and what to the new one. Counted steps are given as None."""
        earlier: list[Extra] = []
        later: list[Extra] = []
        for each in extras:
            if each.step is None or previous is None or step is None:
                (later if each.name in self.leading else earlier).append(each)
            elif each.step == previous:
                earlier.append(each)
            elif previous < each.step <= step:
                later.append(each)
        with_previous, with_new = self._record(earlier), self._record(later)
        self.recurring = list(dict.fromkeys([*self.recurring, *with_previous, *with_new]))
        return with_previous, with_new

    def after_last(self, extras: list[Extra], step: float | None) -> dict[str, float]:
        """What belongs to the last report."""
        return self._record(each for each in extras if self._is_closing(each, step))

    def _is_closing(self, extra: Extra, step: float | None) -> bool:
        """It is not, if it begins a step that never ended, or is one of the settings once more."""
        if extra.name not in self.recurring:
            return extra.name not in self.leading or extra.name in self.recorded
        if extra.step is None or step is None:
            return extra.name not in self.leading
        return extra.step <= step

    def _record(self, extras: Iterable[Extra]) -> dict[str, float]:
        metrics = {}
        for each in extras:
            if each.name in self.taken:
                continue
            if each.name not in self.recorded and len(self.recorded) < MAX_METRICS:
                self.recorded.append(each.name)
            if each.name in self.recorded:
                metrics[each.name] = each.value
        return metrics


def _is_past(extra: Extra, step: float | None) -> bool:
    return extra.step is not None and step is not None and extra.step > step
