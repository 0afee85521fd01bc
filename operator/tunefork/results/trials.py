"""Builds a trial's result, and finds the trials that a user asks for."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct, to_builtins

from tunefork.engine.state import StudyState
from tunefork.engine.trial import Replicate, Trial
from tunefork.errors import TuneforkError
from tunefork.plugins import TrialState
from tunefork.results.formatting import format_pairs
from tunefork_sidecar.wire import Value, finite

# Turns a checkpoint's name into the path at which the user finds it.
Locate = Callable[[str], str]


class SeedResult(Struct, frozen=True, omit_defaults=True):
    """The values and the checkpoint of one of a trial's seeds."""

    seed: int
    values: dict[str, float | None]
    checkpoint: str | None
    dir: str | None = None


class TrialResult(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """One trial, for Python and as JSON. To show more in `tunefork trials`, see columns.py."""

    number: int
    state: TrialState
    params: dict[str, Value]
    # None stands for a metric that was not finite. An objective's score is always finite.
    values: dict[str, float | None]
    step: float
    parent: int | None
    checkpoint: str | None
    # The step that the score comes from, if that is not `step`.
    score_step: float | None = None
    fork_step: int | None = None
    reason: str = ""
    message: str = ""
    feasible: bool = True
    confirms: int | None = None
    seeds: list[SeedResult] = []
    # The parameters in which it lies outside the space, since an edit.
    outside: list[str] = []
    # The `resource.max` that it trained for, if that has been raised since.
    earlier_max: int | None = None
    # The versions of the program that it ran, unless that was only the first.
    versions: list[int] = []
    # Where its ${trial.dir} is kept.
    dir: str | None = None
    # What its program has set with `set_attribute`.
    attributes: dict[str, Any] = {}

    def to_json(self) -> dict[str, Any]:
        result: dict[str, Any] = to_builtins(self)
        return result


def trial_result(trial: Trial, locate: Locate = str) -> TrialResult:
    def path(replicate: Replicate) -> str | None:
        checkpoint = replicate.score_checkpoint
        return locate(checkpoint.name) if checkpoint else None

    def folder(replicate: Replicate) -> str | None:
        return locate(replicate.folder.name) if replicate.folder else None

    has_seeds = len(trial.replicates) > 1
    scored_at = trial.score_step
    return TrialResult(
        number=trial.number,
        state=trial.state,
        params=to_builtins(dict(trial.params)),
        values=finite(trial.values),
        step=trial.reached,
        parent=trial.parent,
        checkpoint=None if has_seeds else path(trial.replicates[0]),
        score_step=None if scored_at == trial.reached else scored_at,
        fork_step=None if trial.parent is None else trial.first_step,
        reason=trial.reason.value,
        message=trial.message,
        feasible=not trial.violation,
        confirms=trial.confirms,
        outside=list(trial.outside),
        earlier_max=trial.earlier_max,
        versions=[] if (versions := trial.versions) == [1] else versions,
        seeds=[
            SeedResult(each.seed, finite(each.values), path(each), folder(each))
            for each in trial.replicates
            if has_seeds
        ],
        dir=None if has_seeds else folder(trial.replicates[0]),
        attributes=trial.attributes,
    )


def format_scores(trial: Trial) -> str:
    return format_pairs({metric: trial.values.get(metric) for metric in trial.spec.metrics})


def one_line(message: str) -> str:
    """Shortens a trial's message to its first and last lines. A traceback's last line names the error."""
    lines = message.splitlines() or [""]
    return f"{lines[0].removesuffix('; last lines:')}: {lines[-1].strip()}" if len(lines) > 1 else lines[0]


def find_trial(state: StudyState, number: int | None) -> Trial:
    """With no number, returns the best trial, or else the last to fail, or else the first."""
    if number is None:
        return state.ranking.best or state.failures.last or find_trial(state, 0)
    if not 0 <= number < len(state.trials):
        numbers = f"its trials are 0 to {len(state.trials) - 1}" if state.trials else "it has none yet"
        raise TuneforkError(f"{state.name} has no trial {number}; {numbers}")
    return state.trials[number]


def best_trials(state: StudyState) -> list[Trial]:
    front = state.ranking.front()
    if not front:
        why = f": {state.outcome.message}" if state.outcome else " yet"
        raise TuneforkError(f"{state.name} has no best trial{why}")
    return front
