"""Turns an event's own step, which usually counts batches, into a step in the Study's `resource.unit`."""

import re
from dataclasses import dataclass
from typing import Literal

_COUNTS_BATCHES = re.compile(r"(global_?)?step|it(er(ation)?)?|batch(es)?|update|\w*steps|iter(ation)?s|updates", re.I)


@dataclass
class EventSteps:
    """The first objective decides where all of a run's steps come from."""

    unit: str | None
    last_step: int | None
    source: Literal["event", "scalar", "count"] | None = None
    # The latest scalar that is named after the unit: its event's step, and its value.
    logged: tuple[int, float] | None = None
    # How many steps have had an objective, and whether any had an event step other than 0.
    count: int = 0
    has_event_steps: bool = False

    @property
    def _counts_batches(self) -> bool:
        return self.unit is None or bool(_COUNTS_BATCHES.fullmatch(self.unit))

    def on_scalar(self, tag: str, event_step: int, value: float) -> None:
        """Lightning logs `epoch`, and Hugging Face `train/epoch`, after the other scalars of a step."""
        if not self._counts_batches and tag.rpartition("/")[2].lower() == str(self.unit).lower() and value >= 0:
            self.logged = event_step, value

    def may_await_scalar(self, event_step: int) -> bool:
        is_possible = not self._counts_batches and self.source in (None, "scalar")
        return is_possible and (self.logged is None or self.logged[0] != event_step)

    def assign(self, event_step: int) -> float:
        """Call once for each step's objectives."""
        if self.source is None:
            is_past_end = not self._counts_batches and event_step > (self.last_step or event_step)
            self.source = "scalar" if self.logged else "count" if is_past_end else "event"
        self.count += 1
        self.has_event_steps |= event_step != 0
        if self.source == "scalar" and self.logged:
            return self.logged[1]
        if self.source == "count":
            return self.count
        return event_step if self.has_event_steps else self.count - 1  # A scalar that is given no step has step 0.
