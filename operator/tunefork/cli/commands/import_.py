"""Convert another tuner's manifest to a Study."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from tunefork.cli import terminal
from tunefork.importers.draft import Imported
from tunefork.importers.katib.convert import import_file
from tunefork.importers.wandb.convert import import_sweep
from tunefork.spec.kubectl_yaml import to_yaml

main = Typer(no_args_is_help=True)


@main.command()
def katib(file: Annotated[Path, Argument(help="Katib Experiments, or - for stdin.", metavar="FILE")]) -> None:
    """Print the Study for a Katib Experiment. Differences in behaviour go to stderr."""
    _show(import_file(_path(file)))


@main.command()
def wandb(
    file: Annotated[Path, Argument(help="The sweep's YAML or JSON, or - for stdin.", metavar="FILE")],
    image: Annotated[str | None, Option(help="The trainer's image, for a cluster. It must have wandb.")] = None,
) -> None:
    """Print the Study for a W&B sweep. Differences in behaviour go to stderr."""
    _show(import_sweep(_path(file), image))


def _path(file: Path) -> Path:
    return Path("/dev/stdin") if str(file) == "-" else file


def _show(imported: Imported) -> None:
    for note in imported.notes:
        terminal.echo_error(f"note: {note if note.isprintable() else ascii(note)}")
    terminal.echo("---\n".join(map(to_yaml, imported.studies)).rstrip())
