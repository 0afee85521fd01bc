"""Defers SIGTERM until the next report has saved a checkpoint, unless the program handles it itself."""

from __future__ import annotations

import os
import signal

from tunefork_trial.ending import replace_sigterm_action, sigterm_action


class DeferredSigterm:
    """Between `catch` and `release`, SIGTERM only sets `received`."""

    def __init__(self) -> None:
        self.received = False
        # A forked data loader must still exit on SIGTERM.
        os.register_at_fork(after_in_child=self.release)

    def _handle(self, number: int, frame: object) -> None:
        self.received = True

    def catch(self) -> None:
        for usual in (signal.SIG_DFL, sigterm_action()):
            replace_sigterm_action(usual, self._handle)

    def release(self) -> None:
        replace_sigterm_action(self._handle, sigterm_action())
