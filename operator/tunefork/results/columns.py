"""Trials as flat rows, for a DataFrame or a spreadsheet."""

import csv
import re
from collections.abc import Sequence
from typing import TextIO

from tunefork.engine.state import StudyState
from tunefork.results.formatting import printable
from tunefork.results.trials import Locate, trial_result
from tunefork_sidecar.wire import Value

Row = dict[str, Value | None]

# Where a spreadsheet could see a formula begin. In some locales it splits a line at semicolons, quoted or not.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\n]))(?=[ \"]*[=+\-@])|^(?=[\t\n])")


def trial_rows(state: StudyState, locate: Locate = str) -> list[Row]:
    """Every row has every column. None stands for an inactive parameter, and a metric that is missing or NaN."""
    results = [trial_result(trial, locate) for trial in state.trials]
    metrics = dict.fromkeys([*state.spec.metrics, *(name for result in results for name in result.values)])
    return [
        {
            "number": result.number,
            "state": result.state.value,
            "step": result.step,
            **{f"values.{name}": result.values.get(name) for name in metrics},
            **{f"params.{name}": result.params.get(name) for name in state.space.by_name},
            "seconds": round(trial.seconds, 3),
            "feasible": result.feasible,
            "parent": result.parent,
            "confirms": result.confirms,
            "checkpoint": result.checkpoint,
            "reason": result.reason,
            "message": result.message,
        }
        for trial, result in zip(state.trials, results, strict=True)
    ]


def write_csv(rows: Sequence[Row], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_cell, rows[0] if rows else ["number", "state", "step"]))
    writer.writerows(map(_cell, row.values()) for row in rows)


def _cell(value: Value | None) -> Value | None:
    return _FORMULA.sub("'", printable(value)) if isinstance(value, str) else value
