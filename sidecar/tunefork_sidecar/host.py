"""The interface between a worker and the place where its trainer runs: another container, or local processes."""

from pathlib import Path
from shlex import quote
from typing import Literal, Protocol

from tunefork_sidecar.wire import Assignment

Signal = Literal["TERM", "KILL"]
# Streams 1 and 2 are stdout and stderr. Stream 3 is what `follow_script` reads from the metrics file.
FILE_STREAM = 3
FOLLOW_SCRIPT = Path(__file__).with_name("follow.sh")
_EVENTS_SCRIPT = Path(__file__).with_name("tensorboard") / "follow.sh"


def follow_script(assignment: Assignment, *, is_local: bool) -> str:
    """The text of the script that follows the run's `metrics_file`."""
    if not assignment.events_mark:
        return FOLLOW_SCRIPT.read_text()
    is_shared = assignment.tensorboard == "everywhere" or (assignment.tensorboard == "locally" and is_local)
    return f"mark={quote(assignment.events_mark)} marked_only={'yes' * is_shared}\n{_EVENTS_SCRIPT.read_text()}"


class Host(Protocol):
    """Starts and signals a trainer's processes. Its owner passes their output and exit code to the worker."""

    def begin(self, assignment: Assignment) -> None:
        """Output belongs to this run from now on, whether or not a new process is started for it."""

    def start(self, assignment: Assignment) -> None: ...

    def drain(self) -> object:
        """Passes the output that is waiting to the worker."""

    def signal(self, name: Signal, *, spare_filters: bool = False) -> None: ...

    def log(self, line: str) -> None:
        """Adds a line to the trial's output."""
