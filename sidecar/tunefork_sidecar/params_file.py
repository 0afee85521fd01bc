"""Writes a trial's parameters as JSON, for `${trial.paramsFile}`."""

import json
import re
from collections.abc import Mapping
from typing import Any

from tunefork_sidecar.wire import Value

_STRING_OR_WHOLE_MANTISSA = re.compile(r'("(?:[^"\\]|\\.)*")|(?<![\d.])\d(?=e)')


def to_json(value: Value, indent: int | None = None) -> str:
    """JSON that a YAML loader reads the same way. PyYAML takes 1e-05 for a string, so that is written 1.0e-05."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, separators=None if indent else (",", ":"))
    return _STRING_OR_WHOLE_MANTISSA.sub(lambda match: match[1] or f"{match[0]}.0", text)


def nested(params: Mapping[str, Value]) -> dict[str, Any]:
    """Turns `{"a.b": 1}` into `{"a": {"b": 1}}`."""
    root: dict[str, Any] = {}
    for name, value in params.items():
        *parents, last = name.split(".")
        # A Study cannot declare both `a` and `a.b`, but a program may suggest them.
        if any(".".join(parents[: depth + 1]) in params for depth in range(len(parents))):
            parents, last = [], name
        level = root
        for parent in parents:
            level = level.setdefault(parent, {})
        level[last] = value
    return root


def contents(params: Mapping[str, Value]) -> str:
    return to_json(nested(params), indent=2) + "\n"
