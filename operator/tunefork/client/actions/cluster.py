"""Acts on a cluster study. It only edits the Study and reads its status, so it needs no other permission."""

import time
from collections.abc import Callable

import msgspec

from tunefork.client.actions.outcomes import ANSWER_SECONDS, POLL_SECONDS, Deletion, Outcome
from tunefork.client.remote import RemoteStudy
from tunefork.client.user_api import Refused
from tunefork.engine.budget import raised
from tunefork.engine.events import ActionAnswered
from tunefork.engine.inputs import RaiseBudget, Request, SetSuspended
from tunefork.errors import TuneforkError, Unavailable
from tunefork.operator.resources import status
from tunefork.operator.resources.names import Json
from tunefork.results.formatting import pluralize
from tunefork.spec.last_applied import spec_as_applied
from tunefork.spec.model import parse
from tunefork.spec.study import StudySpec

MAX_CONFLICTS = 20


def send(study: RemoteStudy, request: Request) -> Outcome:
    if isinstance(request, SetSuspended):
        return _set_suspended(study, request.suspended)
    if isinstance(request, RaiseBudget):
        return _raise_budget(study, request.limits)
    _patch(study, "actions", lambda: [*_unanswered(study), request.model_dump(exclude_none=True)])
    answer = _wait(study, lambda: _answers(study).get(request.id))
    return Outcome.of(study.name, msgspec.convert(answer, ActionAnswered))


def _answers(study: RemoteStudy) -> dict[str, Json]:
    return {each["id"]: each for each in study.status.get("actions", [])}


def _unanswered(study: RemoteStudy) -> list[Json]:
    """The actions after the last that has an answer, since the operator does them in order."""
    listed, answers = study.study["spec"].get("actions", []), _answers(study)
    done = max((place + 1 for place, each in enumerate(listed) if each["id"] in answers), default=0)
    return list(listed[done:])


def _patch(study: RemoteStudy, field: str, value: Callable[[], object]) -> None:
    """Sets a field of the spec. Its value is worked out again if the Study has changed since it was read."""
    for attempt in range(MAX_CONFLICTS + 1):
        version = study.refresh()["metadata"]["resourceVersion"]
        # A merge patch would drop the nulls of an enqueued point.
        patch = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": f"/spec/{field}", "value": value()},
        ]
        try:
            study.call("PATCH", patch)
            return
        except Refused as error:
            if error.status != 409 or attempt == MAX_CONFLICTS:
                raise


def _raise_budget(study: RemoteStudy, limits: Json) -> Outcome:
    def budget() -> object:
        return raised(parse(StudySpec, spec_as_applied(study.study), "spec"), limits).to_json()["budget"]

    _patch(study, "budget", budget)
    _wait_for_edit(study, "budget")
    return Outcome(study.name, f"Raised the budget of {study.name}.")


def _set_suspended(study: RemoteStudy, suspend: bool) -> Outcome:
    current = study.refresh()
    if current["spec"].get("suspend", False) == suspend:
        return Outcome(study.name, f"{study.name} is {'already' if suspend else 'not'} suspended.")
    if suspend and status.has_ended(current):
        raise TuneforkError(f"{study.name} has ended, so there is nothing to suspend")
    _patch(study, "suspend", lambda: suspend)
    _wait_for_edit(study, "suspend")
    return Outcome(study.name, f"{'Suspended' if suspend else 'Resumed'} {study.name}.")


def _wait_for_edit(study: RemoteStudy, field: str) -> None:
    _wait(study, lambda: status.current(study.study))
    if rejection := status.edit_rejection(study.status):
        raise TuneforkError(f"spec.{field} is set, but has no effect yet, because {rejection}")


def _wait(study: RemoteStudy, found: Callable[[], Json | None]) -> Json:
    began = time.monotonic()
    while True:
        study.refresh()
        if result := found():
            return result
        waited = time.monotonic() - began
        if waited > ANSWER_SECONDS:
            cause = status.current(study.study).get("message") or "the operator may be down"
            raise Unavailable(
                f"the request has had no answer in {ANSWER_SECONDS} s ({cause}). It is saved in the Study, and will "
                "be done when the operator gets to it, so do not repeat it"
            )
        time.sleep(min(max(waited / 4, POLL_SECONDS), 1))


def plan_deletion(study: RemoteStudy) -> Deletion:
    uid, counts = study.identity(), study.status.get("trials", {})
    removes = [
        f"the Study {study.name} in namespace {study.namespace}, with {pluralize(counts.get('total', 0), 'trial')}"
    ]
    if unfinished := counts.get("running", 0) + counts.get("pending", 0):
        removes.append(f"the Pods of {pluralize(unfinished, 'unfinished trial')}")
    keeps = [
        "its log, for 30 days unless your administrator has set another time. "
        f"`tunefork restore --deleted {study.name} -n {study.namespace}` brings the study back, "
        "and so does applying its manifest again"
    ]
    checkpoints = study.study["spec"].get("checkpoints") or {}
    if checkpoints.get("uri"):
        keeps.append(f"its checkpoints and models, in {study.store_name()}")
    elif claim := study.status.get("claimName"):
        stored = f"the claim {claim}, with the study's checkpoints and its best model"
        (removes if checkpoints.get("deleteWithStudy") else keeps).append(stored)
    return Deletion(study.name, removes, keeps, lambda: study.call("DELETE", {"preconditions": {"uid": uid}}))
