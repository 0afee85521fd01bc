"""The columns in which trials are listed: in tables of trials, `trials -o csv` and `-o json`, `rows()` and the page.

To add a column, add a line to EXTRA_COLUMNS, and list it in docs/reference/output.md. If `Trial` lacks the value, give
it a field and set that in `engine/fold.py`. To have it in the JSON of `best` and `why` too, add it to `TrialResult`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from tunefork.engine.events import Reason
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.plugins import StudySpec
from tunefork.results.formatting import as_scalar, format_cell, format_value
from tunefork.results.trials import Locate, TrialResult, one_line, trial_result
from tunefork_sidecar.wire import Value

Row = dict[str, Value | None]
Format = Literal["table", "csv", "json", "page"]


class Column(NamedTuple):
    """A column's name, how to get its value for a trial, and the formats that show it."""

    name: str
    value: Callable[[Trial, TrialResult], Value | None]
    formats: tuple[Format, ...] = ("table", "csv", "json", "page")


# These follow a trial's number, state, step, metrics and parameters. JSON also has every field of TrialResult.
EXTRA_COLUMNS = [
    Column("seconds", lambda trial, result: round(trial.seconds, 3), ("csv", "page")),
    Column("feasible", lambda trial, result: result.feasible, ("csv",)),
    Column("parent", lambda trial, result: result.parent, ("csv",)),
    Column("confirms", lambda trial, result: result.confirms, ("csv",)),
    Column("checkpoint", lambda trial, result: result.checkpoint, ("csv",)),
    Column("reason", lambda trial, result: result.reason, ("csv",)),
    Column("message", lambda trial, result: result.message, ("csv",)),
    Column("outside", lambda trial, result: " ".join(result.outside), ("csv",)),
    Column("earlierMax", lambda trial, result: result.earlier_max, ("csv",)),
    Column("versions", lambda trial, result: " ".join(map(str, trial.versions)), ("csv",)),
    Column("note", lambda trial, result: note(result), ("table",)),
    Column("note", lambda trial, result: note(result, whole_message=True), ("page",)),
]


def note(result: TrialResult, *, whole_message: bool = False) -> str:
    parts = [
        "" if result.feasible or result.reason == Reason.OUT_OF_MEMORY else "breaks a constraint",
        "" if result.parent is None else f"forked from {result.parent}",
        "" if result.confirms is None else f"trial {result.confirms} on fresh seeds",
        f"outside the space in {', '.join(result.outside)}" if result.outside else "",
        "" if result.earlier_max is None else f"ran under resource.max {result.earlier_max}",
        f"version {' and '.join(map(str, result.versions))}" if result.versions else "",
        result.message if whole_message else one_line(result.message),
    ]
    return "; ".join(filter(None, parts))


def extra_names(format: Format) -> list[str]:
    return [column.name for column in EXTRA_COLUMNS if format in column.formats]


def _extras(trial: Trial, result: TrialResult, format: Format) -> Row:
    return {column.name: column.value(trial, result) for column in EXTRA_COLUMNS if format in column.formats}


def trial_json(trial: Trial, locate: Locate, format: Format) -> dict[str, Any]:
    result = trial_result(trial, locate)
    return result.to_json() | _extras(trial, result, format)


def _parameter_names(spec: StudySpec, trials: Iterable[Trial]) -> list[str]:
    """Those of the space, and then those that trials asked for in code, or that an edit has removed."""
    return list(dict.fromkeys([*spec.space.by_name, *(name for trial in trials for name in trial.params)]))


def table_rows(spec: StudySpec, trials: Sequence[Trial], *, with_extras: bool = True) -> list[list[str]]:
    """The header, and then a row for each trial."""
    metrics, params = spec.required_metrics, _parameter_names(spec, trials)
    extras = extra_names("table") if with_extras else []
    rows = [["TRIAL", "STATE", spec.unit.upper(), *metrics, *params, *map(str.upper, extras)]]
    for trial in trials:
        result = trial_result(trial)
        cells: list[Value] = [result.number, result.state.value, result.step, *map(result.values.get, metrics)]
        cells += [format_cell(result.params, name) for name in params]
        cells += map(_extras(trial, result, "table").get, extras)
        rows.append(list(map(format_value, cells)))
    return rows


def trial_rows(state: StudyState, locate: Locate = str, *, scalars: bool = False) -> list[Row]:
    """The rows of the CSV. Each has every column, with None for an inactive parameter or a missing or NaN metric.

    With `scalars`, a parameter that is null, a list or a mapping is given as JSON.
    """
    results = [trial_result(trial, locate) for trial in state.trials]
    metrics = dict.fromkeys([*state.spec.metrics, *(name for result in results for name in result.values)])
    params = _parameter_names(state.spec, state.trials)
    return [
        {"number": result.number, "state": result.state.value, "step": result.step}
        | {f"values.{name}": result.values.get(name) for name in metrics}
        | dict.fromkeys(f"params.{name}" for name in params)
        | {f"params.{name}": as_scalar(value) if scalars else value for name, value in result.params.items()}
        | _extras(trial, result, "csv")
        for trial, result in zip(state.trials, results, strict=True)
    ]
