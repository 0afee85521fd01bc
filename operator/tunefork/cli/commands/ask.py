"""Print a new trial as JSON, for you to run.

The exit code is 3 when no trial is left.
"""

from typer import Exit

from tunefork.cli import terminal
from tunefork.cli.options import File, LocalDir
from tunefork.cli.studies import open_scripted
from tunefork.local import DEFAULT_DIR


def main(file: File, dir: LocalDir = DEFAULT_DIR) -> None:
    asked = open_scripted(str(file), dir).ask()
    if asked is None:
        terminal.echo_error("No trial is left: the budget or the search space is used up, or the study is suspended.")
        raise Exit(3)
    terminal.print_json(asked)
