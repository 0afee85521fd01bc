"""What `run` prints when its study has ended, here or on a cluster."""

from collections.abc import Callable

from typer import Exit

from tunefork.cli import tables, terminal
from tunefork.engine.budget import elapsed_seconds
from tunefork.engine.state import StudyState
from tunefork.results.formatting import format_duration


def report(state: StudyState, locate: Callable[[str], str], place: str) -> None:
    """Exits with code 1 if the study has failed. `place` is the option with which other commands find the study."""
    assert state.outcome is not None
    if state.outcome.succeeded:
        terminal.echo(f"\nSucceeded in {format_duration(elapsed_seconds(state))}: {state.outcome.message}.")
    if front := state.ranking.front():
        terminal.echo(f"\n{tables.describe_best(front, locate)}")
    terminal.echo(f"\nList the trials: tunefork trials {state.name}{place}")
    if not state.outcome.succeeded:
        terminal.echo_error(f"Failed: {state.outcome.message}")
        raise Exit(1)
