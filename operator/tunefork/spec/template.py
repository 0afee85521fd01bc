"""Finds the trainer's container in a Pod template, checks it, and builds a run's command and environment from it."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

from tunefork.errors import suggestion
from tunefork.spec import placeholders
from tunefork.spec.model import FieldError
from tunefork.spec.space import Params, Space
from tunefork_sidecar.wire import Value

Container = dict[str, Any]

# In a study that `tunefork.optimize` made, this variable holds the digest of the function.
FUNCTION_VARIABLE = "TUNEFORK_FUNCTION"
# With this variable, `wandb.config` has its values, and what is logged to W&B is reported.
WANDB_CONFIG_VARIABLE = "TUNEFORK_WANDB_CONFIG"
_FIELDS_WE_READ = ("command", "args", "env", "image", "name", "resources")


def trainer_index(template: Mapping[str, Any], name: str | None) -> int:
    spec = template.get("spec")
    containers = spec.get("containers") if isinstance(spec, dict) else None
    if not containers or not isinstance(containers, list) or not all(isinstance(c, dict) for c in containers):
        raise FieldError("template.spec.containers", "should be a list with the trainer's container in it")
    names = [str(container.get("name")) for container in containers]
    if name is not None and name not in names:
        raise FieldError("trainer", f"no container is named {name!r}; {suggestion(name, names)}")
    return 0 if name is None else names.index(name)


def check_trainer(container: Container, space: Space, path: str) -> None:
    for field in container.keys() - {*_FIELDS_WE_READ, "envFrom"}:
        if close := get_close_matches(str(field), _FIELDS_WE_READ, n=1, cutoff=0.75):
            raise FieldError(f"{path}.{field}", f"unknown field; did you mean {close[0]!r}?")
    if not container.get("command"):
        raise FieldError(f"{path}.command", "is required, because an image's entry point cannot be seen")
    previous = ""
    for field, text in _texts(container, path):
        if not isinstance(text, str) or "\0" in text:
            raise FieldError(field, f"should be a string, but is {text!r:.80}; put it in quotes")
        placeholders.check(text, space, field, previous)
        previous = text


def check_flags(container: Container, space: Space, path: str) -> None:
    for field, text in _texts(container, path):
        placeholders.check_flags(str(text), space, field)


def check_study_placeholders(container: Container, path: str) -> None:
    for field, text in _texts(container, path):
        placeholders.check_study_names(str(text), field)


def unused_parameters(container: Container, space: Space) -> list[str]:
    """The parameters that change nothing in the command or its variables."""
    used = {name for _, text in _texts(container, "") for name in placeholders.PLACEHOLDER.findall(str(text))}
    switches = {name for each in space.dimensions for name in each.when}
    if placeholders.PARAMS_FILE_NAME in used:
        return []
    passed = switches | {
        placeholders.without_format(name).partition(".")[2] for name in used if name.startswith(("params.", "flag."))
    }
    return [name for name in space.by_name if name not in passed]


def uses_trial_dir(container: Container) -> bool:
    return any("trial.dir" in placeholders.PLACEHOLDER.findall(str(text)) for _, text in _texts(container, ""))


def _texts(container: Container, path: str) -> Iterator[tuple[str, object]]:
    for field in ("command", "args", "env"):
        items = container.get(field) or []
        if not isinstance(items, list):
            raise FieldError(f"{path}.{field}", f"should be a list, but is {items!r:.80}")
        for index, item in enumerate(items):
            where = f"{path}.{field}[{index}]"
            if field != "env":
                yield where, item
            elif not isinstance(item, dict) or not re.fullmatch(r"[ -<>-~]+", str(item.get("name") or "")):
                raise FieldError(where, "should be like {name: NAME, value: VALUE}, with no = in the name")
            elif item.get("value") is not None:
                yield f"{where}.name", item["name"]
                yield f"{where}.value", item["value"]


def fill(
    container: Container, space: Space, params: Params, run: Mapping[str, Value]
) -> tuple[list[str], dict[str, str]]:
    """One run's arguments and its own variables, without those of parameters that are inactive or null."""
    values = placeholders.point_values(space, params) | dict(run)
    argv: list[str] = []
    for previous, text in pairwise(["", *container["command"], *(container.get("args") or [])]):
        if placeholders.is_option_of(previous, text) and placeholders.fill(text, values) is None:
            argv.pop()
        argv += placeholders.fill_argument(text, values)
    own = filter(_varies, container.get("env") or [])
    env = [(variable["name"], placeholders.fill(variable["value"], values)) for variable in own]
    return argv, {name: text for name, text in env if text is not None}


def fixed_env(container: Container) -> list[dict[str, Any]]:
    """The variables that are the same for every run, and that `fill` leaves out."""
    return [variable for variable in container.get("env") or [] if not _varies(variable)]


def _varies(variable: Mapping[str, Any]) -> bool:
    return "$" in (variable.get("value") or "")
