"""Decides which draws of a progress bar are reports.

A bar shows the last value that it was given. That may be the previous epoch's result, or the value of one batch, after
which the trainer prints the epoch's result on a line of its own.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from tunefork_sidecar.output.numbers import BAR

PROGRESS_BAR = re.compile(rf"{BAR} [^/]{{0,512}}? (?P<done> [0-9]++ ) / (?P<total> [0-9?]++ )", re.VERBOSE)


class Line(NamedTuple):
    """A line with an objective. `numbers` has each objective's value, as printed."""

    stream: int
    text: str
    step: float | None
    numbers: dict[str, str]


@dataclass
class ProgressBars:
    """Filters the lines that have an objective. Lines that are not bars always pass."""

    # A draw that waits for the next line to show whether it counts.
    pending: Line | None = None
    last: Line | None = None
    last_progress: str | None = None
    # The last step on a line that is not a bar.
    last_plain_step: float | None = None
    # The trainer prints its results without steps on lines of their own, so no draw counts.
    are_ignored: bool = False

    def filter(self, line: Line, *, is_finished: bool) -> list[Line]:
        """The lines to report now. `is_finished` says that the bar started again after this draw."""
        if bar := PROGRESS_BAR.search(line.text):
            return self._draw(line, bar, is_finished=is_finished)
        if line.step is not None:
            self.last_plain_step = line.step
        if (pending := self.pending) and (line.step is not None or pending.step is None):
            self.pending, self.are_ignored = None, pending.step is None
        return [*self.flush(), line]

    def flush(self) -> list[Line]:
        pending, self.pending = self.pending, None
        self.last = pending or self.last
        return [pending] if pending else []

    def _draw(self, line: Line, bar: re.Match[str], *, is_finished: bool) -> list[Line]:
        if self.are_ignored or (
            self.last_plain_step is not None and (line.step is None or line.step <= self.last_plain_step)
        ):
            return []
        previous = self.pending or self.last
        if line.step is None:
            # An outer bar is drawn again each time an inner bar moves below it.
            progress = bar["done"] if bar["done"] != bar["total"] else None
            is_repeat = previous and progress and (progress, line.numbers) == (self.last_progress, previous.numbers)
            self.last_progress = progress
            if is_repeat:
                return []
            ready, must_wait = self.flush(), previous is None
        else:
            was_interrupted = self.pending is not None and self.pending.step == line.step
            if was_interrupted:
                self.pending = None
            ready = self.flush()
            if self.last and (self.last.step, self.last.numbers) == (line.step, line.numbers):
                return ready
            is_stale = self.last and not self.last.numbers.items().isdisjoint(line.numbers.items())
            if is_stale and is_finished and not was_interrupted:
                return ready  # No validation bar ran in this epoch, so the value is an earlier epoch's.
            must_wait = bool(is_stale) and not is_finished
        self.pending = line
        return ready if must_wait else ready + self.flush()
