"""Ending a command in good order."""

import signal
import sys


def unwind_when_stopped() -> None:
    """Lets `kill` or a closed terminal run the clean-up that Ctrl-C does, such as deleting a helper Pod."""
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:  # nohup is obeyed.
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
