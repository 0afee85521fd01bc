"""Does what a user asks: stop, retry, enqueue, suspend, resume or raise the budget. It logs the answer."""

import json
from contextlib import suppress
from typing import Any

from tunefork.engine import edits
from tunefork.engine import events as e
from tunefork.engine.budget import raised, trials_left, work_left
from tunefork.engine.context import Context
from tunefork.engine.inputs import RaiseBudget, Request, SetSuspended
from tunefork.engine.lifecycle import FAILED, PRUNED
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.errors import SpecError
from tunefork.spec.actions import Action
from tunefork.spec.model import FieldError
from tunefork.spec.space import Choice, is_active

# These bound the work that no budget counts, and the queue.
MAX_RETRIES = MAX_QUEUED = 1000
MAX_ANSWER = 300
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}


class _Refused(Exception):
    """The action cannot be done. The message says why."""


def apply(context: Context, action: Request) -> None:
    """A driver may repeat an action until it has seen the answer, so one that has an answer is ignored."""
    if action.id in context.state.answers:
        return
    try:
        if isinstance(action, SetSuspended):
            answer = _set_suspended(context, action)
        elif isinstance(action, RaiseBudget):
            answer = _raise_budget(context, action)
        elif action.stop is not None:
            answer = _stop(context, action.id, _trial(context.state, action.stop))
        elif action.retry is not None:
            answer = _retry(context, action.id, _trial(context.state, action.retry))
        else:
            answer = _enqueue(context, action)
    except _Refused as refusal:
        answer = e.ActionAnswered(action.id, str(refusal)[:MAX_ANSWER], refused=True)
    context.emit(answer)


def _trial(state: StudyState, number: int) -> Trial:
    if number >= len(state.trials):
        numbers = f"its trials are 0 to {len(state.trials) - 1}" if state.trials else "it has none yet"
        raise _Refused(f"{state.name} has no trial {number}; {numbers}")
    return state.trials[number]


def _stop(context: Context, id: str, trial: Trial) -> e.ActionAnswered:
    if trial.has_ended:
        raise _Refused(f"trial {trial.number} is already {trial.state}, so there is nothing to stop")
    context.move(trial, PRUNED, e.Reason.STOPPED, "a user stopped it")
    where = f"{context.state.spec.unit} {trial.reached:g}"
    return e.ActionAnswered(id, f"Stopped trial {trial.number} at {where}.", trial.number)


def _retry(context: Context, id: str, failed: Trial) -> e.ActionAnswered:
    state, number = context.state, failed.number
    if failed.state is not FAILED:
        advice = f"`tunefork enqueue {state.name} --like {number}` runs its point again"
        raise _Refused(f"trial {number} is {failed.state}, and only a failed trial can be retried; {advice}")
    if again := next((each for each in state.ranking.unfinished.values() if each.retries == number), None):
        raise _Refused(f"trial {number} is already being retried, as trial {again.number}")
    if state.failures.retries_requested >= MAX_RETRIES:
        raise _Refused(f"a study allows {MAX_RETRIES} retries; raise the budget, and use `tunefork enqueue`")
    try:
        params = state.space.check(failed.params)
    except FieldError as error:
        raise _Refused(f"trial {number} is outside the search space now ({error.path}: {error})") from None
    seeds, new = [each.seed for each in failed.replicates], len(state.trials)
    context.emit(e.TrialCreated(params, seeds, "requested", failed.step_budget, failed.confirms, retries=number))
    return e.ActionAnswered(id, f"Trial {new} runs the point of trial {number} again, outside the budget.", new)


def _enqueue(context: Context, action: Action) -> e.ActionAnswered:
    state = context.state
    if len(state.sampling.queue) >= MAX_QUEUED:
        raise _Refused(f"{MAX_QUEUED} points are waiting already, which is the limit; let some of them run first")
    try:
        context.emit(e.PointEnqueued(state.space.check(_point(state, action))))
    except FieldError as error:
        raise _Refused(f"{error.path}: {error}") from None
    place, left = len(state.sampling.queue), trials_left(state)
    text = f"The point is number {place} in the queue."
    if (left is not None and left < place) or work_left(state) == 0:
        text += " The budget leaves no room for it, so raise the budget to run it."
    return e.ActionAnswered(action.id, text)


def _point(state: StudyState, action: Action) -> dict[str, Any]:
    point = dict(action.enqueue or {})
    inherited = {} if action.like is None else _trial(state, action.like).params
    for dimension in state.space.dimensions:
        name = dimension.name
        if name not in point and name in inherited and is_active(dimension, point):
            point[name] = inherited[name]
        elif isinstance(dimension, Choice) and isinstance(point.get(name), str) and point[name] not in dimension:
            with suppress(ValueError, RecursionError):
                point[name] = json.loads(_PYTHON_WORDS.get(point[name], point[name]))
    return point


def _set_suspended(context: Context, action: SetSuspended) -> e.ActionAnswered:
    state, suspend = context.state, action.suspended
    if suspend and state.outcome:
        raise _Refused(f"{state.name} has ended, so there is nothing to suspend")
    if state.spec.suspend == suspend:
        return e.ActionAnswered(action.id, f"{state.name} is {'already' if suspend else 'not'} suspended.")
    if not suspend and not state.suspended_by_command:
        raise _Refused("the manifest has `suspend: true`; remove that, and run it again")
    context.emit(e.SpecEdited(state.spec.to_json() | {"suspend": suspend}, by_command=True))
    return e.ActionAnswered(action.id, f"{'Suspended' if suspend else 'Resumed'} {state.name}.")


def _raise_budget(context: Context, action: RaiseBudget) -> e.ActionAnswered:
    state = context.state
    try:
        edited = raised(state.spec, action.limits)
    except SpecError as error:
        raise _Refused(str(error)) from None
    edits.apply(context, edited, by_command=True)
    return e.ActionAnswered(action.id, f"Raised the budget of {state.name}.")
