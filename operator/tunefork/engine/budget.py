"""How much of its budget a study has spent, how much is left, and how to raise it."""

from collections.abc import Mapping

from tunefork.engine.state import StudyState
from tunefork.errors import SpecError
from tunefork.spec.model import parse, seconds
from tunefork.spec.study import StudySpec


def trials_counted(state: StudyState) -> int:
    """How many trials count toward `budget.trials`."""
    outside = len(state.index.confirmed) + state.failures.uncounted + state.failures.retries_requested
    return len(state.trials) - outside


def trials_left(state: StudyState) -> int | None:
    if (limit := state.spec.budget.trials) is not None:
        return max(limit - trials_counted(state), 0)
    # Algorithms plan by this number, so the namespace's limit shows only once it is reached.
    return 0 if state.max_trials is not None and len(state.trials) >= state.max_trials else None


def can_sample(state: StudyState) -> bool:
    return trials_left(state) != 0 and (bool(state.sampling.queue) or not state.sampling.stopped)


def elapsed_seconds(state: StudyState) -> float:
    """The time that counts toward `budget.duration`."""
    since = state.usage.clock_since
    return state.usage.clock_seconds + (0 if since is None else state.now - since)


def gpu_seconds(state: StudyState) -> float:
    live = sum(run.seconds_at(state.now) for run in state.live.values())
    return state.usage.ended_runs_gpu_seconds + live * state.spec.gpus


def shares_spent(state: StudyState) -> dict[str, float]:
    """The share that is spent of each of `steps`, `duration` and `gpuHours`, where the budget sets it."""
    budget, shares = state.spec.budget, {}
    if budget.steps:
        shares["steps"] = state.usage.steps / budget.steps
    if budget.duration:
        shares["duration"] = elapsed_seconds(state) / seconds(budget.duration)
    if budget.gpu_hours:
        shares["gpuHours"] = gpu_seconds(state) / (budget.gpu_hours * 3600)
    return shares


def work_left(state: StudyState) -> float | None:
    shares = shares_spent(state)
    return max(1 - max(shares.values()), 0) if shares else None


def limits_in(budget: Mapping[str, object]) -> dict[str, object]:
    """The limits that a budget's JSON sets, without its other settings."""
    return {name: budget[name] for name in ("trials", "steps", "duration", "gpuHours", "failures") if name in budget}


def raised(spec: StudySpec, limits: Mapping[str, object]) -> StudySpec:
    """The spec with these limits in its budget. Raises SpecError unless one is higher, and none is lower or new."""
    fields = spec.to_json()
    before = fields["budget"]
    for name, value in limits.items():
        if name not in (known := limits_in(before)):
            raise SpecError(f"the budget does not set a limit named {name!r}; its limits are {', '.join(known)}")
        if value is None:
            raise SpecError(f"budget.{name} needs a value; to remove the limit, edit the Study")
    edited = parse(StudySpec, fields | {"budget": before | dict(limits)}, "spec")
    after = edited.to_json()["budget"]
    for name in limits:
        amount = seconds if name == "duration" else float
        if amount(after[name]) < amount(before[name]):
            raise SpecError(f"budget.{name} is {before[name]}, and {after[name]} is lower; to lower it, edit the Study")
    if after == before:
        raise SpecError("the budget has these limits already; give a higher one")
    return edited
