"""Rules for the steps that trainers report: they may repeat, be fractions, start at 0 or end before `resource.max`.

The sidecar and the engine both use these rules, so that checkpoints are saved at the steps where decisions are made.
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
    """The steps at which a trainer has reported its objectives. It is used to predict the next report."""

    # The last two steps that had an objective.
    step: float = 0
    previous: float = 0
    counts_from_zero: bool = False
    # How many reports of an objective the last step has had, and how many the step before it had.
    reports: int = 0
    expected_reports: int = 0

    def after(self, step: float) -> Self:
        """The pace after an objective is reported at `step`."""
        from_zero = self.counts_from_zero or step == 0
        if step == self.step:
            return type(self)(step, self.previous, from_zero, self.reports + 1, self.expected_reports)
        # Step 0 may be one evaluation before training, so it does not predict later steps' reports.
        expected = self.reports if self.step and self.reports else max(self.reports, self.expected_reports)
        return type(self)(step, self.step, from_zero, 1, expected)

    def has_all_reports(self, step: float) -> bool:
        """Whether the trainer seems to have finished this step, so that it could resume after it."""
        if step == self.step:
            return self.reports >= self.expected_reports
        return step != 2 * self.step - self.previous  # An objective is due there.

    def last_report_from(self, end: float, *, cautiously: bool = False) -> float:
        """The lowest step at which a report may be the last one, if training ends at `end`.

        A trainer that counts from 0 ends one step before `end`, so its last report may come a whole gap earlier.
        `cautiously` allows for at most one step of that gap.
        """
        gap = max(self.step - self.previous, 0) if self.step else 1
        shortfall = (min(gap, 1) if cautiously else gap) if self.counts_from_zero else 0
        return end - shortfall - gap * _GAP_MARGIN

    def may_be_last(self, end: float, *, cautiously: bool = False) -> bool:
        """Whether the next report, at this pace, would come after the end."""
        return self.step >= self.last_report_from(end, cautiously=cautiously)
