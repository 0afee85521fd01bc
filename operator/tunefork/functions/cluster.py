"""Runs a function's study in Pods, and follows it."""

import io
import re
import sys

from tunefork.client.code import Code
from tunefork.client.follow import Update, follow
from tunefork.client.remote import RemoteStudy
from tunefork.client.study import Study, StudyFailed
from tunefork.client.submit import await_verdict, submit
from tunefork.client.user_api import UserApi
from tunefork.engine.state import StudyState
from tunefork.errors import SpecError, TuneforkError
from tunefork.functions import manifest
from tunefork.functions.call import Call
from tunefork.operator.resources import names
from tunefork.operator.resources.history import START_AGAIN_ANNOTATION
from tunefork.results.trials import trial_result
from tunefork_sidecar.pod.code import MAX_BYTES
from tunefork_trial.function.file import FILE_NAME


def run(call: Call, namespace: str) -> Study:
    _check_sendable(call)
    source, state = _submit(call, namespace), None
    study = Study(call.name, namespace=namespace)
    try:
        for update in follow(source):
            state = update.state or state
            _on_update(call, study, source, update)
    except BaseException:
        call.progress.close(state)
        _suspend(call, source)
        raise
    call.progress.close(state)
    if update.overview.phase != "Succeeded":
        if state:
            call.check_outcome(state)
        raise StudyFailed(f"{call.name} failed: {update.overview.message}")
    return study


def _check_sendable(call: Call) -> None:
    """A worker checks its own version too, but only after its image has been pulled."""
    image, ours = call.spec.trainer_container["image"], "{}.{}".format(*sys.version_info)
    if (stock := re.search(r"(?:^|/)python:(\d+\.\d+)", image)) and stock[1] != ours:
        raise SpecError(f"image: {image} cannot run a function from Python {ours}; give an image with Python {ours}")
    if call.function.size > MAX_BYTES:
        raise TuneforkError(
            f"the function and the variables that it uses take {call.function.size / 10**6:,.0f} MB, and at most "
            f"{MAX_BYTES // 10**6} MB can be sent. Load large data inside the function, from a volume or a bucket"
        )


def _submit(call: Call, namespace: str) -> RemoteStudy:
    document, say = manifest.document(call.name, call.fields), call.progress.say
    exists = UserApi().get(names.study_path(namespace, call.name)) is not None
    stored = _stored_state(RemoteStudy(call.name, namespace)) if exists else None
    restart = stored is not None and call.meet(stored) == "restart"
    if not exists:  # A Study that was deleted on purpose would otherwise come back with its trials.
        document["metadata"]["annotations"] = {START_AGAIN_ANNOTATION: "true"}
    if stored and not restart and _has_same_code(stored, call):
        # Another pickle of the same function has other bytes, and would count as a new version of the program.
        document["spec"] = call.fields | {"code": stored.spec.code}
        await_verdict(source := submit(document, namespace, None, say=say), say)
        return source
    call.function.write(file := io.BytesIO(), call.spec.metrics, call.spec.last_step, for_pods=True)
    return submit(document, namespace, Code.of_files({FILE_NAME: file.getvalue()}), restart=restart, say=say)


def _stored_state(source: RemoteStudy) -> StudyState | None:
    """None if the study has no log. If it has one that cannot be read now, that is an error."""
    return source.read() if source.status.get("logLength") else None


def _has_same_code(stored: StudyState, call: Call) -> bool:
    """A run that has started shows that the code was stored."""
    old, new = ((spec.function_digest, spec.metrics, spec.last_step) for spec in (stored.spec, call.spec))
    return old == new and any(run.started_at and run.version == len(stored.versions.changes) for run in stored.runs)


def _on_update(call: Call, study: Study, source: RemoteStudy, update: Update) -> None:
    if state := update.state:
        ended = call.newly_ended(state)
        results = [trial_result(trial, source.locate) for trial in ended if call.callbacks]
        if call.run_callbacks(study, results) and not update.is_over:
            source.call("PATCH", {"spec": {"budget": call.without_new_trials(source.read())}})
    is_training = state and any(run.started_at for run in state.live.values())
    call.progress.show(state, "" if is_training or update.is_over else update.status)


def _suspend(call: Call, source: RemoteStudy) -> None:
    try:
        source.call("PATCH", {"spec": {"suspend": True}})
    except TuneforkError as error:
        call.progress.say(f"{call.name} may still be running, because it could not be suspended: {error}")
    else:
        call.say_stopped(f"namespace={source.namespace!r}")
