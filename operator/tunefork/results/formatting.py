"""Formats values as text for people to read."""

import csv
import re
from collections.abc import Iterable, Mapping
from typing import TextIO

from tunefork.spec.values import as_text, is_scalar
from tunefork_sidecar.output.terminal import visible_text
from tunefork_sidecar.wire import Value

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Where a spreadsheet could see a formula begin. In some locales it splits a line at semicolons, quoted or not.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\n]))(?=[ \"]*[=+\-@])|^(?=[\t\n])")


def printable(text: str) -> str:
    """Replaces the control characters, which a terminal would act on."""
    return _CONTROL.sub("?", text)


def write_csv(output: TextIO, rows: Iterable[Iterable[object]]) -> None:
    """No cell of text becomes a formula in a spreadsheet."""
    escaped = ([_FORMULA.sub("'", printable(cell)) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(output, lineterminator="\n").writerows(escaped)


def as_shown(output: bytes) -> str:
    """A trainer's output as a terminal would display it."""
    return "\n".join(map(visible_text, output.split(b"\n")))


def format_value(value: Value, digits: int = 6) -> str:
    return "-" if value is None else format_param(value, digits)


def format_param(value: Value, digits: int = 6) -> str:
    """For a parameter, None is the choice null."""
    return f"{value:.{digits}g}" if isinstance(value, float) else as_text(value).replace("\n", "\\n")


def pluralize(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def format_pairs(values: Mapping[str, Value | None]) -> str:
    return " ".join(f"{name}={format_value(value)}" for name, value in values.items())


def format_params(params: Mapping[str, Value]) -> str:
    return " ".join(f"{name}={format_param(value)}" for name, value in params.items())


def format_cell(params: Mapping[str, Value], name: str) -> str:
    return format_param(params[name]) if name in params else "-"


def as_scalar(value: Value) -> Value:
    """For a cell of a CSV file: null, a list or a mapping becomes its JSON."""
    return value if is_scalar(value) else as_text(value)


def format_duration(duration: float) -> str:
    minutes, whole_seconds = divmod(int(duration), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{whole_seconds:02}s" if minutes else f"{whole_seconds}s"


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1024
    return f"{size:.3g} TiB"
