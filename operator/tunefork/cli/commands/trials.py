"""List a study's trials."""

from typing import Annotated, Literal

from typer import Option

from tunefork.cli import tables, terminal
from tunefork.cli.csv_output import print_csv
from tunefork.cli.options import Dir, Name, Namespace
from tunefork.client import sources
from tunefork.results import columns  # A new column goes there.
from tunefork.results.edits import describe_versions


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
        if versions := describe_versions(state):
            terminal.echo("\n".join(["", *versions]))
    elif output == "json":
        terminal.print_json([columns.trial_json(trial, source.locate, "json") for trial in state.trials])
    else:
        rows = columns.trial_rows(state, source.locate, scalars=True)
        print_csv(rows[0] if rows else ["number", "state", "step"], (row.values() for row in rows))
