"""Decides when to stop the processes that a trainer's command leaves running. There is no I/O here.

A run ends when its last process has exited and its output is read, which may be later than the exit of its command.
A *filter* is a process whose standard input is a pipe, such as `tee`. It may still hold output, and it exits by itself
when its writers do, so it is stopped last.
"""

import math
from collections.abc import Callable

from tunefork_sidecar import wire
from tunefork_sidecar.host import Host, Signal

# Background processes that can still write get SIGTERM once no objective has been reported for this long.
QUIET_SECONDS = 5
# SIGKILL follows this much later, and is repeated, since a process may fork just before it is killed.
TERM_SECONDS, REPEAT_SECONDS = 5, 0.5
# This long after the command's exit, filters are killed too.
LIMIT_SECONDS = 30
# A process that survives SIGKILL for this long belongs to another user or is stuck in the kernel.
KILL_SECONDS = 30

_ADVICE = "To let them finish, end the script with `wait`."


class Teardown:
    """Signals the processes of one command, from SIGTERM to SIGKILL. A host calls `advance` while it waits for them."""

    def __init__(self, host: Host, assignment: wire.Assignment, clock: Callable[[], float]) -> None:
        # Set if processes were killed while they still reported. The last value is then no result, so the run fails.
        self.problem: str | None = None
        self._host = host
        self._assignment = assignment
        self._clock = clock
        self._is_stopping = False
        self._exited_at = self._terminated_at = self._killed_at = math.inf
        self._reported_at = self._repeat_at = -math.inf

    def on_report(self, report: wire.Report) -> None:
        if self._assignment.has_objective(report.metrics):
            self._reported_at = self._clock()

    def signal_all(self, name: Signal) -> None:
        """Signals every process. After this SIGTERM, `advance` does not shorten the run's own grace period."""
        self._host.signal(name)
        self._is_stopping = True
        if name == "KILL":
            self._killed_at = min(self._killed_at, self._clock())

    def postpone(self) -> None:
        """The output is not being read for now, so this time does not count against the processes."""
        self._exited_at = math.inf

    def has_given_up(self) -> bool:
        return self._clock() >= self._killed_at + KILL_SECONDS

    def advance(self, *, is_output_closed: bool) -> None:
        """Call a few times a second, from the command's exit until its last process has exited."""
        now = self._clock()
        self._exited_at = min(self._exited_at, now)
        is_quiet = now >= max(self._exited_at, self._reported_at) + QUIET_SECONDS
        may_terminate = not self._is_stopping and self._terminated_at == math.inf
        # Any process may be the one that writes a metrics file.
        cannot_report = is_output_closed and not self._assignment.metrics_file
        if self._killed_at <= now:
            self._kill(now, spare_filters=False)
        elif now >= self._exited_at + LIMIT_SECONDS:
            if not is_quiet:
                cause = f"its background processes were still reporting {LIMIT_SECONDS} s after its command exited"
                self.problem = f"{cause}, so they were killed. {_ADVICE}"
            self._host.log(f"tunefork: the command exited {LIMIT_SECONDS} s ago, so its other processes are killed.")
            self.signal_all("KILL")
        elif now >= self._terminated_at + TERM_SECONDS:
            self._kill(now, spare_filters=not is_output_closed)
        elif may_terminate and (is_quiet or cannot_report):
            if is_quiet:
                self._host.log(f"tunefork: the command has exited, so its background processes are stopped. {_ADVICE}")
            self._terminated_at = now
            self._host.signal("TERM", spare_filters=True)

    def _kill(self, now: float, *, spare_filters: bool) -> None:
        if now >= self._repeat_at:
            self._repeat_at = now + REPEAT_SECONDS
            if spare_filters:
                self._host.signal("KILL", spare_filters=True)
            else:
                self.signal_all("KILL")
