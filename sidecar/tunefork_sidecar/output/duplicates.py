"""Recognises a report that was already read: from the other stream, or from another rank of a distributed trainer."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tunefork_sidecar.output import ambiguity
from tunefork_sidecar.output.numbers import could_be_equal

# How many reports are kept for comparison.
_REMEMBERED = 64
# `[rank1]`, torchrun's `[default1]:`, `rank=1` or `Rank 1:`, but not a metric such as `rank 1: 0.83`.
_RANK = re.compile(
    r"""\[ (?: rank | default ) ([0-9]{1,5}) \]
      | \b (?: local_ | global_ )? rank ["']? [ =:]{1,3} ([0-9]{1,5}) (?! [\w%] | \. [0-9] | \ ? [:=] \ ? [-.0-9] )
    """,
    re.VERBOSE | re.IGNORECASE,
)


class SeenReport(NamedTuple):
    """A report that was read. `numbers` has each watched metric's value, as printed."""

    serial: int
    stream: int
    step: float
    numbers: dict[str, str]


@dataclass
class StreamDuplicates:
    """For a trainer that both prints and logs. A buffered stream may lag by many lines, but keeps its order."""

    # The oldest and the newest reports that the other stream has not repeated yet.
    unmatched: list[SeenReport] = field(default_factory=list)
    reports: int = 0
    last_matched: int = 0
    # The last step that stdout and stderr each printed.
    printed_steps: list[float] = field(default_factory=lambda: [0.0, 0.0])

    def add(self, stream: int, step: float, numbers: dict[str, str]) -> None:
        self.reports += 1
        self.unmatched.append(SeenReport(self.reports, stream, step, numbers))
        if len(self.unmatched) > _REMEMBERED:
            del self.unmatched[1]

    def repeats_counted(self, step: float, numbers: dict[str, str]) -> bool:
        """Whether a line repeats the report that was counted as `step`. The line may count its steps from 0."""
        return any(report.step in (step, step + 1) and _same(report.numbers, numbers) for report in self.unmatched)

    def find(self, stream: int, given: float | None, numbers: dict[str, str], *, counting: bool) -> SeenReport | None:
        """The report that a line repeats, or None if the line is new. One that is no longer kept has no numbers."""
        went_back = given is not None and given < self.printed_steps[stream - 1]
        if given is not None:
            self.printed_steps[stream - 1] = given
        others = [report for report in self.unmatched if report.stream != stream]
        if went_back or not others or (given is not None and given > self.unmatched[-1].step):
            return None
        if given is None or counting:
            return self._next_in_order(others, numbers)
        at_step = [report for report in others if report.step == given]
        if original := next((report for report in at_step if _same(report.numbers, numbers)), None):
            return self._match(original)
        # A line with different values at this step is new, unless the report that it repeats is no longer kept.
        is_forgotten = self._has_forgotten(given) if at_step else given < others[-1].step
        return SeenReport(0, 0, given, {}) if is_forgotten else None

    def _has_forgotten(self, step: float) -> bool:
        earlier = [report for report in self.unmatched if report.step < step]
        later = [report for report in self.unmatched if report.step > step]
        first = earlier[-1].serial if earlier else self.last_matched
        last = later[0].serial if later else self.reports + 1
        return last - first - 1 > len(self.unmatched) - len(earlier) - len(later)

    def _next_in_order(self, others: list[SeenReport], numbers: dict[str, str]) -> SeenReport | None:
        oldest = self.unmatched[0]
        if self.last_matched and oldest in others and oldest.serial > self.last_matched + 1:
            self.last_matched += 1  # It repeats a report that is no longer kept.
            return SeenReport(0, 0, max(oldest.step - 1, 0), {})
        # An equal value from the middle of the run is a coincidence.
        in_order = (report for report in others if report is oldest or report.step == self.unmatched[-1].step)
        original = next((report for report in in_order if _same(report.numbers, numbers)), None)
        return self._match(original) if original else None

    def _match(self, original: SeenReport) -> SeenReport:
        self.last_matched = original.serial
        self.unmatched = [report for report in self.unmatched if report.serial > original.serial]
        return original


@dataclass
class RankDuplicates:
    """For a trainer in which every rank prints the results. The n-th report of each rank is the same report."""

    counts: dict[str, int] = field(default_factory=dict)
    # The numbers and the line of each recent report, and how many reports there have been.
    recent: list[tuple[dict[str, str], str]] = field(default_factory=list)
    total: int = 0

    def is_repeat(self, line: str, numbers: dict[str, str]) -> bool:
        """Whether another rank has printed this report. Raises AmbiguousLine if that rank printed other values."""
        if not (match := _RANK.search(line)):
            return False
        rank = str(int(match[1] or match[2]))
        count = self.counts[rank] = self.counts.get(rank, 0) + 1
        if count > self.total:
            self.total, self.recent = count, [*self.recent[1 - _REMEMBERED :], (numbers, line[:300])]
            return False
        if (behind := self.total - count) < len(self.recent):
            their_numbers, their_line = self.recent[-1 - behind]
            if their_numbers != numbers:
                raise ambiguity.two_ranks(next(iter(numbers)), their_line, line)
        return True


def _same(first: dict[str, str], second: dict[str, str]) -> bool:
    return second.keys() <= first.keys() and all(could_be_equal(first[name], second[name]) for name in second)
