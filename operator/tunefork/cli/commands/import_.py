"""Convert another tuner's manifest to a Study."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from tunefork.cli import terminal
from tunefork.importers.katib.convert import import_file
from tunefork.spec.kubectl_yaml import to_yaml

main = Typer(no_args_is_help=True)


@main.command()
def katib(file: Annotated[Path, Argument(help="Katib Experiments, or - for stdin.", metavar="FILE")]) -> None:
    """Print the Study for a Katib Experiment. Differences in behaviour go to stderr."""
    imported = import_file(Path("/dev/stdin") if str(file) == "-" else file)
    for note in imported.notes:
        terminal.echo_error(f"note: {note if note.isprintable() else ascii(note)}")
    terminal.echo("---\n".join(map(to_yaml, imported.studies)).rstrip())
