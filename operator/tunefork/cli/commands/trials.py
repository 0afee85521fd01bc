"""List a study's trials."""

import csv
import re
import sys
from typing import Annotated, Literal

from typer import Option

from tunefork.cli import tables, terminal
from tunefork.cli.options import Dir, Name, Namespace
from tunefork.client import sources
from tunefork.results import columns  # A new column goes there.
from tunefork.results.formatting import printable

# Where a spreadsheet could see a formula begin. In some locales it splits a line at semicolons, quoted or not.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\n]))(?=[ \"]*[=+\-@])|^(?=[\t\n])")


def main(
    study: Name,
    dir: Dir = None,
    namespace: Namespace = None,
    output: Annotated[Literal["text", "json", "csv"], Option("--output", "-o", help="The output format.")] = "text",
) -> None:
    source = sources.find(study, dir, namespace)
    state = source.read()
    if output == "text":
        terminal.echo(tables.align(columns.table_rows(state.spec, state.trials)))
    elif output == "json":
        terminal.print_json([columns.trial_json(trial, source.locate, "json") for trial in state.trials])
    else:
        rows = columns.trial_rows(state, source.locate)
        lines = [rows[0] if rows else ["number", "state", "step"], *(row.values() for row in rows)]
        with terminal.ignore_closed_output():
            csv.writer(sys.stdout, lineterminator="\n").writerows(map(_escaped, line) for line in lines)
            sys.stdout.flush()


def _escaped(cell: object) -> object:
    return _FORMULA.sub("'", printable(cell)) if isinstance(cell, str) else cell
