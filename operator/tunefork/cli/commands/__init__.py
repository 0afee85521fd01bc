"""The commands and their options. Each imports its work when it runs, so that `--help` is instant."""

import typer

from tunefork.cli.commands import author, drive, move, read, view

app = typer.Typer(
    help="Tune hyperparameters, on this machine or on Kubernetes.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (author, drive, read, view, move):
    app.add_typer(group.app)
