"""Gives a step to each report, whether or not its line names one."""

from collections.abc import Collection
from dataclasses import dataclass, field

from tunefork_sidecar.output.pairs import Pair


@dataclass
class StepCounter:
    """Follows the steps that the trainer prints. If it prints none, a step ends when an objective appears again."""

    step: float = 1.0
    prints_steps: bool = False
    # The objectives that the current counted step has so far.
    seen_at_step: list[str] = field(default_factory=list)
    # The 27 of the last `epoch 3/27`.
    total: str | None = None
    # Whether a line without the unit has reported an objective since the last line with it.
    last_had_no_step: bool = False

    def given(self, printed: Pair | None) -> float | None:
        """The step that a line names. `Epoch(val) [27/27]` is one only if earlier lines counted up to 27."""
        if printed is None or (printed.may_be_batch and printed.total != self.total):
            return None
        return printed.value

    def is_other_series(self, given: float | None) -> bool:
        """Whether a line at step `given` shows that the counted lines were another series, such as the batches'."""
        if given is None or not self.seen_at_step:
            return False
        return self.last_had_no_step if self.prints_steps else given < self.step > 1

    def assign(self, objectives: Collection[str], printed: Pair | None) -> float:
        """Moves on to the step of a line that has these objectives, and returns that step."""
        given = self.given(printed)
        if not objectives:
            return self.step if given is None else given
        self.last_had_no_step = given is None
        if printed and given is not None:
            self.step, self.total, self.prints_steps = given, printed.total, True
        elif not self.prints_steps:
            if any(name in self.seen_at_step for name in objectives):
                self.step += 1
                self.seen_at_step = []
            self.seen_at_step += objectives
        return self.step
