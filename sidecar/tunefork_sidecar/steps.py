"""Steps as trainers really report them: several times, at fractions, from 0, and ending short of `resource.max`.

The sidecar and the engine both use these rules, so that the steps that are saved are the steps that are judged.
"""

from bisect import bisect_right
from typing import Self

from msgspec import Struct

MAX_STEP = 10**15
# Printed fractions are rounded, so the next report may come a little sooner than the last gap suggests.
_GAP_MARGIN = 0.9


class Steps(Struct, frozen=True, omit_defaults=True):
    """A set of steps: those in `at`, which ascend, and the multiples of `every`."""

    at: tuple[int, ...] = ()
    every: int = 0

    def __bool__(self) -> bool:
        return bool(self.at or self.every)

    def crossed(self, previous: float, step: float) -> bool:
        """Whether a report at `step` reaches one of these that the report at `previous` did not."""
        if step >= 1 and step == int(step):
            previous = min(previous, step - 1)  # Folds may come in any order.
        if self.every and step // self.every > previous // self.every:
            return True
        return bisect_right(self.at, step) > bisect_right(self.at, previous)

    def first_after(self, step: float) -> float:
        place = bisect_right(self.at, step)
        listed = self.at[place] if place < len(self.at) else MAX_STEP
        return min(listed, (step // self.every + 1) * self.every) if self.every else listed


class Pace(Struct, frozen=True, omit_defaults=True):
    """The last two steps at which a trainer gave an objective, from which its next report can be foreseen."""

    step: float = 0
    previous: float = 0
    counts_from_zero: bool = False

    def after(self, step: float) -> Self:
        """The pace once an objective has come at `step`."""
        previous = self.previous if step == self.step else self.step
        return type(self)(step, previous, self.counts_from_zero or step == 0)

    def last_report_from(self, end: float) -> float:
        """The step from which a report may be the last, in a training that ends at `end`."""
        gap = max(self.step - self.previous, 0) if self.step else 1
        return end - gap * (_GAP_MARGIN + self.counts_from_zero)

    def may_be_last(self, end: float) -> bool:
        """Whether the next report, at this pace, would come after the end."""
        return self.step >= self.last_report_from(end)
