"""The placeholders of a trainer's command and environment, such as `${params.lr}` and `${trial.number}`.

To add one:

1. Give it an entry in `run_values`, and pass what it needs from `engine/assignment.py`. Validation, error messages and
   `metricsFrom.file` take their names from that function, so it must always return the entry. Use "" for no value.
2. List it in the description of `StudySpec.template` and in docs/reference/study-rules.md, and run `make generate`.
3. Test it in tests/spec/test_placeholders.py.
"""

import re
from collections.abc import Callable, Iterable, Mapping

from tunefork.errors import suggestion
from tunefork.spec.model import FieldError
from tunefork.spec.space import Choice, Dimension, Params, Space
from tunefork.spec.values import as_text
from tunefork_sidecar.params_file import to_json
from tunefork_sidecar.wire import PARAMS_FILE, TRIAL_DIR, Value


def run_values(study_name: str = "", trial_number: int = 0, seed: int = 0) -> dict[str, Value]:
    """Every placeholder that does not pass parameters, with its value for one run. The keys never vary."""
    return {"study.name": study_name, "trial.number": trial_number, "trial.seed": seed, "trial.dir": TRIAL_DIR}


_KNOWN = "|".join(map(re.escape, run_values()))
RUN_PLACEHOLDER = re.compile(rf"\$\{{({_KNOWN})\}}")
# This also matches common misspellings, so that they are refused. Other `${...}` text is left to a shell or Hydra.
PLACEHOLDER = re.compile(
    rf"\$\{{\s*({_KNOWN}|(?:params?|parameters?|flags?|trials?|trialParameters|trialSpec)\.[^}}]*)\}}"
)
PARAMS_FILE_NAME = "trial.paramsFile"
# `${params.NAME:FORMAT}` is always one text, also for null and a list.
_FORMATS: dict[str, Callable[[Value], str]] = {"json": to_json, "str": str, "repr": repr}
_UNKNOWN_OF_STUDY = re.compile(rf"\$\{{\s*(?!(?:{_KNOWN})\}})study\.[^}}]*\}}?")
_OF_STUDY = [name for name in run_values() if name.startswith("study.")]
_DROPPABLE = re.compile(r"[^\s=$]+=\S*")
_OPTION = re.compile(r"--?[A-Za-z][\w.-]*")
_LITERAL_DOLLAR = re.compile(r"(\$\$\(|\$\([A-Za-z_][\w.-]*\))|\$")


def check(text: str, space: Space, field: str, previous: str = "") -> None:
    """Raises FieldError unless every placeholder in one argument or variable can be filled in.

    `previous` is the argument before it.
    """
    if re.search(r"\$\{(params|trial)\.[^}]*$", text):
        raise FieldError(field, "a placeholder lacks its closing brace")
    known = {*run_values(), PARAMS_FILE_NAME, *(f"params.{name}" for name in space.by_name)}
    used = {name for name in PLACEHOLDER.findall(text) if not _is_flag(name)}
    for placeholder in (name for name in used if without_format(name) not in known):
        has_bad_format = placeholder.startswith("params.") and placeholder.partition(":")[0] in known
        advice = f"the formats are {', '.join(_FORMATS)}" if has_bad_format else suggestion(placeholder, known)
        raise FieldError(field, f"unknown placeholder ${{{placeholder}}}; {advice}")
    if PARAMS_FILE_NAME in used:
        _check_nesting(space, field)
    is_droppable = len(used.difference(_OF_STUDY)) == 1 and (field.endswith(".value") or _DROPPABLE.fullmatch(text))
    plain = set(map(without_format, used))
    for each in space.dimensions:
        if f"params.{each.name}" in (plain if each.when else used) and not is_droppable:
            _check_optional(each, text, field, previous)


def without_format(placeholder: str) -> str:
    name, _, format = placeholder.partition(":")
    return name if name.startswith("params.") and format in _FORMATS else placeholder


def _check_optional(dimension: Dimension, text: str, field: str, previous: str) -> None:
    name = dimension.name
    advice = f"give it an argument of its own, like --{name}=${{params.{name}}}, or a variable"
    if dimension.when:
        raise FieldError(
            field, f"{name} has a `when`, and this text could not be dropped while it is inactive; {advice}"
        )
    if None in dimension and not _drops_alone(dimension, text, previous):
        if _has_lists(dimension):
            advice += f", or for a list the two arguments --{name} ${{params.{name}}}"
        raise FieldError(field, f"{name} can be null, and this text could not be dropped then; {advice}")


def _drops_alone(dimension: Dimension, text: str, previous: str) -> bool:
    """Whether the text is only the placeholder, and dropping it leaves no option without its value."""
    if text != f"${{params.{dimension.name}}}":
        return False
    return not _is_option(previous) or (_has_lists(dimension) and is_option_of(previous, text))


def _has_lists(dimension: Dimension) -> bool:
    return isinstance(dimension, Choice) and any(isinstance(value, list) for value in dimension.choices)


def _is_option(text: str) -> bool:
    return bool(_OPTION.fullmatch(text))


def is_option_of(option: str, text: str) -> bool:
    """Whether these two arguments are like `--layers ${params.layers}`."""
    return _is_option(option) and f"${{params.{option.lstrip('-')}}}".replace("-", "_") == text.replace("-", "_")


def _check_nesting(space: Space, field: str) -> None:
    for name in space.by_name:
        for parent in (name[:place] for place, character in enumerate(name) if character == "."):
            if parent in space.by_name:
                problem = f"cannot hold both {parent} and {name}, because {name} is nested inside {parent}"
                raise FieldError(field, f"{PARAMS_FILE} {problem}; rename one of them")


def _is_flag(placeholder: str) -> bool:
    return placeholder.startswith(("flag.", "flags."))


def _flags(space: Space) -> list[str]:
    """The parameters that are on or off."""
    choices = (each for each in space.dimensions if isinstance(each, Choice))
    return [each.name for each in choices if all(isinstance(value, bool | None) for value in each.choices)]


def check_flags(text: str, space: Space, field: str) -> None:
    """Refuses a wrong `${flag.*}`. It is apart from `check` because stored studies may have one."""
    if re.search(r"\$\{flag\.[^}]*$", text):
        raise FieldError(field, "a placeholder lacks its closing brace")
    known = [f"flag.{name}" for name in _flags(space)]
    for placeholder in filter(_is_flag, PLACEHOLDER.findall(text)):
        if placeholder in known:
            continue
        if (name := placeholder.removeprefix("flag.")) in space.by_name:
            raise FieldError(field, f"${{{placeholder}}} needs {name} to have `choice: [true, false]`")
        advice = suggestion(placeholder, known) if known else "no parameter has `choice: [true, false]`"
        raise FieldError(field, f"unknown placeholder ${{{placeholder}}}; {advice}")


def check_study_names(text: str, field: str) -> None:
    """Refuses an unknown `${study.*}`. It is apart from `check` because stored studies may have one."""
    if unknown := _UNKNOWN_OF_STUDY.search(text):
        raise FieldError(field, f"unknown placeholder {unknown[0]:.80}; the study has only {listed(_OF_STUDY)}")


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"${{{name}}}" for name in names)


def point_values(space: Space, params: Params) -> dict[str, Value]:
    """The placeholders that pass parameters, with their values. A flag that is not set is empty."""
    flags = {f"flag.{name}": f"--{name}" if params.get(name) else "" for name in _flags(space)}
    return {**{f"params.{name}": value for name, value in params.items()}, **flags, PARAMS_FILE_NAME: PARAMS_FILE}


def fill_argument(text: str, values: Mapping[str, Value]) -> list[str]:
    """The arguments that one argument of the template becomes."""
    if (only := PLACEHOLDER.fullmatch(text)) and isinstance(items := values.get(only[1]), list):
        return [escape(as_text(item)) for item in items]
    return [] if (filled := fill(text, values)) is None else [filled]


def fill(text: str, values: Mapping[str, Value]) -> str | None:
    """The text in Kubernetes' syntax, where `$$` is a dollar sign.

    It is None if the text names a parameter that is inactive or null, or is only a flag that is not set.
    """
    pieces = PLACEHOLDER.split(text)
    filled = [_value_of(name, values) for name in pieces[1::2]]
    if None in filled or (filled == [""] and _is_flag(pieces[1]) and PLACEHOLDER.fullmatch(text)):
        return None
    pieces[::2] = [_LITERAL_DOLLAR.sub(lambda match: match[1] or "$$", piece) for piece in pieces[::2]]
    pieces[1::2] = [escape(as_text(value)) for value in filled]
    return "".join(pieces)


def _value_of(placeholder: str, values: Mapping[str, Value]) -> Value:
    name = without_format(placeholder)
    if name not in values:
        # A stored study may have a `${flag.*}` that is meant for its program.
        return f"${{{placeholder}}}" if _is_flag(placeholder) else None
    return values[name] if name == placeholder else _FORMATS[placeholder.partition(":")[2]](values[name])


def escape(text: str) -> str:
    return text.replace("$", "$$")
