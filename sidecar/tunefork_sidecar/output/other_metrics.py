"""Collects the metrics that a trainer prints on lines without an objective.

Those lines are kept as bytes, and only the first and last few between two reports are ever parsed. So a flood of
output costs nearly nothing, and adds at most one report to each report of the objective.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tunefork_sidecar.output.excerpt import Excerpt
from tunefork_sidecar.output.pairs import MAX_NAME_LENGTH, Pair, PairReader
from tunefork_sidecar.output.splits import SPACED_QUALITY_METRIC, is_quality_metric
from tunefork_sidecar.output.terminal import visible_text

MAX_METRICS = 64
_KEPT_LINES = 32
# Digits that are part of a name, as in `top5`, stay.
_NUMBER = re.compile(rb"[ =:\[(/'\"\t][ -]{0,12}+[0-9][-+0-9.:e]*+")
_SETTINGS = re.compile(
    r"\b(?:namespace|args|arguments|config|configuration|settings|options|(?:h|hyper)param\w*)\b", re.I
)
_WARNING = re.compile(r"Warning\b|\bWARN")
_MAX_PAIRS_IN_RESULT = 40


def lists_settings(line: str, pairs: Collection[Pair]) -> bool:
    """Whether a line says that it lists settings, or is a long list with few quality metrics in it."""
    if len(pairs) > _MAX_PAIRS_IN_RESULT:
        return 4 * sum(is_quality_metric(pair.name) for pair in pairs) < len(pairs)
    return bool(_SETTINGS.search(line))


def template(lines: bytes) -> bytes:
    """The lines without their numbers. Lines with the same template come from one print statement."""
    return _NUMBER.sub(b" ", lines)


def take_lines(unread: Excerpt) -> list[str]:
    """Empties the excerpt, and returns the first and the last line of each template, in order."""
    if not unread.head:
        return []
    lines = unread.whole_lines().split(b"\n")[:-1]
    unread.clear()
    del lines[_KEPT_LINES:-_KEPT_LINES]
    templates = template(b"\n".join(lines)).split(b"\n")
    last = {each: index for index, each in enumerate(templates)}
    first = {each: templates.index(each) for each in last}
    return [visible_text(lines[index]) for index in sorted({*first.values(), *last.values()}) if lines]


class OtherMetric(NamedTuple):
    """A named number on a line that has no watched metric."""

    name: str
    value: float
    step: float | None
    # Its name, or a step on its line, shows that it is a result and not a setting.
    is_result: bool


def other_metrics_in(lines: Iterable[str], reader: PairReader) -> list[OtherMetric]:
    others = []
    for line in lines:
        pairs = reader.read(line, spaced=bool(SPACED_QUALITY_METRIC.search(line)))
        steps = {pair.value for pair in pairs if pair.is_step and not pair.may_be_batch}
        if len(steps) > 1 or not pairs or lists_settings(line, pairs) or _WARNING.search(line):
            continue
        step = next(iter(steps), None)
        numbers: dict[str, set[str]] = {}
        for pair in pairs:
            is_mention = pair.is_spaced and not (is_quality_metric(pair.name) and (steps or pair.is_held_out))
            is_code = line[pair.start - 1 : pair.start] == "`"
            if not (pair.is_step or is_mention or is_code):
                numbers.setdefault(pair.full_name, set()).add(pair.number)
        for name, (number, *differing) in numbers.items():
            is_result = step is not None or (is_quality_metric(name) and not number.isdigit())
            if not differing and len(name) <= MAX_NAME_LENGTH:
                others.append(OtherMetric(name, float(number), step, is_result))
    return others


@dataclass
class OtherMetrics:
    """Decides which report each of these metrics belongs to."""

    recorded: list[str] = field(default_factory=list)
    # The names that have been printed between two reports, and so are expected at every step.
    recurring: list[str] = field(default_factory=list)
    # The names that the trainer prints before a step's objective, and those that it prints on the objective's line.
    leading: list[str] = field(default_factory=list)
    reserved: list[str] = field(default_factory=list)

    def reserve(self, names: Collection[str]) -> None:
        """Keeps these names for the objective's line, so that no other line overwrites their values."""
        self.reserved += [name for name in names if name not in self.reserved][: 2 * MAX_METRICS - len(self.reserved)]

    def before_first(self, others: list[OtherMetric], step: float | None) -> dict[str, float]:
        """The metrics of the first report. Settings that the trainer prints at its start are left out."""
        self.leading = list(dict.fromkeys(each.name for each in reversed(others)))[: 2 * MAX_METRICS]
        results = [each for each in others if each.is_result]
        return self._record(each for each in results if each.step is None or step is None or each.step <= step)

    def between(
        self, others: list[OtherMetric], previous: float | None, step: float | None
    ) -> tuple[dict[str, float], dict[str, float]]:
        """The metrics of the previous report, and those of the new one. Counted steps are given as None."""
        earlier: list[OtherMetric] = []
        later: list[OtherMetric] = []
        for each in others:
            if each.step is None or previous is None or step is None:
                (later if each.name in self.leading else earlier).append(each)
            elif each.step == previous:
                earlier.append(each)
            elif previous < each.step <= step:
                later.append(each)
        with_previous, with_new = self._record(earlier), self._record(later)
        self.recurring = list(dict.fromkeys([*self.recurring, *with_previous, *with_new]))
        return with_previous, with_new

    def after_last(self, others: list[OtherMetric], step: float | None) -> dict[str, float]:
        """The metrics that are printed after the last report and belong to it."""
        return self._record(each for each in others if self._belongs_to_last(each, step))

    def _belongs_to_last(self, other: OtherMetric, step: float | None) -> bool:
        """False for a metric of a step that never finished, and for a setting that is printed again."""
        if other.name not in self.recurring:
            return other.name not in self.leading or other.name in self.recorded
        if other.step is None or step is None:
            return other.name not in self.leading
        return other.step <= step

    def _record(self, others: Iterable[OtherMetric]) -> dict[str, float]:
        metrics = {}
        for each in others:
            if each.name in self.reserved:
                continue
            if each.name not in self.recorded and len(self.recorded) < MAX_METRICS:
                self.recorded.append(each.name)
            if each.name in self.recorded:
                metrics[each.name] = each.value
        return metrics
