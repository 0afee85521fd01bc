"""Builds the Study that tunes a function, and tells whether an existing study is that one."""

import hashlib
import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic.alias_generators import to_camel

from tunefork.errors import SpecError
from tunefork.spec.changes import EDITABLE
from tunefork.spec.study import API_VERSION, StudySpec
from tunefork.spec.template import FUNCTION_VARIABLE, trainer_index

Json = dict[str, Any]

DEFAULT_TRIALS = 100


def plain(value: Any, path: str) -> Any:
    """A copy that has only JSON's types."""

    def convert(other: object) -> object:
        if isinstance(other, np.ndarray | np.generic):
            return other.tolist()
        if isinstance(other, os.PathLike):
            return os.fspath(other)
        raise SpecError(
            f"{path}: cannot hold {other!r:.80}, since a study is stored as JSON. To choose among objects, "
            "choose among their names, and look the object up in the function"
        )

    return json.loads(json.dumps(value, default=convert))


def metric_names(count: int) -> tuple[str, ...]:
    """The metrics of a function that returns this many values, and does not name them."""
    return ("value",) if count == 1 else tuple(f"value_{index}" for index in range(count))


def objectives(direction: str | Sequence[str], metric: str | Sequence[str] | None) -> list[Json]:
    metrics = [metric] if isinstance(metric, str) else metric
    directions = [direction] * len(metrics or "1") if isinstance(direction, str) else direction
    if metrics is None:
        metrics = metric_names(len(directions))
    if len(metrics) != len(directions):
        raise SpecError(f"direction: should have one entry for each of the metrics {metrics}, but is {direction}")
    return [{"metric": name, "direction": way} for name, way in zip(metrics, directions, strict=True)]


def algorithm(given: object) -> object:
    return {given: {}} if isinstance(given, str) else given


def with_fields(spec: Json, fields: Mapping[str, Any]) -> Json:
    """Adds the fields that have no argument of their own. `budget` and `resource` are merged with the arguments."""
    spec = dict(spec)
    for name, value in fields.items():
        if (field := to_camel(name) if "_" in name else name) in ("budget", "resource") and isinstance(value, Mapping):
            value = spec[field] | dict(value)
        spec[field] = value
    spec = {name: plain(value, name) for name, value in spec.items() if value is not None}
    if isinstance(budget := spec.get("budget"), dict) and not budget.keys() - {"failures"}:
        budget["trials"] = DEFAULT_TRIALS
    return spec


def template(spec: Json, python: str, image: str | None, gpus: int | None, digest: str) -> Json:
    """The user's Pod template, if any, with a trainer that runs the function."""
    pod = spec.get("template") or {}
    if not isinstance(pod, dict) or not isinstance(pod.setdefault("spec", {}), dict):
        raise SpecError(f'template: should be a Pod template, like {{"spec": {{...}}}}, but is {pod!r:.80}')
    pod["spec"].setdefault("containers", [{}])
    container = pod["spec"]["containers"][trainer_index(pod, spec.get("trainer"))]
    container.setdefault("name", "trainer")
    container.setdefault("image", "python:{}.{}-slim".format(*sys.version_info))
    container["image"] = image or container["image"]
    container["command"] = [python, "-m", "tunefork_trial.function"]
    container["env"] = [*(container.get("env") or []), {"name": FUNCTION_VARIABLE, "value": digest}]
    if gpus:
        container.setdefault("resources", {}).setdefault("limits", {})["nvidia.com/gpu"] = gpus
    return pod


def document(name: str, spec: Json) -> Json:
    return {"apiVersion": API_VERSION, "kind": "Study", "metadata": {"name": name}, "spec": spec}


def default_name(function: Callable[..., object], spec: StudySpec) -> str:
    """It changes with anything that changes what a trial's result means, so that a study never mixes two searches."""
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    words = re.findall("[a-z0-9]+", getattr(function, "__name__", type(function).__name__).lower())
    # Defaults are left out, so that a field that a later release adds does not change the name.
    fields = spec.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    meaning = {name: value for name, value in fields.items() if name == "parameters" or name not in EDITABLE}
    meaning |= {name: spec.trainer_container[name] for name in ("image", "env")}
    digest = hashlib.sha256(json.dumps(meaning, sort_keys=True).encode()).hexdigest()[:10]
    return f"{'-'.join(words)[:30].strip('-') or 'function'}-{digest}"


def what_differs(stored: StudySpec, spec: StudySpec) -> str | None:
    """What the engine would accept as an edit, though the user may not know that the study exists."""
    if stored.function_digest != spec.function_digest:
        return "function"
    return "space" if stored.parameters != spec.parameters else None
