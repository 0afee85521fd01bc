"""The trainer's command and environment: checking their placeholders, and filling them in.

What comes out is in Kubernetes' own syntax, where `$(NAME)` is a variable and `$$` is a dollar sign.
"""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from tunefork.errors import suggestion
from tunefork.spec.gpus import gpu_request
from tunefork.spec.model import FieldError
from tunefork.spec.space import Params, Space
from tunefork_sidecar.wire import Value

Container = dict[str, Any]

# Near misses are matched too, to be refused. Other `${...}` text is the user's own, as in a shell or Hydra.
_PLACEHOLDER = re.compile(r"\$\{\s*(study\.name|(?:params?|parameters?|trials?|trialParameters|trialSpec)\.[^}]*)\}")
_UNKNOWN_OF_STUDY = re.compile(r"\$\{\s*(?!study\.name\})study\.[^}]*\}?")
_DROPPABLE = re.compile(r"[^\s=$]+=\S*")
_LITERAL_DOLLAR = re.compile(r"(\$\$\(|\$\([A-Za-z_][\w.-]*\))|\$")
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
    known = {"trial.number", "trial.seed", "study.name", *(f"params.{name}" for name in space.by_name)}
    for field, text in _texts(container, path):
        if not isinstance(text, str) or "\0" in text:
            raise FieldError(field, f"should be a string, but is {text!r:.80}; put it in quotes")
        if re.search(r"\$\{(params|trial)\.[^}]*$", text):
            raise FieldError(field, "a placeholder lacks its closing brace")
        used = set(_PLACEHOLDER.findall(text))
        for placeholder in used - known:
            raise FieldError(field, f"unknown placeholder ${{{placeholder}}}; {suggestion(placeholder, known)}")
        optional = [each.name for each in space.dimensions if each.when and f"params.{each.name}" in used]
        is_variable = field.endswith(".value")
        if optional and (len(used - {"study.name"}) > 1 or not (is_variable or _DROPPABLE.fullmatch(text))):
            raise FieldError(
                field,
                f"{optional[0]} has a `when`, and this text could not be dropped while it is inactive; "
                f"give it an argument of its own, like --{optional[0]}=${{params.{optional[0]}}}, or a variable",
            )


def check_study_placeholders(container: Container, path: str) -> None:
    for field, text in _texts(container, path):
        if unknown := _UNKNOWN_OF_STUDY.search(str(text)):
            raise FieldError(field, f"unknown placeholder {unknown[0]:.80}; the study has only ${{study.name}}")


def unused_parameters(container: Container, space: Space) -> list[str]:
    """The parameters that change nothing in the command or its variables."""
    used = {name for _, text in _texts(container, "") for name in _PLACEHOLDER.findall(str(text))}
    switches = {name for each in space.dimensions for name in each.when}
    return [name for name in space.by_name if f"params.{name}" not in used and name not in switches]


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


def run_placeholders(study: str, number: int, seed: int) -> dict[str, Value]:
    """The placeholders that say which run this is, with their values."""
    return {"study.name": study, "trial.number": number, "trial.seed": seed}


def fill(container: Container, params: Params, run: Mapping[str, Value]) -> tuple[list[str], dict[str, str]]:
    """One run's arguments and its own variables, without those of inactive parameters."""
    values = {f"params.{name}": value for name, value in params.items()} | dict(run)

    def is_wanted(text: str) -> bool:
        return all(name in values for name in _PLACEHOLDER.findall(text))

    def filled(text: str) -> str:
        pieces = _PLACEHOLDER.split(text)
        pieces[::2] = [_LITERAL_DOLLAR.sub(lambda match: match[1] or "$$", piece) for piece in pieces[::2]]
        pieces[1::2] = [escape(as_text(values[name])) for name in pieces[1::2]]
        return "".join(pieces)

    argv = [filled(text) for text in [*container["command"], *(container.get("args") or [])] if is_wanted(text)]
    own = [variable for variable in container.get("env") or [] if _varies(variable) and is_wanted(variable["value"])]
    return argv, {variable["name"]: filled(variable["value"]) for variable in own}


def fixed_env(container: Container) -> list[dict[str, Any]]:
    """The variables that are the same for every run, and that `fill` leaves out."""
    return [variable for variable in container.get("env") or [] if not _varies(variable)]


def _varies(variable: Mapping[str, Any]) -> bool:
    return "$" in (variable.get("value") or "")


def as_text(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def escape(text: str) -> str:
    return text.replace("$", "$$")


def count_gpus(template: Mapping[str, Any]) -> float:
    return gpu_request(template).count
