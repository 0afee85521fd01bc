"""The JSON Schema of a Study, for editors. It checks each field alone, and `tunefork validate` checks the whole."""

import json
from inspect import cleandoc
from typing import Any

from pydantic.json_schema import models_json_schema

from tunefork.plugins.algorithm import Algorithm
from tunefork.plugins.registry import Role, installed
from tunefork.spec.model import UNTYPED, Model
from tunefork.spec.study import API_VERSION, NAME_PATTERN, StudySpec

type Schema = dict[str, Any]

ROLES: tuple[Role, ...] = ("sampler", "scheduler")
# pydantic leaves a bound under its own name when it follows a validator.
_BOUNDS = {"ge": "minimum", "le": "maximum"}
# Some YAML readers take 1e-4 for a string.
_NUMERAL = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
_WHOLE_NUMERAL = r"^[-+]?([0-9]+|[0-9.]+[eE]\+?[0-9]+)$"
_WORDS = {"type": "array", "items": {"type": "string"}}
_CONTAINER = {"type": "object", "properties": {"image": {"type": "string"}, "command": _WORDS, "args": _WORDS}}
_POD = {"type": "object", "required": ["containers"], "properties": {"containers": {"items": _CONTAINER}}}


def algorithms(role: Role, *, plugins: bool = False) -> dict[str, type[Algorithm]]:
    """The built-in algorithms, and with `plugins` every other one that is installed."""
    entries = installed(role).items()
    return {name: entry.load() for name, entry in entries if plugins or entry.module.startswith("tunefork.")}


def study_schema(*, plugins: bool = True) -> str:
    by_role = {role: algorithms(role, plugins=plugins) for role in ROLES}
    models: list[type[Model]] = [StudySpec]
    models += [kind.options_model for kinds in by_role.values() for kind in kinds.values()]
    references, generated = models_json_schema(
        [(model, "validation") for model in dict.fromkeys(models)], ref_template="#/definitions/{model}"
    )
    closed: Schema = {"additionalProperties": False}
    definitions = {name: _with_types(each) | closed for name, each in generated["$defs"].items()}
    definitions["Parameter"]["oneOf"] = [{"required": [kind]} for kind in ("float", "int", "choice")]
    fields = definitions["StudySpec"]["properties"]
    fields["template"] |= {"required": ["spec"], "properties": {"spec": _POD}}
    for role, kinds in by_role.items():
        options = {
            name: {"description": cleandoc(kind.__doc__ or ""), "allOf": [references[kind.options_model, "validation"]]}
            for name, kind in kinds.items()
        }
        # Other names may be plug-ins that only the cluster has.
        others = {"additionalProperties": {"type": "object"}}
        fields[role] |= {"minProperties": 1, "maxProperties": 1, "properties": options, **others}
    name = {"type": "string", "pattern": NAME_PATTERN, "maxLength": 63}
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Tunefork Study",
        "type": "object",
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "properties": {
            "apiVersion": {"const": API_VERSION},
            "kind": {"const": "Study"},
            "metadata": {"type": "object", "required": ["name"], "properties": {"name": name}},
            "spec": references[StudySpec, "validation"],
            "status": {},
        },
        "additionalProperties": False,
        "definitions": definitions,
    }
    return json.dumps(schema, indent=1) + "\n"


def normalised(node: Schema) -> Schema:
    """One node of pydantic's schema, with an optional value as its own type, and bounds under their standard names."""
    kinds = [each for each in node.get("anyOf", []) if each != {"type": "null"}]
    if len(kinds) == 1:
        node = {key: value for key, value in node.items() if key != "anyOf"} | kinds[0]
    bounds = {new: node[old] for old, new in _BOUNDS.items() if old in node}
    return {key: value for key, value in node.items() if key not in _BOUNDS} | bounds


def _with_types(node: Schema) -> Schema:
    """Restores the types that the CRD leaves out: an untyped field is a number, unless it may be any value."""
    node = normalised(node)
    result = {key: value for key, value in node.items() if value is not None and not key.startswith(("x-", "title"))}
    if "x-kubernetes-int-or-string" in node:
        result |= {"type": ["integer", "string"], "pattern": _WHOLE_NUMERAL}
    elif UNTYPED.items() <= node.items() and "type" not in node and not result.pop("nullable", False):
        result |= {"type": ["number", "string"], "pattern": _NUMERAL}
    if "properties" in node:
        result["properties"] = {name: _with_types(each) for name, each in node["properties"].items()}
    inner = ("items", "additionalProperties")
    return result | {key: _with_types(node[key]) for key in inner if isinstance(node.get(key), dict)}
