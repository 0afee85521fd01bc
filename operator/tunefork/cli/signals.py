"""Handles the signals that end a command."""

import signal
import sys


def clean_up_on_signals() -> None:
    """Makes `kill` or a closed terminal run the same cleanup as Ctrl-C, such as deleting a helper Pod."""
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:  # A signal that nohup ignores stays ignored.
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
