"""The `tunefork` command. `commands/` has one module for each command, and the other modules are their helpers."""

import typer

from tunefork.cli.commands import SETTINGS, Commands

app = typer.Typer(cls=Commands, no_args_is_help=True, **SETTINGS)


@app.callback()
def main() -> None:
    """Tune hyperparameters, on this machine or on Kubernetes."""
