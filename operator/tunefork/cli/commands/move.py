"""Commands that move a study from one place to another."""

from pathlib import Path
from typing import Annotated

import typer

from tunefork.cli.options import Dir, Name, Namespace, explained
from tunefork.storage import MAX_LOG_MEGABYTES

app = typer.Typer()


@app.command()
def export(
    study: Name,
    file: Annotated[
        Path | None, typer.Argument(help="Where to write it.  [default: STUDY.zip]", metavar="FILE")
    ] = None,
    dir: Dir = None,
    namespace: Namespace = None,
) -> None:
    """Write a whole study, checkpoints included, to one file."""
    from tunefork.cli import moving
    from tunefork.client import sources

    with explained():
        moving.export(sources.find(study, dir, namespace), file or Path(f"{study}.zip"))


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="What `export` wrote.", metavar="FILE")],
    dir: Annotated[Path | None, typer.Option("--dir", help="Restore to this folder.  [default: .tunefork]")] = None,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Restore to this namespace.")] = None,
    manifest: Annotated[
        Path | None,
        typer.Option("--manifest", "-f", help="The Study as it is to go on, with its image or volume there."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="Give it another name.")] = None,
    max_log_megabytes: Annotated[
        int, typer.Option(min=1, help="Refuse a larger log. Restoring takes about 8 times its size in memory.")
    ] = MAX_LOG_MEGABYTES,
) -> None:
    """Put an exported study in a folder or on a cluster."""
    from tunefork.cli import moving

    with explained():
        moving.restore(file, dir, namespace, manifest, name, max_log_megabytes)
