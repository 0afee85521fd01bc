"""When to stop the processes that a trainer's command leaves running, locally and in a Pod. There is no I/O here.

A run ends when its last process has gone and its output is read, which may be later than the exit of its command.
A *filter* is a process whose standard input is a pipe, such as `tee`. It may still hold output, and it exits by itself
when its writers do, so it is stopped last.
"""

import math
from collections.abc import Callable
from typing import Protocol

from tunefork_sidecar import wire
from tunefork_sidecar.attempt import Signal
from tunefork_sidecar.worker import Worker

# Background processes that can still write get SIGTERM once no objective has been reported for this long.
QUIET_SECONDS = 5
# SIGKILL follows this much later, and is repeated, since a process may fork just before it is killed.
TERM_SECONDS, REPEAT_SECONDS = 5, 0.5
# This long after the command's exit, filters are killed too.
LIMIT_SECONDS = 30
# A process that outlasts SIGKILL by this long belongs to another user or is stuck in the kernel.
KILL_SECONDS = 30

_ADVICE = "To let them finish, end the script with `wait`."


class Leftovers(Protocol):
    """The processes of one run."""

    def signal(self, name: Signal, *, spare_filters: bool = False) -> None: ...

    def say(self, line: str) -> None:
        """Adds a line to the trial's log."""


class Teardown:
    def __init__(self, leftovers: Leftovers, job: wire.Assignment, clock: Callable[[], float]) -> None:
        self._leftovers = leftovers
        self._job = job
        self._clock = clock
        self._is_stopping = self._was_cut_off = False
        self._exited_at = self._terminated_at = self._killed_at = math.inf
        self._reported_at = self._repeat_at = -math.inf

    def on_report(self, report: wire.Report) -> None:
        if any(name in report.metrics for name in self._job.objectives):
            self._reported_at = self._clock()

    def on_signal(self, name: Signal) -> None:
        """Every process has been signalled. After SIGTERM they keep the time that the worker gives them."""
        self._is_stopping = True
        if name == "KILL":
            self._killed_at = min(self._killed_at, self._clock())

    def postpone(self) -> None:
        """The output is not being read for now, so this time does not count against the processes."""
        self._exited_at = math.inf

    def has_given_up(self) -> bool:
        return self._clock() >= self._killed_at + KILL_SECONDS

    def advance(self, *, is_output_closed: bool) -> None:
        """Call a few times a second, from the command's exit until its last process has gone."""
        now = self._clock()
        self._exited_at = min(self._exited_at, now)
        is_quiet = now >= max(self._exited_at, self._reported_at) + QUIET_SECONDS
        if self._killed_at <= now:
            self._kill(now, spare_filters=False)
        elif now >= self._exited_at + LIMIT_SECONDS:
            self._was_cut_off = not is_quiet
            self._leftovers.say(f"tunefork: killing what is still running {LIMIT_SECONDS} s after the command exited.")
            self._leftovers.signal("KILL")
        elif now >= self._terminated_at + TERM_SECONDS:
            self._kill(now, spare_filters=not is_output_closed)
        # Any process may be the one that writes a metrics file.
        elif self._may_terminate and (is_quiet or (is_output_closed and not self._job.metrics_file)):
            if is_quiet:
                self._leftovers.say(f"tunefork: stopping the background processes that the command left. {_ADVICE}")
            self._terminated_at = now
            self._leftovers.signal("TERM", spare_filters=True)

    def finish(self, worker: Worker, code: int) -> None:
        """Ends the run. If it was cut off while it was reporting, its last value is not its result, so it fails."""
        if self._was_cut_off:
            problem = f"its background processes were still reporting {LIMIT_SECONDS} s after its command exited"
            worker.refuse(f"{problem}, so they were killed. {_ADVICE}", lambda answer: None)
        worker.on_exit(code)

    @property
    def _may_terminate(self) -> bool:
        return not self._is_stopping and self._terminated_at == math.inf

    def _kill(self, now: float, *, spare_filters: bool) -> None:
        if now >= self._repeat_at:
            self._repeat_at = now + REPEAT_SECONDS
            self._leftovers.signal("KILL", spare_filters=spare_filters)
