"""Explains why a metric was never read. Each name and pattern is tested on the output before it is suggested."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

from tunefork_sidecar.output.ambiguity import quoted
from tunefork_sidecar.output.numbers import BAR, NUMBER
from tunefork_sidecar.output.other_metrics import lists_settings, template
from tunefork_sidecar.output.pairs import MAX_NAME_LENGTH, PairReader
from tunefork_sidecar.output.pattern_writer import PatternWriter, Target, describe_setting
from tunefork_sidecar.output.patterns import PatternReader
from tunefork_sidecar.output.qualifiers import find_best
from tunefork_sidecar.output.reports import PrintedReport, Result
from tunefork_sidecar.output.splits import TRAINING, VALIDATION, is_quality_metric, split_in_name, splits_of

_MAX_NAMES, _MAX_TRIED = 20, 40
_MIN_SIMILARITY = 0.8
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

# Parses some output with other watched metrics and patterns: (metrics, patterns, output).
type DryRun = Callable[[Sequence[str], Sequence[str], str], list[Result]]


class _Mention(NamedTuple):
    """A place where a name is followed by a number."""

    line: str
    start: int
    number: re.Match[str]
    split: str
    is_after_best: bool

    @property
    def kind(self) -> tuple[str, bool, bool]:
        return self.split, self.is_after_best, bool(self.number["second"])

    def preference(self) -> tuple[bool, ...]:
        """A sort key. The user most likely means validation data, and a single number rather than one of two."""
        is_alone = not self.number["second"]
        return self.split != TRAINING, is_alone, self.split == VALIDATION, bool(self.split), "EMA" not in self.split


class _Suggestion(NamedTuple):
    line: str
    patterns: list[str]
    # Which number the patterns read, in words, if the line has more than one.
    what: str = "its value"


class Advisor:
    """Searches the output of a finished run for names and patterns that would have given its metrics."""

    def __init__(
        self, output: str, watched: Sequence[str], unit: str | None, patterns: Sequence[str], dry_run: DryRun
    ) -> None:
        self._lines = _sample(output.split("\n"))
        self._watched, self._patterns, self._dry_run = watched, patterns, dry_run
        self._writer = PatternWriter(watched, unit)
        built_in = partial(PairReader([], unit).read, spaced=True)
        self._pairs = PatternReader(patterns, watched[0], unit).read if patterns else built_in

    @cached_property
    def names(self) -> dict[str, str]:
        """Names that work as a metric, in order of appearance, each with a line that has it."""
        seen: dict[tuple[str, str], str] = {}
        for line in self._lines:
            pairs = self._pairs(line)
            for pair in () if lists_settings(line, pairs) else pairs:
                is_prose = (
                    pair.is_spaced
                    and not is_quality_metric(pair.name)
                    and self._similarity(pair.name) < _MIN_SIMILARITY
                )
                if not (pair.is_step or is_prose) and len(pair.full_name) <= MAX_NAME_LENGTH:
                    seen.setdefault((pair.name, pair.full_name), line)
        # The most similar name comes first, so that a long list of settings cannot push it out.
        closest = sorted(seen, key=lambda names: self._similarity(names[1]), reverse=True)
        likeliest = closest[:1] + sorted(closest[1:], key=lambda names: not is_quality_metric(names[0]))
        working: dict[tuple[str, str], str] = {}
        for names in likeliest[:_MAX_TRIED]:
            readable = (name for name in dict.fromkeys(names) if self._reads([name], self._patterns))
            if len(working) < _MAX_NAMES and (name := next(readable, None)):
                working[names] = name
        return {working[names]: line for names, line in seen.items() if names in working}

    def advice(self, metric: str) -> str | None:
        suggestions = [] if self._patterns else self._tested_suggestions(metric)
        line = suggestions[0].line if suggestions else self._most_similar_line(metric)
        if line is None:
            return None
        remedies = "".join(
            f" To read {suggestion.what}, {describe_setting(suggestion.patterns)}." for suggestion in suggestions
        )
        return f"The most similar line is {quoted(line)}.{remedies}"

    def _reads(self, metrics: Sequence[str], patterns: Sequence[str]) -> bool:
        results = self._dry_run(metrics, patterns, "\n".join(self._lines))
        reports = [result for result in results if isinstance(result, PrintedReport)]
        read = {name for report in reports for name, value in report.metrics.items() if math.isfinite(value)}
        return len(reports) == len(results) and read.issuperset(metrics)

    def _similarity(self, name: str) -> float:
        return max((_ratio(name, wanted) for wanted in self._watched), default=0.0)

    def _most_similar_line(self, metric: str) -> str | None:
        with_numbers = [line for line in self._lines if re.search("[0-9]", line)]
        for spelling in _spellings(metric):
            if line := next((line for line in reversed(with_numbers) if spelling.search(line)), None):
                return line
        if self.names:
            return self.names[max(self.names, key=lambda name: _ratio(name, metric))]
        return next(reversed(with_numbers or self._lines), None)

    def _tested_suggestions(self, metric: str) -> list[_Suggestion]:
        # Patterns replace the built-in reading, so the other watched metrics need one each.
        others = [self._suggestions(name) for name in self._watched if name != metric]
        if not all(others):
            return []
        rest = [pattern for suggestions in others for pattern in suggestions[0].patterns]
        whole = [
            suggestion._replace(patterns=[*suggestion.patterns, *rest]) for suggestion in self._suggestions(metric)
        ]
        return [
            suggestion for suggestion in whole if self._reads(self._watched, list(dict.fromkeys(suggestion.patterns)))
        ]

    def _suggestions(self, metric: str) -> list[_Suggestion]:
        for spelling in _spellings(metric):
            if suggestions := list(self._after_name(metric, spelling)) or list(self._under_name(metric, spelling)):
                return suggestions
        return []

    def _after_name(self, metric: str, spelling: re.Pattern[str]) -> Iterator[_Suggestion]:
        mentions = [
            _Mention(line, name.start(), number, _split_kind(line, name, number), bool(find_best(line[: name.start()])))
            for line in self._lines
            for name in spelling.finditer(line)
            if (number := _TO_NUMBER.match(line, name.end()))
        ]
        # Stable-Baselines3 prints `eval/mean_reward` as `mean_reward`, under the heading `eval/`.
        heading = metric.rpartition("/")[0]
        has_heading = heading and any(f"{heading}/ " in line for line in self._lines)
        wanted = "" if has_heading else split_in_name(metric).kind
        if not (fitting := [each for each in mentions if wanted in ("", each.split) and not each.is_after_best]):
            return
        chosen = max(reversed(fitting), key=_Mention.preference)
        line, start, number = chosen.line, chosen.start, chosen.number
        avoid = [each.line for each in mentions if each.kind != chosen.kind and each.line != line]
        step = self._writer.step(line)
        choices = {"first": "its value"}
        if number["second"] and number["arrow"]:
            choices = {"second": "the new value"}
        elif number["second"]:
            average = Target(line, start, number.span("second"))
            if not step and (pattern := self._writer.write(metric, average, avoid, last_batch=True)):
                yield _Suggestion(line, [pattern], "the average in brackets at the last batch")
                return
            choices = {"second": "the number in brackets, if that is the average", "first": "the number before it"}
        for group, what in choices.items():
            if pattern := self._writer.write(metric, Target(line, start, number.span(group)), avoid):
                yield _Suggestion(line, [pattern, *step], what)

    def _under_name(self, metric: str, spelling: re.Pattern[str]) -> Iterator[_Suggestion]:
        """Suggests a pattern for the column of a table or CSV that has the metric's name as its title."""
        rows = [line for line in self._lines if re.search(r"\w", line)]
        for header, row in pairwise(rows):
            separator = next((each for each in "|,\u2502" if each in _BAR.sub("", header)), None)
            titles, cells = ([cell.strip() for cell in _BAR.sub("", line).split(separator)] for line in (header, row))
            index = next((at for at, title in enumerate(titles) if spelling.fullmatch(title.rstrip(")"))), None)
            if index is None or len(cells) != len(titles) or not _NUMBER.fullmatch(cells[index]):
                continue
            if pattern := self._writer.column(metric, cells, index, separator):
                yield _Suggestion(header, [pattern], "that column")
                return


def _sample(lines: list[str]) -> list[str]:
    """The first two and the last two lines of each template. The others would add no information."""
    lines = [line for line in lines if line.strip() and len(line) <= _MAX_LINE_LENGTH]
    templates = [template(line.encode()) for line in lines]
    totals, seen, sample = Counter(templates), Counter[bytes](), []
    for line, each in zip(lines, templates, strict=True):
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


def _split_kind(line: str, name: re.Match[str], number: re.Match[str]) -> str:
    return split_in_name(name[0]).kind or splits_of(line, [name[0]], [number.start("first")])[0].kind


def _ratio(name: str, wanted: str) -> float:
    return SequenceMatcher(None, name.lower(), wanted.lower()).quick_ratio()
