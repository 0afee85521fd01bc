"""Commands that run a study on this machine."""

from typing import Annotated

import typer

from tunefork.cli.options import File, Keep, explained
from tunefork.local import DEFAULT_DIR

app = typer.Typer()


@app.command()
def run(
    file: File,
    dir: Keep = DEFAULT_DIR,
    restart: Annotated[bool, typer.Option("--restart", help="Set the study so far aside, and start afresh.")] = False,
) -> None:
    """Run a Study on this machine, or resume it.

    Exits 0 if it succeeds, 1 if it fails, 2 for a bad manifest, 3 if it is suspended, and 130 after Ctrl-C.
    """
    from tunefork.cli import running

    with explained():
        raise typer.Exit(running.run(file, dir, restart))


@app.command()
def ask(file: File, dir: Keep = DEFAULT_DIR) -> None:
    """Print a new trial as JSON, for you to run. Exits 3 when there are no more."""
    from tunefork.cli import scripting

    with explained():
        raise typer.Exit(scripting.ask(file, dir))


@app.command()
def tell(
    study: Annotated[str, typer.Argument(help="The study's name, or its manifest.", metavar="STUDY")],
    trial: Annotated[str, typer.Argument(help="The JSON that `ask` printed, or its number.")],
    metrics: Annotated[list[str] | None, typer.Argument(metavar="NAME=VALUE...", show_default=False)] = None,
    step: Annotated[float | None, typer.Option(help="Report on the way, and learn whether to go on.")] = None,
    failed: Annotated[str | None, typer.Option(help="The trial failed, for this reason.", metavar="WHY")] = None,
    dir: Keep = DEFAULT_DIR,
) -> None:
    """Give the result of a trial that you asked for.

    Prints the trial as JSON.
    """
    from tunefork.cli import scripting

    with explained():
        scripting.tell(study, dir, trial, metrics or [], step, failed)
