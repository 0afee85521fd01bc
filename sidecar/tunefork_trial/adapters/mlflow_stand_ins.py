"""Runs, experiments and models that no MLflow server has. They let a program go on when it cannot or must not log."""

from __future__ import annotations

import shutil
import tempfile
import time
import uuid
from typing import Any

from mlflow.entities import Experiment, Run, RunData, RunInfo, RunTag

from tunefork_trial.ending import on_trial_end

MAX_REMEMBERED = 1000
_MARK = "unlogged"

# What was last known of each run, experiment and model, whether it is real or not.
_known: dict[str, Any] = {}


def is_stand_in(identifier: object) -> bool:
    return _MARK in str(identifier)


def remember(identifier: str, entity: Any) -> Any:
    _known.pop(identifier, None)
    _known[identifier] = entity
    if len(_known) > MAX_REMEMBERED:
        del _known[next(iter(_known))]
    return entity


def recall(identifier: str) -> Any:
    return _known.get(identifier)


def experiment(name: str, identifier: str | None = None) -> Any:
    known = next((each for each in _known.values() if isinstance(each, Experiment) and each.name == name), None)
    if known and name:
        return known
    identifier = identifier or _new_id()
    return remember(identifier, Experiment(identifier, name, "", "active"))


def run(experiment_id: str, tags: dict[str, str]) -> Any:
    identifier = _new_id()
    fields = {"run_id": identifier, "experiment_id": experiment_id, "user_id": "", "status": "RUNNING"}
    if "run_uuid" in RunInfo.__init__.__code__.co_varnames:  # Before MLflow 3.
        fields["run_uuid"] = identifier
    times = {"start_time": _now(), "end_time": None}
    info = RunInfo(**fields, **times, lifecycle_stage="active", artifact_uri=_new_folder(), run_name=_MARK)
    return remember(identifier, Run(info, RunData([], [], [RunTag(*each) for each in tags.items()])))


def model(experiment_id: str, name: str | None, source_run_id: str | None) -> Any:
    from mlflow.entities import LoggedModel  # From MLflow 3.

    identifier, now = f"m-{_new_id()}", _now()
    entity = LoggedModel(experiment_id, identifier, name or _MARK, _new_folder(), now, now, source_run_id=source_run_id)
    return remember(identifier, entity)


def _new_id() -> str:
    return _MARK + uuid.uuid4().hex[len(_MARK) :]


def _now() -> int:
    return int(time.time() * 1000)


def _new_folder() -> str:
    """Artifacts stay here until the trial ends, since the program may load what it has logged."""
    folder = f"{tempfile.gettempdir()}/mlflow-{_new_id()}"
    on_trial_end(lambda ending: shutil.rmtree(folder, ignore_errors=True))
    return folder
