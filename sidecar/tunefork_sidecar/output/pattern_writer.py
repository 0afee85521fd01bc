"""Writes a pattern that captures one chosen number of a line, for an error message to suggest."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tunefork_sidecar.output.pairs import PairReader
from tunefork_sidecar.output.patterns import PatternReader

_MAX_PATTERN_LENGTH = 1024
_CAPTURE = r"[-+.\w]+"
_NUMBER = r"(?<! [\w@.] ) -? (?: \.? [0-9] (?: [0-9.] | [eE] [-+]? [0-9] )*+ | nan \b )"
_PIECE = re.compile(rf"(?P<number> {_NUMBER} ) | (?P<space> \s++ ) | .", re.VERBOSE)
_COUNTER = re.compile(r"\[\s*+[0-9]++/\s*+[0-9]++\]")


class Target(NamedTuple):
    """A number to capture: its line, where the words that name it start, and its own span."""

    line: str
    start: int
    span: tuple[int, int]


class PatternWriter(NamedTuple):
    """Writes entries of `metricsFrom.patterns` for a study with these watched metrics and this resource unit."""

    watched: Sequence[str]
    unit: str | None

    def write(self, metric: str, target: Target, avoid: Sequence[str] = (), *, last_batch: bool = False) -> str | None:
        """The shortest pattern that reads only `target` from its line, and nothing from the lines in `avoid`."""
        number = target.line[slice(*target.span)]
        for source in self._candidates(metric, target, last_batch=last_batch):
            if len(source) > _MAX_PATTERN_LENGTH:
                continue
            reader = PatternReader([source], metric, None)
            found = [pair.number for pair in reader.read(target.line)]
            if found == [number] and not any(map(reader.read, avoid)):
                return source
        return None

    def column(self, metric: str, row: Sequence[str], index: int, separator: str | None) -> str | None:
        """A pattern for one cell in the rows that start as `row` does. No `separator` means white space."""
        if not (group := self._group(metric)):
            return None
        gap, cell = (rf"\s*{_generalised(separator)}\s*", f"[^{separator}]*") if separator else (r"\s+", r"\S+")

        def skip(count: int) -> str:
            return f"(?:{gap}{cell}){{{count}}}" if count > 1 else f"{gap}{cell}" * count

        before = f"{_generalised(row[0])}{skip(index - 1)}{gap}" if index else ""
        return rf"^\s*{before}{group}{skip(len(row) - index - 1)}".replace(r"\s*\s*", r"\s*")

    def step(self, line: str) -> list[str]:
        """A pattern for the step, if the line names one."""
        step = next((pair for pair in PairReader([], self.unit).read(line) if pair.is_step), None)
        if not step or step.may_be_batch or not (self.unit or "").isidentifier():
            return []
        return [rf"{_boundary(line, step.start)}{_generalised(line[step.start : step.span[0]])}(?P<{self.unit}>[\d.]+)"]

    def _group(self, metric: str) -> str | None:
        if len(self.watched) == 1:
            return f"({_CAPTURE})"
        return f"(?P<{metric}>{_CAPTURE})" if metric.isidentifier() else None

    def _candidates(self, metric: str, target: Target, *, last_batch: bool) -> Iterator[str]:
        line, start, (number, end) = target.line, target.start, target.span
        if group := self._group(metric):
            core = _generalised(line[start:number]) + group
        elif (name := line.find(metric, start, number)) >= 0:
            between = _generalised(line[name + len(metric) : number])
            core = f"{_generalised(line[start:name])}(?P<name>{_literal(metric)}){between}(?P<value>{_CAPTURE})"
        else:
            return
        before = line[:start]
        lead = rf"{_boundary(line, start)}{core}"
        if last_batch:
            if not (counters := list(_COUNTER.finditer(before))):
                return
            before = before[: counters[-1].start()]
            lead = rf"\[\s*(?P<batch>\d+)/\s*(?P<last_batch>\d+)\].*{lead}"
        yield lead
        for word in reversed(re.findall(r"\b[^\W\d]\w+", before)[:16]):
            yield rf"\b{word}\b.*{lead}"
        if not last_batch:
            yield f"^{_generalised(before)}{core}"
            yield rf"^{_generalised(before)}{core}{_generalised(line[end:].rstrip())}\s*$"


def describe_setting(patterns: Iterable[str]) -> str:
    """The end of a sentence that suggests these patterns. The list is valid YAML."""
    quoted = ", ".join(f"'{pattern}'" for pattern in dict.fromkeys(patterns))
    return f"set metricsFrom.patterns to [{quoted}]"


def _generalised(text: str) -> str:
    """A pattern for `text`, with any numbers and any amount of space in place of its own."""
    pieces = (
        r"\s*[-+.\w]+" if piece["number"] else r"\s*" if piece["space"] else _literal(piece[0])
        for piece in _PIECE.finditer(text)
    )
    return "".join(pieces).replace(r"\s*\s*", r"\s*")


def _literal(text: str) -> str:
    # A quote would end the YAML string that holds the pattern.
    return re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", text).replace("'", r"\x27")


def _boundary(line: str, start: int) -> str:
    return r"\b" if line[start].isascii() and line[start].isalnum() else ""
