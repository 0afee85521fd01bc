"""Calls back when a trial ends in this process: between two of `trials()`, at exit, or on a SIGTERM that kills it."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import threading
from typing import Any, Callable, Literal

# With "exited", the program has ended with no exception, but its exit code is not known.
Ending = Literal["finished", "failed", "exited", "terminated"]
# How long the callbacks may delay SIGTERM. SIGKILL comes after 10 s.
SIGTERM_SECONDS = 7

_callbacks: list[Callable[[Ending], object]] = []
_sigterm_action: Any = signal.SIG_DFL


def on_trial_end(callback: Callable[[Ending], object]) -> None:
    """The latest is called first. Until there is one, the process is left as it was."""
    global _sigterm_action
    _callbacks.append(callback)
    # Registered again each time, so that it runs before the exit handlers of the library that asked.
    atexit.unregister(_on_exit)
    atexit.register(_on_exit)
    _sigterm_action = _on_sigterm
    replace_sigterm_action(signal.SIG_DFL, _on_sigterm)


def callback_count() -> int:
    return len(_callbacks)


def end_trial(ending: Ending, keep: int = 0) -> None:
    """`keep` is how many callbacks there were before the trial began."""
    while len(_callbacks) > keep:
        _callbacks.pop()(ending)


def sigterm_action() -> Any:
    """What SIGTERM does while nothing defers it."""
    return _sigterm_action


def replace_sigterm_action(old: Any, new: Any) -> None:
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == old:
        signal.signal(signal.SIGTERM, new)


def _on_exit() -> None:
    end_trial("failed" if hasattr(sys, "last_value") else "exited")


def _on_sigterm(number: int, frame: object) -> None:
    if signal.getsignal(number) is not _on_sigterm:
        return  # A later handler, such as Lightning's, has called this one. The program then exits in its own way.
    # The interrupted code may hold a lock that a callback needs, so they run in a thread that can be left behind.
    thread = threading.Thread(target=end_trial, args=["terminated"], daemon=True)
    signal.signal(number, signal.SIG_IGN)
    try:
        thread.start()
        thread.join(SIGTERM_SECONDS)
    finally:
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)


def _forget() -> None:
    """A forked data loader must not end its parent's runs."""
    global _sigterm_action
    _callbacks.clear()
    _sigterm_action = signal.SIG_DFL
    replace_sigterm_action(_on_sigterm, signal.SIG_DFL)


os.register_at_fork(after_in_child=_forget)
