"""Turns lines into reports: which numbers are the watched metrics, and which step they belong to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tunefork_sidecar.output import refusals
from tunefork_sidecar.output.bars import Bars, Line, is_bar
from tunefork_sidecar.output.echoes import Echoes, Report
from tunefork_sidecar.output.extras import MAX_METRICS, Extras, Unread, extras_in
from tunefork_sidecar.output.pairs import MAX_NAME_LENGTH, Pair, PairReader
from tunefork_sidecar.output.pattern_writer import PatternWriter
from tunefork_sidecar.output.patterns import PatternReader
from tunefork_sidecar.output.ranks import Ranks
from tunefork_sidecar.output.refusals import AmbiguousLine
from tunefork_sidecar.output.sources import Rounds, Sighting, Source
from tunefork_sidecar.output.splits import heading_split, named_split
from tunefork_sidecar.output.steps import StepCounter

_KEPT_OF_A_LINE = 1000
_ANY_STEP = re.compile(r"\b(?:epoch|step|iter|iteration|round|update)\W{1,4}[0-9]", re.IGNORECASE)


@dataclass(frozen=True)
class Printed:
    """One report. Values may be NaN or infinite, and several reports may share a step."""

    step: float
    metrics: dict[str, float]
    # The step was counted, not printed, so no later line can change its objectives.
    counted: bool = field(default=False, compare=False)


type Result = Printed | AmbiguousLine


@dataclass
class ReaderState:
    steps: StepCounter = field(default_factory=StepCounter)
    echoes: Echoes = field(default_factory=Echoes)
    bars: Bars = field(default_factory=Bars)
    extras: Extras = field(default_factory=Extras)
    ranks: Ranks = field(default_factory=Ranks)
    rounds: Rounds = field(default_factory=Rounds)
    sources: dict[str, Source] = field(default_factory=dict)
    # For stdout and stderr.
    unread: list[Unread] = field(default_factory=lambda: [Unread(), Unread()])


@dataclass
class _Reading:
    """What one line says."""

    line: str
    pairs: list[Pair]
    step: Pair | None
    watched: dict[str, Pair]
    # The objectives' numbers, as printed.
    numbers: dict[str, str]


class ReportReader:
    def __init__(
        self, objectives: Sequence[str], watched: Sequence[str], unit: str | None, patterns: Sequence[str]
    ) -> None:
        self.state = ReaderState()
        self._objectives, self._watched, self._unit = objectives, watched, unit
        self._pairs = PairReader(watched, unit)
        self._patterns = PatternReader(patterns, objectives[0], unit) if patterns else None
        self._writer = PatternWriter(watched, unit)
        # A line may give the rest of a watched name elsewhere, as its split or as an enclosing key.
        last_words = "|".join(re.escape(re.split(r"[./ ](?=.)", name)[-1]) for name in watched)
        self._mention = re.compile(rf"(?<!\w)(?:{last_words})(?!\w)")
        self._spaced_mention = re.compile(rf"(?:{last_words})[ \t]++[-+.0-9nNiI]")

    def read(self, stream: int, line: str, *, is_finished_bar: bool) -> list[Result] | None:
        """What a line reports, or None if it has no watched metric."""
        try:
            reading = self._reading(line, self.state.unread[stream - 1].last_lines())
            if reading is None:
                return None
            if not reading.numbers or self._patterns:
                return self._report(stream, reading)
            current = Line(stream, line, self.state.steps.given(reading.step), reading.numbers)
            results: list[Result] = []
            for each in self.state.bars.admit(current, is_finished=is_finished_bar):
                results += self._report(stream, reading) if each is current else self._report_held(each)
        except AmbiguousLine as refusal:
            return [refusal]
        return results

    def close(self) -> list[Result]:
        """What was waiting for a next line."""
        state = self.state
        results = [result for held in state.bars.release() for result in self._report_held(held)]
        extras = extras_in(self._take_unread(), self._pairs)
        if state.echoes.reports and (closing := state.extras.after_last(extras, self._printed_step)):
            results.append(Printed(state.steps.step, closing))
        return results

    def _reading(self, line: str, earlier_lines: str = "") -> _Reading | None:
        pairs = self._read_pairs(line)
        if pairs and (heading := heading_split(earlier_lines)).data:
            pairs = [
                pair if pair.split.data or named_split(pair.name).data else pair._replace(split=heading)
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
                if first.split.data != second.split.data:
                    raise refusals.two_splits(self._writer, name, Sighting(line, first), Sighting(line, second))
                raise refusals.two_values(self._writer, name, line, list(distinct.values()))
        watched = {name: matches[0] for name, matches in found.items()}
        numbers = {name: watched[name].number for name in self._objectives if name in watched}
        return _Reading(line, pairs, next(iter(steps), None), watched, numbers)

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
            tied = [pair for pair in matches if not pair.is_spaced]
            matches = tied or [pair for pair in matches if self._is_a_result(line, pairs, pair)]
        source = self.state.sources.get(name)
        if source is None:
            return matches
        if source.last.pair.name == name and (rival := source.rival_among(pairs)):
            raise refusals.two_splits(self._writer, name, source.last, Sighting(line, rival))
        return [pair for pair in matches if source.judge(line, pair) != "other"]

    def _is_a_result(self, line: str, pairs: list[Pair], pair: Pair) -> bool:
        """Whether `loss 0.3` is more than a mention: its line gives a step, or is about held-out data."""
        has_step = pairs[0].is_step if self._unit else _ANY_STEP.search(line)
        return bool(has_step) or pair.is_held_out

    def _report_held(self, held: Line) -> list[Result]:
        try:
            reading = self._reading(held.text)
            return self._report(held.stream, reading) if reading else []
        except AmbiguousLine as refusal:
            return [refusal]

    def _report(self, stream: int, reading: _Reading) -> list[Result]:
        state, metrics = self.state, self._metrics(reading)
        given = state.steps.given(reading.step)
        if not reading.numbers:
            self._accept(reading)
            return [Printed(state.steps.place((), reading.step), metrics)] if metrics else []
        counting = not state.steps.program_gives_steps
        if repeated := state.echoes.repeated(stream, given, reading.numbers, counting=counting):
            return self._echo(reading, repeated, metrics)
        if (
            counting
            and given is not None
            and state.steps.mixes_series(given)
            and state.echoes.quotes(given, reading.numbers)
        ):
            return []
        if state.ranks.is_repeat(reading.line, reading.numbers):
            return []

        unread = self._take_unread()
        self._check_step(reading, given, unread)
        self._accept(reading)
        is_first, previous, printed_before = not state.echoes.reports, state.steps.step, self._printed_step
        step = state.steps.place(reading.numbers, reading.step)
        state.echoes.add(stream, step, {name: pair.number for name, pair in reading.watched.items()})

        extras = extras_in(unread, self._pairs)
        state.extras.reserve([*self._watched, *metrics])
        earlier: dict[str, float] = {}
        if is_first:
            beside = state.extras.before_first(extras, self._printed_step)
        else:
            earlier, beside = state.extras.between(extras, printed_before, self._printed_step)
        if previous == step:
            earlier, beside = {}, earlier | beside
        report = Printed(step, metrics | beside, counted=not state.steps.program_gives_steps)
        return [Printed(previous, earlier), report] if earlier else [report]

    def _echo(self, reading: _Reading, repeated: Report, metrics: dict[str, float]) -> list[Result]:
        """Only what the first line did not have."""
        state = self.state
        for name, pair in reading.watched.items():
            source = state.sources.get(name)
            if source and pair.split.data not in source.data and "" in (pair.split.data, *source.data):
                source.data.append(pair.split.data)
        known = {
            *self._objectives,
            *repeated.numbers,
            *(name for name in state.extras.taken if name not in self._watched),
        }
        new = {name: value for name, value in metrics.items() if name not in known}
        constraints = {name: pair for name, pair in reading.watched.items() if name in new}
        self._accept(_Reading(reading.line, [], None, constraints, {}))
        return [Printed(repeated.step, new)] if new else []

    def _check_step(self, reading: _Reading, given: float | None, unread: list[str]) -> None:
        state, name = self.state, next(iter(reading.numbers))
        begun = None if given is None else state.rounds.begun([*unread, reading.line])
        if not (source := state.sources.get(name)):
            return
        seen = Sighting(reading.line, reading.watched[name])
        if source.judge(*seen) == "conflict":
            return  # The split is the cause, and `_accept` says so.
        if state.steps.mixes_series(given):
            raise refusals.two_series(self._writer, name, source.last, seen)
        if begun and given is not None and given == self._printed_step and begun.word != (self._unit or "").lower():
            raise refusals.two_rounds(self._unit, name, given, begun, reading.line)

    def _accept(self, reading: _Reading) -> None:
        """Notes where each watched metric came from. Raises if that is not where it came from before."""
        sources = self.state.sources
        for name, pair in reading.watched.items():
            seen = Sighting(reading.line[:_KEPT_OF_A_LINE], pair)
            source = sources.get(name) or sources.setdefault(name, Source(seen, [pair.split.data]))
            if source.judge(reading.line, pair) == "conflict":
                raise refusals.two_splits(self._writer, name, source.last, seen)
            if pair.split.data in source.data:
                source.last = seen
            source.is_tied = source.is_tied or not (pair.is_spaced or is_bar(reading.line))

    def _metrics(self, reading: _Reading) -> dict[str, float]:
        """The watched metrics, and as many of the line's other numbers as fit."""
        watched = {pair: name for name, pair in reading.watched.items()}
        others = [pair for pair in reading.pairs if not (pair.is_step or pair in watched)]
        if not any(pair.is_spaced for pair in watched):
            others = [pair for pair in others if not pair.is_spaced]
        # Where the study calls its metric plain `Acc`, the line's `Loss` stays plain too.
        words = {pair.split.word for pair in reading.pairs if pair.split.word and not pair.split.is_implied}
        is_plain = len(words) < 2 and not any(name.partition(" ")[0] in words for name in reading.watched)
        values: dict[str, set[str]] = {}
        for pair in others:
            values.setdefault(pair.name if is_plain else pair.full_name, set()).add(repr(pair.value))
        fitting = [
            (name, float(value))
            for name, (value, *differing) in values.items()
            if not differing and len(name) <= MAX_NAME_LENGTH and name not in self._watched
        ]
        metrics = dict(fitting[: MAX_METRICS - len(reading.watched)])
        return metrics | {name: pair.value for name, pair in reading.watched.items()}

    @property
    def _printed_step(self) -> float | None:
        return self.state.steps.step if self.state.steps.program_gives_steps else None

    def _take_unread(self) -> list[str]:
        return [line for unread in self.state.unread for line in unread.take()]
