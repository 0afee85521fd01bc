"""Commands that print what a study found."""

from pathlib import Path
from typing import Annotated

import typer

from tunefork.cli.options import Dir, Format, Name, Namespace, Output, TableFormat, TrialNumber, explained

app = typer.Typer()


@app.command()
def trials(
    study: Name,
    dir: Dir = None,
    namespace: Namespace = None,
    output: Annotated[TableFormat, typer.Option("--output", "-o", help="How to print.")] = TableFormat.TEXT,
) -> None:
    """List a study's trials."""
    from tunefork.cli import reading
    from tunefork.client import sources

    with explained():
        source = sources.find(study, dir, namespace)
        if output is TableFormat.CSV:
            reading.trials_csv(source)
        else:
            reading.trials(source, output is TableFormat.JSON)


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
    from tunefork.client import sources

    with explained():
        reading.best(sources.find(study, dir, namespace), output is Format.JSON, download, trial)


@app.command()
def logs(
    study: Name,
    trial: TrialNumber = None,
    dir: Dir = None,
    namespace: Namespace = None,
    output: Output = Format.TEXT,
) -> None:
    """Print a trial's output."""
    from tunefork.cli import reading
    from tunefork.client import sources

    with explained():
        reading.logs(sources.find(study, dir, namespace), trial, output is Format.JSON)


@app.command()
def lineage(study: Name, dir: Dir = None, namespace: Namespace = None, output: Output = Format.TEXT) -> None:
    """Show the fork tree, and the schedule that made the best trial."""
    from tunefork.cli import lineage
    from tunefork.client import sources

    with explained():
        lineage.show(sources.find(study, dir, namespace).read(), output is Format.JSON)


@app.command()
def why(
    study: Name, trial: TrialNumber = None, dir: Dir = None, namespace: Namespace = None, output: Output = Format.TEXT
) -> None:
    """Explain each decision about a trial, with its numbers."""
    from tunefork.cli import explaining
    from tunefork.client import sources

    with explained():
        explaining.why(sources.find(study, dir, namespace), trial, output is Format.JSON)


@app.command()
def diagnose(study: Name, dir: Dir = None, namespace: Namespace = None, output: Output = Format.TEXT) -> None:
    """Say what to change in a Study, from its trials so far."""
    from tunefork.cli import explaining
    from tunefork.client import sources

    with explained():
        explaining.diagnose(sources.find(study, dir, namespace), output is Format.JSON)


@app.command()
def watch(study: Name, dir: Dir = None, namespace: Namespace = None) -> None:
    """Follow a study live until it ends.

    Exits 0 if it succeeds, 1 if it fails, 3 if it is local and nothing runs it, and 130 after Ctrl-C.
    """
    from tunefork.cli import watching
    from tunefork.client import sources

    with explained():
        raise typer.Exit(watching.watch(sources.find(study, dir, namespace)))
