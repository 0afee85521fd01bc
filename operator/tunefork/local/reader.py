"""A local study as a reader sees it, while another process may be running it."""

import fcntl
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from tunefork.engine.state import StudyState
from tunefork.engine.trial import Run
from tunefork.local.folder import StudyFolder
from tunefork.results import summary
from tunefork.results.source import Overview
from tunefork.results.words import as_shown

TAIL_BYTES = 16 * 1024


class LocalStudy(StudyFolder):
    def is_being_run(self) -> bool:
        try:
            with self.lock_path.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def overview(self, read: Callable[[], StudyState] | None = None) -> Overview:
        """`read` is for a caller that folds the log anyway, which saves doing it twice."""
        is_running = self.is_being_run()  # Before the log is read, or a run that ends between would look stopped.
        state = (read or self.read)()
        if is_running or (state.scripted and not state.outcome):
            phase, message = "Running", ""
        elif state.outcome:
            phase, message = "Succeeded" if state.outcome.succeeded else "Failed", state.outcome.message
        else:
            phase, message = "Stopped", "spec.suspend is true" if state.spec.suspend else "run it again to go on"
        best = state.best.values[state.spec.metrics[0]] if state.best else None
        return Overview(self.name, phase, message, summary.progress(state), best)

    def tail(self, run: Run) -> str:
        path = self.output_path(run.number)
        if not path.exists():
            return run.tail
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - TAIL_BYTES, 0))
            return as_shown(file.read(TAIL_BYTES))

    def output(self, run: Run) -> Iterator[bytes]:
        path = self.output_path(run.number)
        if not path.exists():
            yield run.tail.encode()
            return
        with path.open("rb") as file:
            yield from iter(lambda: file.read(1 << 20), b"")

    def download(self, checkpoint: str, destination: Path) -> None:
        shutil.copytree(self.checkpoints / checkpoint, destination, dirs_exist_ok=True)
