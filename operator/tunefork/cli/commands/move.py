"""Commands that move a study from one place to another."""

import typer

app = typer.Typer()
