"""Gives each trial its own MLflow run. The program's own experiment, run name, tags and run ID win.

`mlflow.start_run`, autologging and every framework's logger create their runs through TrackingServiceClient.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import mlflow
from mlflow.entities import Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.tracking import fluent
from mlflow.tracking._tracking_service.client import TrackingServiceClient
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID, MLFLOW_RUN_NAME
from mlflow.utils.validation import MAX_PARAM_VAL_LENGTH

from tunefork_trial.adapters import mlflow_stand_ins as stand_ins
from tunefork_trial.adapters.intercept import Call, intercept, optional
from tunefork_trial.adapters.mlflow_outages import Unreachable, attempt
from tunefork_trial.adapters.tracking import TrialRun, begin_run, is_interrupted
from tunefork_trial.ending import Ending, on_trial_end
from tunefork_trial.framework import is_in_study

KEY_TAG, INTERRUPTED_TAG, CHANGED_PARAM_TAG = "tunefork.run", "tunefork.interrupted", "tunefork.logged."
_DEFAULT_EXPERIMENT = "0"
_STATUS = {"finished": "FINISHED", "exited": "FINISHED", "failed": "FAILED", "terminated": "KILLED"}


class _Run:
    """A run that was created or resumed in the current trial. One that the program nested in another `is_nested`."""

    def __init__(self, client: Any, run: Any, trial_run: TrialRun, *, is_nested: bool) -> None:
        self.client, self.trial_run, self.is_nested = client, trial_run, is_nested
        self.id: str = run.info.run_id
        self.params: dict[str, str] = dict(run.data.params)
        self.is_open = True


_runs: dict[str, _Run] = {}
_opened: set[str] = set()


def adapt(library: Any) -> None:
    intercept(TrackingServiceClient, "__init__", _open_store)
    intercept(TrackingServiceClient, "create_experiment", _create_experiment)
    intercept(TrackingServiceClient, "create_run", _create_run)
    intercept(TrackingServiceClient, "log_param", _log_param)
    intercept(TrackingServiceClient, "log_batch", _log_batch)
    intercept(TrackingServiceClient, "set_terminated", _set_terminated)


def _open_store(call: Call) -> Any:
    """Local trials take turns, or they would all create the tables of MLflow's default database, and fail."""
    uri = str(call.arguments["tracking_uri"])
    if uri in _opened or not (uri.startswith("sqlite") and is_in_study()):
        return call()
    _opened.add(uri)
    folder = os.open(Path(os.environ["TUNEFORK_SOCKET"]).parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        return call()
    finally:
        os.close(folder)


def _create_experiment(call: Call) -> Any:
    """Parallel trials all find that the experiment is missing, and all create it."""
    try:
        return call()
    except MlflowException as error:
        if error.error_code == "RESOURCE_ALREADY_EXISTS" and is_in_study():
            existing = call.arguments["self"].get_experiment_by_name(call.arguments["name"])
            if existing and existing.lifecycle_stage == "active":
                return existing.experiment_id
        raise


def _create_run(call: Call) -> Any:
    if not is_in_study():
        return call()
    client, tags = call.arguments["self"], call.arguments.get("tags") or {}
    parent = _runs.get(tags.get(MLFLOW_PARENT_RUN_ID, ""))
    if parent and parent.trial_run.encloses_new_runs:
        if stand_ins.is_stand_in(parent.id):
            return stand_ins.run(call.arguments["experiment_id"], tags)
        run = call()
        _track(_Run(client, run, parent.trial_run, is_nested=True))
        return run
    trial_run = begin_run("mlflow")
    if trial_run is None:
        return stand_ins.run(call.arguments["experiment_id"], tags)

    run = None
    with optional("find the trial's MLflow run"):
        call.arguments["experiment_id"] = _experiment_id(client, call.arguments["experiment_id"], trial_run.study)
        run = _resume(client, call.arguments["experiment_id"], trial_run.key)
    if run is None:
        call.arguments["tags"] = {**_tags(client, call.arguments["experiment_id"], trial_run), **tags}
        if not (call.arguments.get("run_name") or MLFLOW_RUN_NAME in tags):
            call.arguments["run_name"] = trial_run.name
        run = call()
    _add_params(_track(_Run(client, run, trial_run, is_nested=False)))
    if not stand_ins.is_stand_in(run.info.run_id):
        trial_run.link(run.info.run_id, _url(client.tracking_uri, run))
    return run


def _experiment_id(client: Any, given: str, study: str) -> str:
    """Unless the program has chosen an experiment, it is the one that is named after the study."""
    variables = os.environ.get("MLFLOW_EXPERIMENT_ID") or os.environ.get("MLFLOW_EXPERIMENT_NAME")
    if stand_ins.is_stand_in(given):  # It was chosen during an outage.
        name = client.get_experiment(given).name or study
    elif str(given) == _DEFAULT_EXPERIMENT and not (variables or fluent._active_experiment_id):
        name = study
    else:
        return given
    found = client.get_experiment_by_name(name)
    if found is None:
        return str(client.create_experiment(name))
    return str(found.experiment_id) if found.lifecycle_stage == "active" else given


def _find(client: Any, experiment_id: str, key: str) -> Any:
    with contextlib.suppress(Unreachable), attempt():
        if not stand_ins.is_stand_in(experiment_id):
            return next(iter(client.search_runs([experiment_id], f"tags.`{KEY_TAG}` = '{key}'", max_results=1)), None)
    return None


def _resume(client: Any, experiment_id: str, key: str) -> Any:
    if found := _find(client, experiment_id, key):
        client.update_run(found.info.run_id, status="RUNNING")
        return client.get_run(found.info.run_id)
    return None


def _tags(client: Any, experiment_id: str, trial_run: TrialRun) -> dict[str, str]:
    tags = {KEY_TAG: trial_run.key, **{f"tunefork.{name}": value for name, value in trial_run.labels.items()}}
    with optional("find the trial's first MLflow run"):
        if not trial_run.is_first and (first := _find(client, experiment_id, trial_run.first_key)):
            tags[MLFLOW_PARENT_RUN_ID] = first.info.run_id
    return tags


def _url(tracking_uri: str, run: Any) -> str | None:
    """Without the user and password that the address may hold."""
    parts = urlsplit(str(tracking_uri))
    server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    page = f"{server}/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
    return page if parts.scheme in ("http", "https") else None


def _track(run: _Run) -> _Run:
    _runs[run.id] = run
    on_trial_end(functools.partial(_end, run))
    return run


def _add_params(run: _Run) -> None:
    params = {re.sub(r"[^\w. /-]", "_", name): str(value) for name, value in run.trial_run.params.items()}
    missing = [Param(name, value[:MAX_PARAM_VAL_LENGTH]) for name, value in params.items() if name not in run.params]
    with optional("add the trial's parameters to its MLflow run"):
        run.client.log_batch(run.id, params=missing)


def _log_param(call: Call) -> Any:
    """The batch checks the parameter against those that the run has."""
    run, value = _runs.get(call.arguments["run_id"]), call.arguments["value"]
    if run is None:
        return call()
    options = {name: each for name, each in call.arguments.items() if name == "synchronous"}
    pending = run.client.log_batch(run.id, params=[Param(call.arguments["key"], str(value))], **options)
    return value if pending is None else pending


def _log_batch(call: Call) -> Any:
    """MLflow refuses to change a parameter. The program knows neither those that we add nor a resumed run's."""
    run, params = _runs.get(call.arguments["run_id"]), call.arguments.get("params")
    if run and params:
        changed = [each for each in params if run.params.setdefault(each.key, each.value) != each.value]
        call.arguments["params"] = [each for each in params if each not in changed]
        as_tags = [RunTag(CHANGED_PARAM_TAG + each.key, each.value) for each in changed]
        call.arguments["tags"] = [*call.arguments.get("tags", ()), *as_tags]
    return call()


def _set_terminated(call: Call) -> Any:
    if stand_ins.is_stand_in(call.arguments["run_id"]):
        return None  # MLflow would print a link to it.
    run = _runs.get(call.arguments["run_id"])
    if run:
        run.is_open, interrupted = False, is_interrupted()
        if interrupted:
            call.arguments["status"] = "FINISHED"  # MLflow shows KILLED as it shows a failure.
        if not run.is_nested:
            with optional("tag the trial's MLflow run"):
                run.client.set_tag(run.id, INTERRUPTED_TAG, str(interrupted).lower())
    return call()


def _end(run: _Run, ending: Ending) -> None:
    with optional("end the trial's MLflow run"):
        if not run.is_nested:
            _add_params(run)
        active = mlflow.active_run()
        if active and active.info.run_id == run.id:
            mlflow.end_run(_STATUS[ending])
        elif run.is_open:
            run.client.set_terminated(run.id, _STATUS[ending])
    _runs.pop(run.id, None)
