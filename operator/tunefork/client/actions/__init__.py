"""Acts on a study, in a folder or on a cluster. Each function returns once the study's log has the answer.

A request that cannot be done raises TuneforkError.
"""

import secrets
from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

from tunefork.client.actions import folder
from tunefork.client.actions.outcomes import Deletion, Outcome
from tunefork.client.local import LocalStudy
from tunefork.engine.inputs import RaiseBudget, Request, SetSuspended
from tunefork.results.source import Source
from tunefork.spec.actions import Action
from tunefork.spec.model import parse

if TYPE_CHECKING:
    from tunefork.client.remote import RemoteStudy


def stop(source: Source, trial: int) -> Outcome:
    """Ends a trial as Pruned."""
    return _send(source, _action(stop=trial))


def retry(source: Source, trial: int) -> Outcome:
    """Runs a failed trial's point again, as a new trial outside the budget."""
    return _send(source, _action(retry=trial))


def enqueue(source: Source, params: Mapping[str, object], like: int | None = None) -> Outcome:
    """Queues a point. A value may be given as text. The trial `like` gives the parameters that are left out."""
    return _send(source, _action(enqueue=dict(params), like=like))


def suspend(source: Source) -> Outcome:
    return _send(source, SetSuspended(_new_id(), suspended=True))


def resume(source: Source) -> Outcome:
    return _send(source, SetSuspended(_new_id(), suspended=False))


def raise_budget(source: Source, limits: Mapping[str, object]) -> Outcome:
    """Raises limits that the budget has, as in {"trials": 80}. A study that had used up its budget continues."""
    return _send(source, RaiseBudget(_new_id(), dict(limits)))


def plan_deletion(source: Source) -> Deletion:
    """Says what deleting the study would remove and keep. Nothing is removed until the result's `delete` is called."""
    if isinstance(source, LocalStudy):
        return folder.plan_deletion(source)
    from tunefork.client.actions import cluster

    return cluster.plan_deletion(cast("RemoteStudy", source))


def _new_id() -> str:
    return secrets.token_hex(6)


def _action(**fields: object) -> Action:
    return parse(Action, {"id": _new_id(), **fields}, "")


def _send(source: Source, request: Request) -> Outcome:
    if isinstance(source, LocalStudy):
        return folder.send(source, request)
    from tunefork.client.actions import cluster  # The Kubernetes client is slow to import.

    return cluster.send(cast("RemoteStudy", source), request)
