"""Turns lines into reports: which numbers are the watched metrics, and which step they belong to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tunefork_sidecar.output import ambiguity
from tunefork_sidecar.output.ambiguity import AmbiguousLine
from tunefork_sidecar.output.duplicates import RankDuplicates, SeenReport, StreamDuplicates
from tunefork_sidecar.output.excerpt import Excerpt
from tunefork_sidecar.output.other_metrics import MAX_METRICS, OtherMetrics, other_metrics_in, take_lines
from tunefork_sidecar.output.pairs import MAX_NAME_LENGTH, Pair, PairReader
from tunefork_sidecar.output.pattern_writer import PatternWriter
from tunefork_sidecar.output.patterns import PatternReader
from tunefork_sidecar.output.progress_bars import PROGRESS_BAR, Line, ProgressBars
from tunefork_sidecar.output.sources import Occurrence, Source, new_fold
from tunefork_sidecar.output.splits import heading_split, split_in_name
from tunefork_sidecar.output.steps import StepCounter

_MAX_KEPT_LINE = 1000
# How much is kept at each end of the lines between two reports, and how far back a heading is looked for.
_UNREAD_BYTES, _HEADING_BYTES = 8 * 1024, 256
_ANY_STEP = re.compile(r"\b(?:epoch|step|iter|iteration|round|update)\W{1,4}[0-9]", re.IGNORECASE)


@dataclass(frozen=True)
class PrintedReport:
    """One report. Values may be NaN or infinite, and several reports may share a step."""

    step: float
    metrics: dict[str, float]
    # The step was counted, not printed, so no later line can change its objectives.
    counted: bool = field(default=False, compare=False)


type Result = PrintedReport | AmbiguousLine


@dataclass
class ReaderState:
    """Everything that a ReportReader remembers. It is saved, so that a restarted sidecar can continue."""

    steps: StepCounter = field(default_factory=StepCounter)
    streams: StreamDuplicates = field(default_factory=StreamDuplicates)
    bars: ProgressBars = field(default_factory=ProgressBars)
    others: OtherMetrics = field(default_factory=OtherMetrics)
    ranks: RankDuplicates = field(default_factory=RankDuplicates)
    folds: dict[str, str] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    # What stdout and stderr have printed since the last report.
    unread: list[Excerpt] = field(default_factory=lambda: [Excerpt(_UNREAD_BYTES, _UNREAD_BYTES) for _ in range(2)])


class _ParsedLine(NamedTuple):
    line: str
    pairs: list[Pair]
    step: Pair | None
    watched: dict[str, Pair]
    # The objectives' numbers, as printed.
    numbers: dict[str, str]


class ReportReader:
    """Reads the lines that may have a watched metric, one at a time."""

    def __init__(
        self, objectives: Sequence[str], watched: Sequence[str], unit: str | None, patterns: Sequence[str]
    ) -> None:
        self.state = ReaderState()
        self._objectives, self._watched, self._unit = objectives, watched, unit
        self._pairs = PairReader(watched, unit)
        self._patterns = PatternReader(patterns, objectives[0], unit) if patterns else None
        self._writer = PatternWriter(watched, unit)
        # A line may give the rest of a watched name elsewhere, as its split or as an enclosing key.
        last_parts = "|".join(re.escape(re.split(r"[./ ](?=.)", name)[-1]) for name in watched)
        self._mention = re.compile(rf"(?<!\w)(?:{last_parts})(?!\w)")
        self._spaced_mention = re.compile(rf"(?:{last_parts})[ \t]++[-+.0-9nNiI]")

    def read(self, stream: int, line: str, *, is_finished_bar: bool) -> list[Result] | None:
        """What a line reports, or None if it has no watched metric."""
        try:
            if not (parsed := self._parse(line, self.state.unread[stream - 1].last(_HEADING_BYTES))):
                return None
            if not parsed.numbers or self._patterns:
                return self._report(stream, parsed)
            current = Line(stream, line, self.state.steps.given(parsed.step), parsed.numbers)
            results: list[Result] = []
            for each in self.state.bars.filter(current, is_finished=is_finished_bar):
                results += self._report(stream, parsed) if each is current else self._report_pending(each)
        except AmbiguousLine as error:
            return [error]
        return results

    def close(self) -> list[Result]:
        """The reports that were waiting for the next line."""
        state = self.state
        results = [result for pending in state.bars.flush() for result in self._report_pending(pending)]
        others = other_metrics_in(self._take_unread(), self._pairs)
        if state.streams.reports and (closing := state.others.after_last(others, self._printed_step)):
            results.append(PrintedReport(state.steps.step, closing))
        return results

    def _parse(self, line: str, earlier_lines: bytes = b"") -> _ParsedLine | None:
        pairs = self._read_pairs(line)
        if pairs and earlier_lines and (heading := heading_split(earlier_lines.decode(errors="replace"))).kind:
            pairs = [
                pair if pair.split.kind or split_in_name(pair.name).kind else pair._replace(split=heading)
                for pair in pairs
            ]
        found = {name: matches for name in self._watched if (matches := self._matches(name, line, pairs))}
        if not (found or (self._patterns and pairs)):
            return None
        steps = [pair for pair in pairs if pair.is_step]
        for name, matches in [*found.items(), (self._unit or "", steps)]:
            # Keyed by repr, under which one NaN equals another.
            if len(matches) > 1 and len(distinct := {repr(pair.value): pair for pair in matches}) > 1:
                first, second, *_ = distinct.values()
                if first.split.kind != second.split.kind:
                    raise ambiguity.two_splits(self._writer, name, Occurrence(line, first), Occurrence(line, second))
                raise ambiguity.two_values(self._writer, name, line, list(distinct.values()))
        watched = {name: matches[0] for name, matches in found.items()}
        numbers = {name: watched[name].number for name in self._objectives if name in watched}
        return _ParsedLine(line, pairs, next(iter(steps), None), watched, numbers)

    def _read_pairs(self, line: str) -> list[Pair]:
        if self._patterns:
            return self._patterns.read(line)
        if not self._mention.search(line):
            return []
        return self._pairs.read(line, spaced=bool(self._spaced_mention.search(line)))

    def _matches(self, name: str, line: str, pairs: list[Pair]) -> list[Pair]:
        """The pairs that are the metric `name`."""
        matches = [pair for pair in pairs if name in (pair.name, pair.full_name)]
        if any(pair.is_spaced for pair in matches):
            separated = [pair for pair in matches if not pair.is_spaced]
            matches = separated or [pair for pair in matches if self._is_a_result(line, pairs, pair)]
        source = self.state.sources.get(name)
        if source is None:
            return matches
        if source.last.pair.name == name and (rival := source.held_out_variant(pairs)):
            raise ambiguity.two_splits(self._writer, name, source.last, Occurrence(line, rival))
        return [pair for pair in matches if source.classify(line, pair) != "other"]

    def _is_a_result(self, line: str, pairs: list[Pair], pair: Pair) -> bool:
        """Whether `loss 0.3` is a result, not prose: its line gives a step or is about held-out data."""
        has_step = pairs[0].is_step if self._unit else _ANY_STEP.search(line)
        return bool(has_step) or pair.is_held_out

    def _report_pending(self, pending: Line) -> list[Result]:
        try:
            parsed = self._parse(pending.text)
            return self._report(pending.stream, parsed) if parsed else []
        except AmbiguousLine as error:
            return [error]

    def _report(self, stream: int, parsed: _ParsedLine) -> list[Result]:
        state, metrics = self.state, self._metrics(parsed)
        given = state.steps.given(parsed.step)
        if not parsed.numbers:
            self._record_sources(parsed.line, parsed.watched)
            return [PrintedReport(state.steps.assign((), parsed.step), metrics)] if metrics else []
        counting = not state.steps.prints_steps
        if original := state.streams.find(stream, given, parsed.numbers, counting=counting):
            return self._report_duplicate(parsed, original, metrics)
        is_other_series = counting and state.steps.is_other_series(given)
        if is_other_series and given is not None and state.streams.repeats_counted(given, parsed.numbers):
            return []
        if state.ranks.is_repeat(parsed.line, parsed.numbers):
            return []
        return self._new_report(stream, parsed, metrics)

    def _new_report(self, stream: int, parsed: _ParsedLine, metrics: dict[str, float]) -> list[Result]:
        state, unread = self.state, self._take_unread()
        self._check_step(parsed, state.steps.given(parsed.step), unread)
        self._record_sources(parsed.line, parsed.watched)
        is_first, previous, printed_before = not state.streams.reports, state.steps.step, self._printed_step
        step = state.steps.assign(parsed.numbers, parsed.step)
        state.streams.add(stream, step, {name: pair.number for name, pair in parsed.watched.items()})

        others = other_metrics_in(unread, self._pairs)
        state.others.reserve([*self._watched, *metrics])
        earlier: dict[str, float] = {}
        if is_first:
            beside = state.others.before_first(others, self._printed_step)
        else:
            earlier, beside = state.others.between(others, printed_before, self._printed_step)
        if previous == step:
            earlier, beside = {}, earlier | beside
        report = PrintedReport(step, metrics | beside, counted=not state.steps.prints_steps)
        return [PrintedReport(previous, earlier), report] if earlier else [report]

    def _report_duplicate(self, parsed: _ParsedLine, original: SeenReport, metrics: dict[str, float]) -> list[Result]:
        """Reports only the metrics that a duplicate adds to its original."""
        state = self.state
        for name, pair in parsed.watched.items():
            source = state.sources.get(name)
            if source and pair.split.kind not in source.kinds and "" in (pair.split.kind, *source.kinds):
                source.kinds.append(pair.split.kind)
        known = {
            *self._objectives,
            *original.numbers,
            *(name for name in state.others.reserved if name not in self._watched),
        }
        new = {name: value for name, value in metrics.items() if name not in known}
        self._record_sources(parsed.line, {name: pair for name, pair in parsed.watched.items() if name in new})
        return [PrintedReport(original.step, new)] if new else []

    def _check_step(self, parsed: _ParsedLine, given: float | None, unread: list[str]) -> None:
        state, name = self.state, next(iter(parsed.numbers))
        fold = None if given is None else new_fold([*unread, parsed.line], state.folds)
        if not (source := state.sources.get(name)):
            return
        seen = Occurrence(parsed.line, parsed.watched[name])
        if source.classify(*seen) == "conflict":
            return  # The split is the cause, and `_record_sources` says so.
        if state.steps.is_other_series(given):
            raise ambiguity.two_series(self._writer, name, source.last, seen)
        if fold and given is not None and given == self._printed_step and fold.word != (self._unit or "").lower():
            raise ambiguity.two_folds(self._unit, name, given, fold, parsed.line)

    def _record_sources(self, line: str, watched: dict[str, Pair]) -> None:
        """Records each watched metric's source. Raises AmbiguousLine if it conflicts with the earlier source."""
        sources = self.state.sources
        for name, pair in watched.items():
            seen = Occurrence(line[:_MAX_KEPT_LINE], pair)
            source = sources.get(name) or sources.setdefault(name, Source(seen, [pair.split.kind]))
            if source.classify(line, pair) == "conflict":
                raise ambiguity.two_splits(self._writer, name, source.last, seen)
            if pair.split.kind in source.kinds:
                source.last = seen
            source.has_separator = source.has_separator or not (pair.is_spaced or PROGRESS_BAR.search(line))

    def _metrics(self, parsed: _ParsedLine) -> dict[str, float]:
        """The watched metrics, and as many of the line's other numbers as fit."""
        watched = {pair: name for name, pair in parsed.watched.items()}
        others = [pair for pair in parsed.pairs if not (pair.is_step or pair in watched)]
        if not any(pair.is_spaced for pair in watched):
            others = [pair for pair in others if not pair.is_spaced]
        # Where the study calls its metric plain `Acc`, the line's `Loss` stays plain too.
        words = {pair.split.word for pair in parsed.pairs if pair.split.word and not pair.split.is_implied}
        is_plain = len(words) < 2 and not any(name.partition(" ")[0] in words for name in parsed.watched)
        values: dict[str, set[str]] = {}
        for pair in others:
            values.setdefault(pair.name if is_plain else pair.full_name, set()).add(repr(pair.value))
        fitting = [
            (name, float(value))
            for name, (value, *differing) in values.items()
            if not differing and len(name) <= MAX_NAME_LENGTH and name not in self._watched
        ]
        metrics = dict(fitting[: MAX_METRICS - len(parsed.watched)])
        return metrics | {name: pair.value for name, pair in parsed.watched.items()}

    @property
    def _printed_step(self) -> float | None:
        return self.state.steps.step if self.state.steps.prints_steps else None

    def _take_unread(self) -> list[str]:
        return [line for unread in self.state.unread for line in take_lines(unread)]
