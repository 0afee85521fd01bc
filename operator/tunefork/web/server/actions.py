"""The actions that the page can ask for."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from tunefork.client import actions
from tunefork.client.actions.outcomes import Outcome
from tunefork.results.source import Source

_Trial = Annotated[int, Meta(ge=0)]


class _Action(Struct, tag_field="action", tag=lambda name: name[0].lower() + name[1:], forbid_unknown_fields=True):
    """`uid` is that of the study that the user was looking at."""

    uid: str


class Stop(_Action):
    trial: _Trial


class Retry(_Action):
    trial: _Trial


class Enqueue(_Action):
    params: dict[str, Any]
    like: _Trial | None = None


class Suspend(_Action):
    pass


class Resume(_Action):
    pass


class RaiseBudget(_Action):
    budget: dict[str, Any]


Action = Stop | Retry | Enqueue | Suspend | Resume | RaiseBudget


def do(action: Action, study: Source) -> Outcome:
    match action:
        case Stop():
            return actions.stop(study, action.trial)
        case Retry():
            return actions.retry(study, action.trial)
        case Enqueue():
            return actions.enqueue(study, action.params, action.like)
        case Suspend():
            return actions.suspend(study)
        case Resume():
            return actions.resume(study)
        case RaiseBudget():
            return actions.raise_budget(study, action.budget)
