"""The messages that `export` and `restore` share."""

from collections.abc import Iterator
from contextlib import contextmanager

from tunefork.cli import terminal
from tunefork.cli.signals import clean_up_on_signals
from tunefork.client.transfer.contents import Contents
from tunefork.errors import TuneforkError
from tunefork.results.formatting import pluralize


@contextmanager
def transferring() -> Iterator[None]:
    """Cleans up after a signal, and turns the system's errors into ours."""
    clean_up_on_signals()
    try:
        yield
    except OSError as error:
        raise TuneforkError(str(error)) from None
    except MemoryError:
        raise TuneforkError("the study's log does not fit in memory; use a machine with more memory") from None


def describe(contents: Contents) -> str:
    return f"{pluralize(contents.trials, 'trial')} and {pluralize(len(contents.checkpoints), 'checkpoint')}"


def warn_of_missing(contents: Contents) -> None:
    if contents.missing:
        names = ", ".join(f"{name} (trial {trial})" for name, trial in contents.missing.items())
        terminal.echo_error(
            f"warning: the export lacks {pluralize(len(contents.missing), 'checkpoint')}, missing from "
            f"the study's folder or volume: {names}. Every trial's results are kept."
        )
