"""Write a whole study, checkpoints included, to one file."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from tunefork.cli import terminal, transfer
from tunefork.cli.options import Dir, Name, Namespace
from tunefork.client import sources
from tunefork.client.transfer.export import export


def main(
    study: Name,
    file: Annotated[Path | None, Argument(help="The file to write.  [default: STUDY.zip]", metavar="FILE")] = None,
    dir: Dir = None,
    namespace: Namespace = None,
) -> None:
    source, file = sources.find(study, dir, namespace), file or Path(f"{study}.zip")
    with transfer.transferring(f"export {study}"):
        contents = export(source, file)
    transfer.warn_of_missing(contents)
    terminal.echo(f"Exported {study} to {file}: {transfer.describe(contents)}.")
    if contents.is_running:
        terminal.echo("The study has not been stopped. The file does not have what it does from now on.")
