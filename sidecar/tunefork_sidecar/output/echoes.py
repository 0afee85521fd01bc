"""Recognises a report that only repeats one from the other stream, as when a trainer both prints and logs.

A buffered stream may lag by any number of lines, but it keeps its order.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from tunefork_sidecar.output.values import agree

_REMEMBERED = 64


class Report(NamedTuple):
    serial: int
    stream: int
    step: float
    # Each watched metric's number, as printed.
    numbers: dict[str, str]


@dataclass
class Echoes:
    # The oldest and the newest reports that the other stream has not repeated yet.
    waiting: list[Report] = field(default_factory=list)
    reports: int = 0
    last_echoed: int = 0
    # The last step that stdout and stderr each printed.
    printed_steps: list[float] = field(default_factory=lambda: [0.0, 0.0])

    def add(self, stream: int, step: float, numbers: dict[str, str]) -> None:
        self.reports += 1
        self.waiting.append(Report(self.reports, stream, step, numbers))
        if len(self.waiting) > _REMEMBERED:
            del self.waiting[1]

    def quotes(self, step: float, numbers: dict[str, str]) -> bool:
        """Whether a line at `step` gives the values of that counted report again. It may number from 0."""
        return any(report.step in (step, step + 1) and _same(report.numbers, numbers) for report in self.waiting)

    def repeated(self, stream: int, given: float | None, numbers: dict[str, str], *, counting: bool) -> Report | None:
        """The report that a line repeats, or None if the line is new. One that is forgotten has no numbers."""
        went_back = given is not None and given < self.printed_steps[stream - 1]
        if given is not None:
            self.printed_steps[stream - 1] = given
        others = [report for report in self.waiting if report.stream != stream]
        if went_back or not others or (given is not None and given > self.waiting[-1].step):
            return None
        if given is None or counting:
            return self._next_in_turn(others, numbers)
        at_step = [report for report in others if report.step == given]
        if repeated := next((report for report in at_step if _same(report.numbers, numbers)), None):
            return self._take(repeated)
        # Other values at its step make the line new, unless the one that it repeats has been forgotten.
        is_forgotten = self._has_forgotten(given) if at_step else given < others[-1].step
        return Report(0, 0, given, {}) if is_forgotten else None

    def _has_forgotten(self, step: float) -> bool:
        earlier = [report for report in self.waiting if report.step < step]
        later = [report for report in self.waiting if report.step > step]
        first = earlier[-1].serial if earlier else self.last_echoed
        last = later[0].serial if later else self.reports + 1
        return last - first - 1 > len(self.waiting) - len(earlier) - len(later)

    def _next_in_turn(self, others: list[Report], numbers: dict[str, str]) -> Report | None:
        oldest = self.waiting[0]
        if self.last_echoed and oldest in others and oldest.serial > self.last_echoed + 1:
            self.last_echoed += 1  # It repeats one of those that were forgotten.
            return Report(0, 0, max(oldest.step - 1, 0), {})
        # An equal value from the middle of the run is a coincidence.
        in_turn = (report for report in others if report is oldest or report.step == self.waiting[-1].step)
        repeated = next((report for report in in_turn if _same(report.numbers, numbers)), None)
        return self._take(repeated) if repeated else None

    def _take(self, repeated: Report) -> Report:
        self.last_echoed = repeated.serial
        self.waiting = [report for report in self.waiting if report.serial > repeated.serial]
        return repeated


def _same(first: dict[str, str], second: dict[str, str]) -> bool:
    return second.keys() <= first.keys() and all(agree(first[name], second[name]) for name in second)
