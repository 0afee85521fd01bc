"""Decides which draws of a progress bar are reports.

A bar shows whatever it was last given. That may be the previous epoch's result, or one batch's value where the
trainer goes on to print the epoch's.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from tunefork_sidecar.output.values import BAR

_BAR = re.compile(rf"{BAR} [^/]{{0,512}}? (?P<done> [0-9]++ ) / (?P<total> [0-9?]++ )", re.VERBOSE)


class Line(NamedTuple):
    """A line with an objective."""

    stream: int
    text: str
    step: float | None
    numbers: dict[str, str]


def is_bar(text: str) -> bool:
    return bool(_BAR.search(text))


@dataclass
class Bars:
    # A draw that waits for the next line to show whether it counts.
    held: Line | None = None
    last: Line | None = None
    last_progress: str | None = None
    # The last step on a line that is not a bar.
    own_step: float | None = None
    are_ignored: bool = False

    def admit(self, line: Line, *, is_finished: bool) -> list[Line]:
        """The lines to report now. `is_finished` says that the bar started again after this draw."""
        if bar := _BAR.search(line.text):
            return self._draw(line, bar, is_finished=is_finished)
        if line.step is not None:
            self.own_step = line.step
        if (held := self.held) and (line.step is not None or held.step is None):
            self.held, self.are_ignored = None, held.step is None
        return [*self.release(), line]

    def release(self) -> list[Line]:
        held, self.held = self.held, None
        self.last = held or self.last
        return [held] if held else []

    def _draw(self, line: Line, bar: re.Match[str], *, is_finished: bool) -> list[Line]:
        if self.are_ignored or (self.own_step is not None and (line.step is None or line.step <= self.own_step)):
            return []
        previous = self.held or self.last
        if line.step is None:
            # An outer bar is drawn again each time an inner bar moves below it.
            progress = bar["done"] if bar["done"] != bar["total"] else None
            is_repeat = previous and progress and (progress, line.numbers) == (self.last_progress, previous.numbers)
            self.last_progress = progress
            if is_repeat:
                return []
            ready, must_wait = self.release(), previous is None
        else:
            was_interrupted = self.held is not None and self.held.step == line.step
            if was_interrupted:
                self.held = None
            ready = self.release()
            if self.last and (self.last.step, self.last.numbers) == (line.step, line.numbers):
                return ready
            is_stale = self.last and not self.last.numbers.items().isdisjoint(line.numbers.items())
            if is_stale and is_finished and not was_interrupted:
                return ready  # No validation bar ran in this epoch, so the value is an earlier epoch's.
            must_wait = bool(is_stale) and not is_finished
        self.held = line
        return ready if must_wait else ready + self.release()
