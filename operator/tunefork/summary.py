"""A study in a few words, for its status and for the terminal."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from tunefork.engine.state import StudyState
from tunefork.seams import TrialState
from tunefork.spec.model import seconds
from tunefork.spec.template import as_text
from tunefork_sidecar.output.terminal import shown
from tunefork_sidecar.wire import Value

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Overview:
    name: str
    # A Study's phase, or Stopped for an unfinished local study that no `tunefork run` is running.
    phase: str
    message: str = ""
    progress: str = ""
    # On the first objective.
    best_value: float | None = None

    @property
    def is_over(self) -> bool:
        """Nothing more will happen by itself."""
        return self.phase in ("Succeeded", "Failed", "Stopped")


def printable(text: str) -> str:
    """With nothing in it that a terminal would obey."""
    return _CONTROL.sub("?", text)


def as_shown(output: bytes) -> str:
    return "\n".join(map(shown, output.split(b"\n")))


def short(value: Value | None) -> str:
    if value is None:
        return "-"
    return f"{value:.6g}" if isinstance(value, float) else as_text(value)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def pairs(values: Mapping[str, Value | None]) -> str:
    return " ".join(f"{name}={short(value)}" for name, value in values.items())


def progress(state: StudyState) -> str:
    """The budget that is closest to spent, like 12/100 trials."""
    budget, options = state.spec.budget, []
    if budget.trials:
        done = len(state.trials) - len(state.confirmed) - sum(each.confirms is None for each in state.active.values())
        options.append((done / budget.trials, f"{done}/{budget.trials} trials"))
    if budget.steps:
        options.append((state.steps_done / budget.steps, f"{state.steps_done}/{budget.steps} steps"))
    if budget.gpu_hours:
        hours = state.gpu_seconds / 3600
        options.append((hours / budget.gpu_hours, f"{hours:.2f}/{budget.gpu_hours:g} GPU hours"))
    if budget.duration:
        options.append((state.duration / seconds(budget.duration), f"{clock(state.duration)}/{budget.duration}"))
    return max(options)[1] if options else f"{len(state.ended)} trials"


def clock(duration: float) -> str:
    minutes, whole_seconds = divmod(int(duration), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{whole_seconds:02}s" if minutes else f"{whole_seconds}s"


def warnings(state: StudyState) -> dict[str, str]:
    """What went wrong without stopping the study, by reason."""
    found = {
        reason: message + (f" ({count} times)" if count > 1 else "")
        for reason, (count, message) in state.warnings.items()
    }
    if state.outcome and state.outcome.succeeded and state.last_failure and not state.counts[TrialState.COMPLETED]:
        failure = state.last_failure
        found["NoneCompleted"] = f"no trial ran to its end, and trial {failure.number} failed: {failure.message}"
    if state.outcome and state.spec.checkpoints:
        for best in state.leaders(1):
            if not best.replicates[0].score_checkpoint:
                found["BestNotSaved"] = (
                    f"the best trial ({best.number}) has no checkpoint at the step that earned its score; pass `save` "
                    "to report(), and `last=True` if the program stops before resource.max"
                )
    return found
