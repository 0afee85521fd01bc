"""Keeps a program training while its MLflow server is down.

MLflow would retry each call for four minutes, and then raise. Here a write waits in memory until the server is back,
and what cannot be created gets a stand-in. A read of anything else, such as a model to start from, is left as it is.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import threading
import time
from typing import Any, Callable, Iterator

import requests
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.abstract_store import AbstractStore
from mlflow.tracking._tracking_service.client import TrackingServiceClient
from mlflow.utils import rest_utils

from tunefork_trial.adapters import mlflow_stand_ins as stand_ins
from tunefork_trial.adapters.intercept import Call, intercept, optional, warn
from tunefork_trial.adapters.tracking import Outage
from tunefork_trial.ending import on_trial_end
from tunefork_trial.framework import is_in_study

RETRIES, BACKOFF_SECONDS, TIMEOUT_SECONDS = 2, 1, 8
MAX_WAITING_WRITES = 10_000

_WRITES = (
    *("log_batch", "log_metric", "log_param", "set_tag", "delete_tag", "update_run_info", "log_inputs", "log_outputs"),
    *("record_logged_model", "set_experiment_tag", "log_logged_model_params", "set_logged_model_tags"),
)
# These are the client's. Their files may be gone by the time the server is back.
_UPLOADS = ("log_artifact", "log_artifacts", "log_model_artifact", "log_model_artifacts")
# The calls that return something, and what stands in for it. With None, the call fails.
_STAND_INS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "create_experiment": lambda given: stand_ins.experiment(given["name"]).experiment_id,
    "get_experiment_by_name": lambda given: stand_ins.experiment(given["experiment_name"]),
    "get_experiment": lambda given: (
        stand_ins.recall(given["experiment_id"]) or stand_ins.experiment("", given["experiment_id"])
    ),
    "create_run": lambda given: stand_ins.run(given["experiment_id"], {tag.key: tag.value for tag in given["tags"]}),
    "get_run": lambda given: stand_ins.recall(given["run_id"]),
    "create_logged_model": lambda given: stand_ins.model(
        given["experiment_id"], given.get("name"), given.get("source_run_id")
    ),
    "get_logged_model": lambda given: stand_ins.recall(given["model_id"]),
    "finalize_logged_model": lambda given: stand_ins.recall(given["model_id"]),
}


class Unreachable(MlflowException):  # type: ignore[misc]
    """The server is down."""


class _Attempt(threading.local):
    """The call that this thread is in the middle of."""

    is_on = False
    timeout: float | None = None


_attempt = _Attempt()
_outage = Outage()
_waiting: collections.deque[Call] = collections.deque(maxlen=MAX_WAITING_WRITES)
_sending = threading.Lock()
_adapted_stores: set[type] = set()


def adapt(library: Any) -> None:
    intercept(AbstractStore, "__init__", _adapt_store)
    intercept(rest_utils, "_get_http_response_with_retries", _request)
    for name in filter(functools.partial(hasattr, TrackingServiceClient), _UPLOADS):
        intercept(TrackingServiceClient, name, _upload)
    os.register_at_fork(after_in_child=_waiting.clear)


def _adapt_store(call: Call) -> Any:
    """Every kind of store must ignore stand-ins. Most kinds are imported only when they are used."""
    kind = type(call.arguments["self"])
    if kind not in _adapted_stores and is_in_study():
        _adapted_stores.add(kind)
        for name in filter(functools.partial(hasattr, kind), _WRITES):
            intercept(kind, name, _write)
        for name in filter(functools.partial(hasattr, kind), _STAND_INS):
            intercept(kind, name, functools.partial(_create_or_get, _STAND_INS[name]))
    return call()


def _request(call: Call) -> Any:
    """The user's own variables win."""
    if _attempt.is_on:
        if "MLFLOW_HTTP_REQUEST_MAX_RETRIES" not in os.environ:
            call.arguments["max_retries"] = min(call.arguments["max_retries"], RETRIES)
        if "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR" not in os.environ:
            call.arguments["backoff_factor"] = BACKOFF_SECONDS
        if "MLFLOW_HTTP_REQUEST_TIMEOUT" not in os.environ and _attempt.timeout:
            call.arguments["kwargs"]["timeout"] = _attempt.timeout
    return call()


@contextlib.contextmanager
def attempt(timeout: float | None = TIMEOUT_SECONDS) -> Iterator[None]:
    """Raises Unreachable soon if the server is down, and at once if it was down a moment ago."""
    if _outage.is_on:
        raise Unreachable("the MLflow server cannot be reached")
    _attempt.is_on, _attempt.timeout, tried_at = True, timeout, time.monotonic()
    try:
        yield
    except MlflowException as error:
        if not isinstance(error.__context__, requests.RequestException):
            raise
        _outage.begin(tried_at)
        cause = type(error.__context__).__name__
        warn(f"the MLflow server cannot be reached ({cause}). Training goes on, but its run may be missing or partial.")
        raise Unreachable("the MLflow server cannot be reached") from error
    finally:
        _attempt.is_on = False


def _concerns_stand_in(call: Call) -> bool:
    given = call.arguments
    names = [given.get(name) for name in ("run_id", "model_id", "experiment_id", "source_run_id")]
    models = [getattr(each, "model_id", None) for each in given.get("models") or ()]
    return any(map(stand_ins.is_stand_in, names + models))


def _write(call: Call) -> Any:
    if _concerns_stand_in(call):
        return None
    if _attempt.is_on:  # One method of the store has called another.
        return call()
    try:
        _send_waiting()
        with attempt():
            return call()
    except Unreachable:
        if not _waiting:
            on_trial_end(lambda ending: _send_last())
        _waiting.append(call)
        return None


def _send_waiting() -> None:
    while _waiting:
        with _sending, attempt():
            if _waiting:
                _send(_waiting[0])
                _waiting.popleft()


def _send(write: Call) -> None:
    """The program has moved on, so a refusal is only a warning."""
    try:
        write()
    except MlflowException as error:
        if isinstance(error.__context__, requests.RequestException):
            raise
        warn(f"MLflow refused a write that had waited for it: {error}")


def _send_last() -> None:
    if _waiting:
        _outage.end()
        with optional(f"send {len(_waiting)} writes to MLflow"):
            _send_waiting()


def _create_or_get(stand_in: Callable[[dict[str, Any]], Any], call: Call) -> Any:
    if _attempt.is_on and not _concerns_stand_in(call):
        return call()
    if not _concerns_stand_in(call):
        with contextlib.suppress(Unreachable), attempt():
            return _remember(call())
    if (entity := stand_in(call.arguments)) is None:
        raise Unreachable("the MLflow server cannot be reached, and the program needs to read from it")
    return entity


def _remember(entity: Any) -> Any:
    """An experiment's ID comes last, since runs and models have one too."""
    for name in ("run_id", "model_id", "experiment_id"):
        if identifier := getattr(getattr(entity, "info", entity), name, None):
            return stand_ins.remember(identifier, entity)
    return entity


def _upload(call: Call) -> Any:
    if _attempt.is_on or _concerns_stand_in(call) or not is_in_study():
        return call()
    try:
        with attempt(timeout=None):
            return call()
    except Unreachable:
        warn("an artifact is not logged, because the MLflow server cannot be reached.")
        return None
