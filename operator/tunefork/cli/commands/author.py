"""Commands that write or check a Study."""

import typer

from tunefork.cli.options import File, explained

app = typer.Typer()


@app.command()
def validate(file: File) -> None:
    """Check a Study, with no cluster."""
    from tunefork.cli import running

    with explained():
        print(f"{file}: the Study {running.load(file).name} is valid")
