"""Results for people to read. Whatever a user or a trainer wrote is shown as text, never as markup."""

import errno
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from tunefork.results import TrialResult, cause_of
from tunefork.seams import StudySpec
from tunefork.spec.template import as_text
from tunefork.summary import pairs as pairs
from tunefork.summary import printable
from tunefork.summary import short as short


def say(text: str) -> None:
    with reader_may_leave():
        print(printable(text), flush=True)


@contextmanager
def reader_may_leave() -> Iterator[None]:
    """A pipe that closes, or a terminal, must not stop a study or its saves."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
    sys.stdout.flush()


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def trial_table(spec: StudySpec, trials: Iterable[TrialResult], *, notes: bool = True) -> str:
    names = list(spec.space.by_name)
    metrics = list(dict.fromkeys([*spec.metrics, *(constraint.metric for constraint in spec.constraints)]))
    rows = (
        [
            str(trial.number),
            trial.state.value,
            short(trial.step),
            *(short(trial.values.get(metric)) for metric in metrics),
            *(short(trial.params.get(name)) for name in names),
            note(trial) if notes else "",
        ]
        for trial in trials
    )
    return table(["TRIAL", "STATE", spec.unit.upper(), *metrics, *names, "NOTE" if notes else ""], rows)


def note(trial: TrialResult) -> str:
    remarks = [
        "" if trial.feasible else "breaks a constraint",
        "" if trial.parent is None else f"forked from {trial.parent}",
        "" if trial.confirms is None else f"trial {trial.confirms} on fresh seeds",
        cause_of(trial.message),
    ]
    return "; ".join(filter(None, remarks))


def trial_card(spec: StudySpec, trial: TrialResult) -> str:
    """One trial in full. Parameters are exact, so that they can be copied."""
    scored_at = "" if trial.score_step is None else f", scored at {spec.unit} {short(trial.score_step)}"
    rows = [
        *((f"  {name}", short(value)) for name, value in trial.values.items()),
        ("Parameters", ""),
        *((f"  {name}", as_text(value)) for name, value in trial.params.items()),
        *([("Seeds", "")] if trial.seeds else []),
        *((f"  {each.seed}", f"{pairs(each.values)} {each.checkpoint or ''}") for each in trial.seeds),
        *([("Checkpoint", trial.checkpoint)] if trial.checkpoint else []),
    ]
    title = f"Trial {trial.number}: {trial.state.value} at {spec.unit} {short(trial.step)}{scored_at}"
    return "\n".join([title + (f" ({note(trial)})" if note(trial) else ""), table(("Values", ""), rows)])
