"""Commands that show a study as a page, or live."""

import typer

app = typer.Typer()
