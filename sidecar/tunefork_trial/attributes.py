"""Converts a trial's attributes to JSON, and checks them against their limits."""

from __future__ import annotations

import json
import math
from typing import Any, Mapping

MAX_KEY = 128
# How many attributes a trial may have, their size together as JSON, and how deeply a value may nest.
MAX_ATTRIBUTES, MAX_BYTES, MAX_DEPTH = 128, 64 * 1024, 32


def checked_attribute(attributes: Mapping[str, Any], key: str, value: object) -> Any:
    """The value as plain JSON. Raises TypeError or ValueError if it cannot be added to these attributes."""
    if not isinstance(key, str) or not 0 < len(key) <= MAX_KEY:
        raise TypeError(f"an attribute's key should be a string of 1 to {MAX_KEY} characters, but is {key!r:.200}")
    plain = _plain(key, value, MAX_DEPTH)
    merged = {**attributes, key: plain}
    if len(merged) > MAX_ATTRIBUTES:
        raise ValueError(f"cannot set {key!r}: a trial may have {MAX_ATTRIBUTES} attributes; put several in one dict")
    size = len(json.dumps(merged, separators=(",", ":"), ensure_ascii=False).encode())
    if size > MAX_BYTES:
        raise ValueError(
            f"cannot set {key!r}: the trial's attributes would take {size} bytes as JSON, and the limit is "
            f"{MAX_BYTES}; write large values to a file in ${{trial.dir}}"
        )
    return plain


def _plain(key: str, value: Any, depth: int) -> Any:
    if depth < 0:
        raise ValueError(f"the attribute {key!r} nests more than {MAX_DEPTH} levels deep")
    if hasattr(value, "tolist"):  # NumPy's and torch's arrays and scalars.
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (int, str)):
        return value
    if isinstance(value, (list, tuple)):
        return [_plain(key, item, depth - 1) for item in value]
    if isinstance(value, Mapping):
        return {str(name): _plain(key, item, depth - 1) for name, item in value.items()}
    raise TypeError(f"the attribute {key!r} should be a JSON value, but holds a {type(value).__name__}")
