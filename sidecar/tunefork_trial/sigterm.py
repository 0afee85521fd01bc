"""Defers SIGTERM until the next report has saved a checkpoint, unless the program handles it itself."""

from __future__ import annotations

import os
import signal
import threading
from typing import Any


class DeferredSigterm:
    """Between `catch` and `release`, SIGTERM only sets `received`."""

    def __init__(self) -> None:
        self.received = False
        # A forked data loader must still exit on SIGTERM.
        os.register_at_fork(after_in_child=self.release)

    def _handle(self, number: int, frame: object) -> None:
        self.received = True

    def catch(self) -> None:
        self._replace(signal.SIG_DFL, self._handle)

    def release(self) -> None:
        self._replace(self._handle, signal.SIG_DFL)

    def _replace(self, old: Any, new: Any) -> None:
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == old:
            signal.signal(signal.SIGTERM, new)
