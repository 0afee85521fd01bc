"""Commands that print what a study found."""

from pathlib import Path
from typing import Annotated

import typer

from tunefork import sources
from tunefork.cli.options import Dir, Format, Name, Namespace, Output, explained

app = typer.Typer()


@app.command()
def trials(study: Name, dir: Dir = None, namespace: Namespace = None, output: Output = Format.TEXT) -> None:
    """List a study's trials."""
    from tunefork.cli import reading

    with explained():
        reading.trials(sources.find(study, dir, namespace), output is Format.JSON)


@app.command()
def best(
    study: Name,
    dir: Dir = None,
    namespace: Namespace = None,
    output: Output = Format.TEXT,
    download: Annotated[Path | None, typer.Option(help="Copy its checkpoint into this new or empty folder.")] = None,
    trial: Annotated[int | None, typer.Option(help="With several objectives, pick this trial of the front.")] = None,
) -> None:
    """Show the best trial, or the Pareto front."""
    from tunefork.cli import reading

    with explained():
        reading.best(sources.find(study, dir, namespace), output is Format.JSON, download, trial)


@app.command()
def logs(
    study: Name,
    trial: Annotated[int | None, typer.Argument(help="Its number.  [default: the best, or the last to fail]")] = None,
    dir: Dir = None,
    namespace: Namespace = None,
    output: Output = Format.TEXT,
) -> None:
    """Print a trial's output."""
    from tunefork.cli import reading

    with explained():
        reading.logs(sources.find(study, dir, namespace), trial, output is Format.JSON)


@app.command()
def lineage(study: Name, dir: Dir = None, namespace: Namespace = None, output: Output = Format.TEXT) -> None:
    """Show the fork tree, and the schedule of parameters that made the best trial."""
    from tunefork.cli import lineage

    with explained():
        lineage.show(sources.find(study, dir, namespace).read(), output is Format.JSON)
