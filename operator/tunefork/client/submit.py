"""Applies a Study to a cluster, and sends the code that it names."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from tunefork.client import sources
from tunefork.client.remote import RemoteStudy, apply_study
from tunefork.client.user_api import UserApi
from tunefork.errors import SpecError, TuneforkError, Unavailable
from tunefork.operator.resources import names, status
from tunefork.operator.resources.history import START_AGAIN_ANNOTATION
from tunefork.operator.resources.names import Json

if TYPE_CHECKING:
    from tunefork.client.code import Code

OPERATOR_SECONDS, POLL_SECONDS = 120, 0.2


def namespace_of(document: Json, given: str | None) -> str | None:
    written = str(document["metadata"].get("namespace") or "")
    if given and written and given != written:
        raise SpecError(f"metadata.namespace: is {written!r}, but the Study is submitted to {given!r}")
    sources.check_place(None, written)
    return given or written or None


def submit(
    document: Json,
    namespace: str | None,
    code: Code | None,
    *,
    restart: bool = False,
    say: Callable[[str], None] = lambda line: None,
) -> RemoteStudy:
    """With `code`, it returns once the operator has that. It can be called again if it was interrupted."""
    namespace, metadata = namespace_of(document, namespace), document["metadata"]
    if code:
        document = document | {"spec": document["spec"] | {"code": code.digest}}
    if restart:
        annotations = (metadata.get("annotations") or {}) | {START_AGAIN_ANNOTATION: "true"}
        document = document | {"metadata": metadata | {"annotations": annotations}}
        _delete_existing(metadata["name"], namespace, say)
    study = RemoteStudy(metadata["name"], apply_study(document, namespace))
    if code:
        _patiently(lambda: _send(study, code), f"{study.name} is applied, but its code has not been sent", say)
    return study


def await_verdict(study: RemoteStudy, say: Callable[[str], None]) -> None:
    """Returns once the operator has seen the Study as it is now. Raises SpecError if it has refused it."""
    _patiently(lambda: _check_accepted(study), f"{study.name} is applied, but has not begun", say)


def _delete_existing(name: str, namespace: str | None, say: Callable[[str], None]) -> None:
    api = UserApi()
    if (existing := api.get(path := names.study_path(namespace or api.namespace, name))) is None:
        return
    uid, place = existing["metadata"]["uid"], existing["metadata"]["namespace"]
    if (existing["spec"].get("checkpoints") or {}).get("deleteWithStudy"):
        raise TuneforkError(
            f"a restart would delete {name}'s checkpoints and best model, because it has deleteWithStudy. Give the new "
            f"Study another name, or first run: tunefork delete {name} -n {place}"
        )

    def check_gone() -> None:
        if (found := api.get(path)) and found["metadata"]["uid"] == uid:
            raise Unavailable("a finalizer is holding it")

    api.call("DELETE", path, {"preconditions": {"uid": uid}})
    say(f"Deleted the existing {name}. To get it back: tunefork restore --deleted {uid} --name NEW_NAME -n {place}")
    _patiently(check_gone, f"the existing {name} has not gone yet", say)


def _check_accepted(study: RemoteStudy) -> None:
    if not (current := status.current(study.refresh())):
        raise Unavailable("the operator has not seen it yet")
    if status.reason_of(current, "Failed") == "InvalidSpec":
        raise SpecError(current["message"])
    if rejection := status.edit_rejection(current):
        raise SpecError(rejection)


def _send(study: RemoteStudy, code: Code) -> None:
    _check_accepted(study)
    if code.digest not in study.stored_code():
        study.ask_operator(f"code/{code.digest}", send=code.packed)


def _patiently(attempt: Callable[[], None], failure: str, say: Callable[[str], None]) -> None:
    """Tries again after a temporary error, and says why once that has gone on for a few seconds."""
    began, said = time.monotonic(), ""
    while True:
        try:
            return attempt()
        except Unavailable as error:
            if (waited := time.monotonic() - began) > OPERATOR_SECONDS:
                raise Unavailable(f"{failure}: {error}. Run the same command again") from None
            if waited > 5 and str(error) != said:
                say(f"Waiting: {(said := str(error))}")
            time.sleep(min(max(waited / 4, POLL_SECONDS), 2))
