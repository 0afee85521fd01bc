"""From a model to the structural schema that the API server accepts."""

import json

from tunefork.json_schema import Schema, normalised
from tunefork.spec.model import UNTYPED, Model

_KEPT = {
    *("type", "enum", "pattern", "required", "nullable", "minimum", "maximum"),
    *("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"),
    *("x-kubernetes-validations", "x-kubernetes-preserve-unknown-fields", "x-kubernetes-int-or-string"),
}


def structural(model: type[Model]) -> Schema:
    schema = model.model_json_schema()
    return _converted(schema, schema.get("$defs", {}))


def _converted(node: Schema, definitions: Schema) -> Schema:
    node = normalised(node)
    if "anyOf" in node:
        node = UNTYPED | node
    if "$ref" in node:
        target = definitions[node["$ref"].rpartition("/")[2]]
        return _converted(target | {key: value for key, value in node.items() if key != "$ref"}, definitions)
    schema = {"description": _described(node)} if "description" in node else {}
    result: Schema = schema | {key: value for key, value in node.items() if key in _KEPT}
    if "type" not in node:
        result = {key: value for key, value in result.items() if key not in ("minimum", "maximum")}
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in node:
            result |= {bound: node[exclusive], exclusive: True}
    if node.get("properties"):
        result["properties"] = {name: _converted(each, definitions) for name, each in node["properties"].items()}
    if "items" in node:
        result["items"] = _converted(node["items"], definitions)
    if isinstance(extra := node.get("additionalProperties"), dict):
        result["additionalProperties"] = _converted(extra, definitions)
    return result | (UNTYPED if extra is True else {})


def _described(node: Schema) -> str:
    """The server is given no defaults, so that the models alone hold them. They are told in words instead."""
    text, default = " ".join(node["description"].split()), node.get("default")
    is_worth_telling = default not in (None, [], {}) and not (isinstance(default, dict) and "properties" in node)
    return f"{text} Default: {json.dumps(default)}." if is_worth_telling else text
