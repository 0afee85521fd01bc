"""Fetches what a run needs from the store: the checkpoint that it resumes from, and its `${trial.dir}`."""

from collections.abc import Callable

from msgspec import UNSET

from tunefork_sidecar import wire
from tunefork_sidecar.checkpoints import Checkpoints, Found, folder_name
from tunefork_sidecar.run import RunState


class RunFiles:
    """Starts the fetches of one run after another, and records in each run's state what has arrived."""

    def __init__(self, checkpoints: Checkpoints) -> None:
        self._checkpoints = checkpoints

    def path_of(self, name: str) -> str:
        return f"{self._checkpoints.folder}/{name}"

    def with_folder_path(self, assignment: wire.Assignment) -> wire.Assignment:
        if assignment.folder_of is UNSET:
            return assignment
        return assignment.with_folder_at(self.path_of(folder_name(self._folder_of(assignment))))

    def fetch_checkpoint(self, run: RunState, on_fetched: Callable[[], None]) -> None:
        """Calls `on_fetched` only if there was something to fetch."""

        def record(found: Found) -> None:
            run.fetched, run.checkpoint_missing = found, found == "missing"
            on_fetched()

        if run.assignment.checkpoint is None:
            run.fetched = "files"
        elif run.fetched is None and not run.ended:
            self._checkpoints.fetch(run.assignment.checkpoint, record)

    def fetch_folder(self, run: RunState, on_fetched: Callable[[], None]) -> None:
        """Calls `on_fetched` once what an earlier run left in the trial's folder is there."""
        assignment, owner = run.assignment, self._folder_of(run.assignment)

        def record() -> None:
            if assignment.folder_path:
                run.folder_of = owner
            on_fetched()

        if assignment.folder_of is UNSET or assignment.folder_of == assignment.run:
            record()
        else:
            self._checkpoints.carry_over(folder_name(assignment.folder_of), folder_name(owner), record)

    def cancel(self, run: RunState) -> None:
        if run.fetched is None or (run.assignment.folder_path and run.folder_of is None):
            self._checkpoints.cancel()

    def _folder_of(self, assignment: wire.Assignment) -> int:
        """A mounted folder is used again. A copy is stored anew, under the name of the run that changed it."""
        return assignment.run if self._checkpoints.is_scratch or assignment.folder_of is UNSET else assignment.folder_of
