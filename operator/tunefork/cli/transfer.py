"""Cleanup and messages for the commands that copy a study's files: `export`, `restore` and `best --download`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tunefork.cli import terminal
from tunefork.client.transfer.contents import Contents
from tunefork.errors import TuneforkError
from tunefork.results.formatting import pluralize


@contextmanager
def transferring(action: str) -> Iterator[None]:
    """Explains the system's errors. Like Ctrl-C, `kill` or a closed terminal then deletes any helper Pod."""
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:  # A signal that nohup ignores stays ignored.
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except OSError as error:
        raise TuneforkError(f"cannot {action}: {error}") from None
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
