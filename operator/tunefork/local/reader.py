"""A local study as a reader sees it, while another process may be running it."""

import fcntl

from tunefork import summary
from tunefork.engine.trial import Run
from tunefork.local.folder import StudyFolder
from tunefork.summary import Overview, as_shown

TAIL_BYTES = 16 * 1024


class LocalStudy(StudyFolder):
    def is_being_run(self) -> bool:
        try:
            with self.lock_path.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def overview(self) -> Overview:
        is_running = self.is_being_run()  # Before the log is read, or a run that ends between would look stopped.
        state = self.read()
        if is_running or (state.scripted and not state.outcome):
            phase, message = "Running", ""
        elif state.outcome:
            phase, message = "Succeeded" if state.outcome.succeeded else "Failed", state.outcome.message
        else:
            phase, message = "Stopped", "spec.suspend is true" if state.spec.suspend else "run it again to go on"
        best = next((trial.values[state.spec.metrics[0]] for trial in state.leaders(1)), None)
        return Overview(self.name, phase, message, summary.progress(state), best)

    def tail(self, run: Run) -> str:
        path = self.output_path(run.number)
        if not path.exists():
            return run.tail
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - TAIL_BYTES, 0))
            return as_shown(file.read(TAIL_BYTES))
