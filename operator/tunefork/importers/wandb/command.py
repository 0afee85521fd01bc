"""Converts a sweep's command, so that the program gets the same words as from W&B's agent."""

import json
import re
from collections.abc import Callable

from tunefork.errors import SpecError, suggestion
from tunefork.importers.draft import Draft, Json
from tunefork.importers.wandb.space import Config, Leaf
from tunefork.importers.wandb.sweep import Sweep
from tunefork.spec.template import WANDB_CONFIG_VARIABLE
from tunefork_sidecar.wire import PARAMS_FILE

_DEFAULT = ["${env}", "${interpreter}", "${program}", "${args}"]
# The macros that give `NAME=VALUE` for each parameter, and what each puts before it.
_PREFIXES = {"args": "--", "args_no_hyphens": "", "args_append_hydra": "+", "args_override_hydra": "++"}
_OTHERS = ("env", "interpreter", "program", "args_no_equals", "args_no_boolean_flags", "args_json", "args_json_file")
_MACRO = re.compile(r"\$\{([^{}]*)\}")
_VARIABLE = re.compile(r"envvar:([A-Za-z_][A-Za-z0-9_]*)")


def trainer(draft: Draft, sweep: Sweep, config: Config) -> Json:
    """The container's command and variables."""
    words = [str(word) for word in sweep.command or _DEFAULT]
    # `env` is needed only to set variables.
    if words[0] == "${env}" and len(words) > 1 and not re.match(r"-|\w+=", words[1]):
        words.pop(0)
    command = [each for word in words for each in _expand(draft, sweep, config, word)]
    variables = {
        WANDB_CONFIG_VARIABLE: PARAMS_FILE if _is_params_file(config) else _as_json(config),
        "TUNEFORK_WANDB_DIR": "${trial.dir}",
        "WANDB_PROJECT": sweep.project and _literal(sweep.project),
        "WANDB_ENTITY": sweep.entity and _literal(sweep.entity),
    }
    return {"command": command, "env": [{"name": name, "value": value} for name, value in variables.items() if value]}


def _expand(draft: Draft, sweep: Sweep, config: Config, word: str) -> list[str]:
    macro = whole[1] if (whole := _MACRO.fullmatch(word)) else None
    match macro:
        case "env":
            return ["/usr/bin/env"]
        case "interpreter":
            return ["python"]
        case "program" if sweep.program:
            return [_literal(sweep.program)]
        case "program":
            raise SpecError("program: is required, because the trials run it; add it, as in `program: train.py`")
        case str() if macro in _PREFIXES:
            return [f"{_PREFIXES[macro]}{key}={_as_python(each)}" for key, each in config.items()]
        case "args_no_equals":
            return [text for key, each in config.items() for text in (f"--{key}", _as_python(each))]
        case "args_no_boolean_flags":
            return [_flag_or_option(draft, key, each) for key, each in config.items()]
        case "args_json":
            return [_as_json(config)]
        case "args_json_file":
            if not _is_params_file(config):
                draft.note("command", f"{word} is now {PARAMS_FILE}, which has the Study's names, nested at each dot")
            return [PARAMS_FILE]
        case str() if macro not in config and not _VARIABLE.fullmatch(macro):
            advice = suggestion(macro, [*_PREFIXES, *_OTHERS])
            draft.note("command", f"{word} is not a macro, and is dropped, as W&B's agent drops it; {advice}")
            return []
    return [_MACRO.sub(lambda found: _inner_macro(draft, config, found[1]), _literal(word))]


def _inner_macro(draft: Draft, config: Config, macro: str) -> str:
    if variable := _VARIABLE.fullmatch(macro):
        draft.note("command", f"${{{macro}}} is now $({variable[1]}); on a cluster, set it in the template's env")
        return f"$({variable[1]})"
    if macro in config:
        draft.note("command", f"${{{macro}}} is replaced by that parameter's value, which W&B's agent may not do")
        return _as_python(config[macro])
    draft.note("command", f"${{{macro}}} is passed on as it is written")
    return f"${{{macro}}}"


def _literal(text: str) -> str:
    return text.replace("$(", "$$(")


def _flag_or_option(draft: Draft, key: str, given: Leaf | Config) -> str:
    if isinstance(given, Leaf) and any(isinstance(value, bool) for value in given.choices):
        if given.name == key and all(isinstance(value, bool) for value in given.choices):
            return f"${{flag.{key}}}"
        cause = "also has other values" if given.name == key else "was renamed"
        draft.note("command", f"{key} {cause}, so its booleans are passed as --{key}=True and --{key}=False")
    return f"--{key}={_as_python(given)}"


def _as_python(given: Leaf | Config) -> str:
    """W&B writes a value as Python's `str` does: True, None, [1, 2] and {'a': 1}."""
    if not isinstance(given, Leaf):
        return _as_mapping(given, repr, "repr")
    is_plain = all(type(value) in (int, float, str) for value in given.choices)
    return f"${{params.{given.name}{'' if is_plain else ':str'}}}"


def _as_json(config: Config) -> str:
    return _as_mapping(config, json.dumps, "json")


def _as_mapping(config: Config, quote: Callable[[str], str], format: str) -> str:
    def value(given: Leaf | Config) -> str:
        return f"${{params.{given.name}:{format}}}" if isinstance(given, Leaf) else _as_mapping(given, quote, format)

    return "{" + ", ".join(f"{quote(key)}: {value(each)}" for key, each in config.items()) + "}"


def _is_params_file(config: Config, parent: str = "") -> bool:
    """Whether `${trial.paramsFile}` has the same shape. It has not if a name was changed, or has a dot of its own."""
    return bool(config) and all(
        "." not in key
        and (each.name == parent + key if isinstance(each, Leaf) else _is_params_file(each, f"{parent}{key}."))
        for key, each in config.items()
    )
