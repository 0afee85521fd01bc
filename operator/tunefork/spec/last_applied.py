"""Restores the nulls that `kubectl apply` drops.

Unless it is run with --server-side, it takes `key: null` to mean that the key is not there, even inside a list. That
would change `choice: [{depth: null}]`, `default: null` and `enqueue: [{depth: null}]`. Its annotation still has them.
"""

import json
from contextlib import suppress
from typing import Any

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def spec_as_applied(study: dict[str, Any]) -> Any:
    """The spec of a Study from the API server. A parameter or a point that has since been edited stays as it is."""
    spec = study.get("spec")
    with suppress(KeyError, TypeError, AttributeError, ValueError, RecursionError):
        applied = json.loads(study["metadata"]["annotations"][LAST_APPLIED])["spec"]
        for field in ("parameters", "enqueue"):
            items = list(study["spec"].get(field) or [])
            for index, (live, written) in enumerate(zip(items, applied.get(field) or [], strict=False)):
                if live == _without_nulls(written):
                    items[index] = written
            spec = {**spec, field: items} if items and spec else spec
    return spec


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
