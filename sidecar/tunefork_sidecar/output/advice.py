"""Explains a metric that was never read. Each name and pattern is tried on the output before it is offered."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from tunefork_sidecar.output.extras import lists_settings, shape
from tunefork_sidecar.output.pairs import MAX_NAME_LENGTH, Pair, PairReader
from tunefork_sidecar.output.pattern_writer import PatternWriter, Target, as_setting
from tunefork_sidecar.output.patterns import PatternReader
from tunefork_sidecar.output.qualifiers import best
from tunefork_sidecar.output.refusals import quoted
from tunefork_sidecar.output.reports import Printed, Result
from tunefork_sidecar.output.splits import TRAINING, VALIDATION, is_measure, named_split, splits_of
from tunefork_sidecar.output.values import BAR, NUMBER

_MAX_NAMES, _MAX_TRIED = 20, 40
_ALIKE = 0.8
_MAX_LINES, _MAX_LINE_LENGTH = 400, 4096
_NUMBER = re.compile(NUMBER, re.VERBOSE)
_BAR = re.compile(rf"(?<! \s ) :? \s*+ [0-9]++ {BAR} .*", re.VERBOSE)
# From a name to its number: punctuation and a few short words, as in `| loss | 0.3 |` and `accuracy is 0.9`.
_TO_NUMBER = re.compile(
    rf"""
    (?: \ ? \( [^()]{{1,16}} \) )?
    (?: [^\w.-]++ (?: (?: is | was | of | now | at | reached | on | the | \w+ \ (?: set | data ) ) [^\w.-]++ )*+
      | \ -+>?\ )
    (?P<first> {NUMBER} ) (?! \w | [,:] [0-9] | \ ?/\ ?[0-9] | {BAR} )
    (?: %? \ *+ (?: (?P<arrow> -+> | \u2192 ) | [(\[] [A-Za-z.:=]*+ )
        \ *+ (?P<second> {NUMBER} ) (?(arrow) | %? \ *+ [,)\]] )
    )?
    """,
    re.VERBOSE,
)

# Reads the given lines with these watched metrics and patterns.
type Rehearsal = Callable[[Sequence[str], Sequence[str], str], list[Result]]


class _Mention(NamedTuple):
    """A place where a name is followed by a number."""

    line: str
    start: int
    number: re.Match[str]
    data: str
    # It follows the word `best`.
    is_record: bool

    @property
    def kind(self) -> tuple[str, bool, bool]:
        return self.data, self.is_record, bool(self.number["second"])

    def preference(self) -> tuple[bool, ...]:
        """Validation data is the likeliest to be meant, and a lone number is likelier than one of a pair."""
        is_alone = not self.number["second"]
        return self.data != TRAINING, is_alone, self.data == VALIDATION, bool(self.data), "EMA" not in self.data


class _Offer(NamedTuple):
    line: str
    patterns: list[str]
    # What the patterns read, where the line has a second candidate.
    what: str = "it"


class Advisor:
    def __init__(
        self, output: str, watched: Sequence[str], unit: str | None, patterns: Sequence[str], rehearse: Rehearsal
    ) -> None:
        self._lines = _sample(output.split("\n"))
        self._watched, self._patterns, self._rehearse = watched, patterns, rehearse
        self._writer = PatternWriter(watched, unit)
        self._unit = unit

    @cached_property
    def names(self) -> dict[str, str]:
        """Names that work as a metric, in order of appearance, each with a line that has it."""
        seen: dict[tuple[str, str], str] = {}
        for line in self._lines:
            pairs = self._pairs(line)
            for pair in () if lists_settings(line, pairs) else pairs:
                is_prose = pair.is_spaced and not is_measure(pair.name) and self._likeness(pair.name) < _ALIKE
                if not (pair.is_step or is_prose) and len(pair.full_name) <= MAX_NAME_LENGTH:
                    seen.setdefault((pair.name, pair.full_name), line)
        # A dump of settings must not crowd out the name that the user meant.
        closest = sorted(seen, key=lambda names: self._likeness(names[1]), reverse=True)
        likeliest = closest[:1] + sorted(closest[1:], key=lambda names: not is_measure(names[0]))
        working: dict[tuple[str, str], str] = {}
        for names in likeliest[:_MAX_TRIED]:
            if len(working) < _MAX_NAMES and (name := next(filter(self._works, dict.fromkeys(names)), None)):
                working[names] = name
        return {working[names]: line for names, line in seen.items() if names in working}

    def advice(self, metric: str) -> str | None:
        offers = [] if self._patterns else self._working_offers(metric)
        line = offers[0].line if offers else self._nearest_line(metric)
        if line is None:
            return None
        remedies = "".join(f" To read {offer.what}, {as_setting(offer.patterns)}." for offer in offers)
        return f"The nearest line is {quoted(line)}.{remedies}"

    def _pairs(self, line: str) -> list[Pair]:
        if self._patterns:
            return self._pattern_reader.read(line)
        return self._pair_reader.read(line, spaced=True)

    @cached_property
    def _pattern_reader(self) -> PatternReader:
        return PatternReader(self._patterns, self._watched[0], self._unit)

    @cached_property
    def _pair_reader(self) -> PairReader:
        return PairReader([], self._unit)

    def _works(self, name: str) -> bool:
        return self._reads([name], self._patterns)

    def _reads(self, metrics: Sequence[str], patterns: Sequence[str]) -> bool:
        results = self._rehearse(metrics, patterns, "\n".join(self._lines))
        reports = [result for result in results if isinstance(result, Printed)]
        read = {name for report in reports for name, value in report.metrics.items() if math.isfinite(value)}
        return len(reports) == len(results) and read.issuperset(metrics)

    def _likeness(self, name: str) -> float:
        return max((_ratio(name, wanted) for wanted in self._watched), default=0.0)

    def _nearest_line(self, metric: str) -> str | None:
        with_numbers = [line for line in self._lines if re.search("[0-9]", line)]
        for spelling in _spellings(metric):
            if line := next((line for line in reversed(with_numbers) if spelling.search(line)), None):
                return line
        if self.names:
            return self.names[max(self.names, key=lambda name: _ratio(name, metric))]
        return next(reversed(with_numbers or self._lines), None)

    def _working_offers(self, metric: str) -> list[_Offer]:
        # Patterns replace the built-in reading, so the other watched metrics need one each.
        others = [self._offers(name) for name in self._watched if name != metric]
        if not all(others):
            return []
        rest = [pattern for offers in others for pattern in offers[0].patterns]
        whole = [offer._replace(patterns=[*offer.patterns, *rest]) for offer in self._offers(metric)]
        return [offer for offer in whole if self._reads(self._watched, list(dict.fromkeys(offer.patterns)))]

    def _offers(self, metric: str) -> list[_Offer]:
        for spelling in _spellings(metric):
            if offers := list(self._after_name(metric, spelling)) or list(self._under_name(metric, spelling)):
                return offers
        return []

    def _after_name(self, metric: str, spelling: re.Pattern[str]) -> Iterator[_Offer]:
        mentions = [
            _Mention(line, name.start(), number, _data(line, name, number), bool(best(line[: name.start()])))
            for line in self._lines
            for name in spelling.finditer(line)
            if (number := _TO_NUMBER.match(line, name.end()))
        ]
        # Stable-Baselines3 prints `eval/mean_reward` as `mean_reward`, under the heading `eval/`.
        heading = metric.rpartition("/")[0]
        has_heading = heading and any(f"{heading}/ " in line for line in self._lines)
        wanted = "" if has_heading else named_split(metric).data
        if not (fitting := [each for each in mentions if wanted in ("", each.data) and not each.is_record]):
            return
        chosen = max(reversed(fitting), key=_Mention.preference)
        line, start, number = chosen.line, chosen.start, chosen.number
        avoid = [each.line for each in mentions if each.kind != chosen.kind and each.line != line]
        step = self._writer.step(line)
        choices = {"first": "it"}
        if number["second"] and number["arrow"]:
            choices = {"second": "the new value"}
        elif number["second"]:
            average = Target(line, start, number.span("second"))
            if not step and (pattern := self._writer.write(metric, average, avoid, last_batch=True)):
                yield _Offer(line, [pattern], "the average in brackets at the last batch")
                return
            choices = {"second": "the number in brackets, if that is the average", "first": "the number before it"}
        for group, what in choices.items():
            if pattern := self._writer.write(metric, Target(line, start, number.span(group)), avoid):
                yield _Offer(line, [pattern, *step], what)

    def _under_name(self, metric: str, spelling: re.Pattern[str]) -> Iterator[_Offer]:
        """For a table, or CSV."""
        rows = [line for line in self._lines if re.search(r"\w", line)]
        for header, row in pairwise(rows):
            separator = next((each for each in "|,\u2502" if each in _BAR.sub("", header)), None)
            titles, cells = ([cell.strip() for cell in _BAR.sub("", line).split(separator)] for line in (header, row))
            index = next((at for at, title in enumerate(titles) if spelling.fullmatch(title.rstrip(")"))), None)
            if index is None or len(cells) != len(titles) or not _NUMBER.fullmatch(cells[index]):
                continue
            if pattern := self._writer.column(metric, cells, index, separator):
                yield _Offer(header, [pattern], "that column")
                return


def _sample(lines: list[str]) -> list[str]:
    """The first two and the last two lines of each shape. Reading more would tell nothing new."""
    lines = [line for line in lines if line.strip() and len(line) <= _MAX_LINE_LENGTH]
    shapes = [shape(line.encode()) for line in lines]
    totals, seen, sample = Counter(shapes), Counter[bytes](), []
    for line, each in zip(lines, shapes, strict=True):
        seen[each] += 1
        if seen[each] <= 2 or seen[each] > totals[each] - 2:
            sample.append(line)
    del sample[_MAX_LINES // 2 : -_MAX_LINES // 2]
    return sample


def _spellings(metric: str) -> list[re.Pattern[str]]:
    """The ways in which a line may name `metric`, closest first. `eval/loss` may be `loss` under a heading."""
    words = re.findall(r"[^\W_]+", metric)
    loosely = "(?i:" + r"[\W_]{0,2}".join(words) + ")"
    last_part = re.split(r"[/ ]", metric)[-1]
    sources = [
        re.escape(metric),
        loosely if words else "",
        re.escape(last_part),
        re.escape(last_part.partition("(")[0]),
    ]
    return [re.compile(rf"(?<![\w/@-]){source}(?![\w@]|-\w)") for source in dict.fromkeys(sources) if source]


def _data(line: str, name: re.Match[str], number: re.Match[str]) -> str:
    return named_split(name[0]).data or splits_of(line, [name[0]], [number.start("first")])[0].data


def _ratio(name: str, wanted: str) -> float:
    return SequenceMatcher(None, name.lower(), wanted.lower()).quick_ratio()
