"""Acts on a local study. If `tunefork run` holds the log, it does the action. Otherwise this process does."""

import shutil
import time
from contextlib import closing, suppress

from tunefork.client.actions.outcomes import ANSWER_SECONDS, POLL_SECONDS, Deletion, Outcome
from tunefork.client.local import LocalStudy
from tunefork.engine.engine import Engine
from tunefork.engine.inputs import RaiseBudget, Request, SetSuspended
from tunefork.errors import TuneforkError, Unavailable, trying_to
from tunefork.local.folder import StudyBusy, StudyFolder
from tunefork.local.requests import RequestFolder
from tunefork.local.unlogged import RUN_KILLED
from tunefork.results.formatting import format_size, pluralize
from tunefork.storage.sqlite_log import SqliteLog
from tunefork_sidecar.checkpoints import parse_checkpoint_name


def send(study: LocalStudy, request: Request) -> Outcome:
    folder = StudyFolder(study.root, study.name)
    folder.identity()  # A misspelt name fails here, before any folder is made for it.
    requests, deadline = RequestFolder(folder.path), time.monotonic() + ANSWER_SECONDS
    with trying_to(f"write in {folder.path}"):
        try:
            requests.send(request)
            while (answer := requests.answer_to(request)) is None:
                if not study.is_being_run():
                    with suppress(StudyBusy), folder.locked(wait=False):
                        return _do(folder, request)
                if time.monotonic() > deadline:
                    raise Unavailable(
                        f"the process that runs {study.name} has not answered in {ANSWER_SECONDS} s. "
                        "If it was paused with Ctrl-Z, continue it, and try again"
                    )
                time.sleep(POLL_SECONDS)
        finally:
            requests.remove(request)
    return Outcome.of(study.name, answer)


def _do(folder: StudyFolder, request: Request) -> Outcome:
    """No trial can start here, so the engine takes the study as suspended."""
    with closing(SqliteLog(folder.log_path)) as log:
        state = log.load()
        assert state is not None
        engine = Engine(state)
        if not state.scripted and (entry := engine.suspend_runs(RUN_KILLED)):
            log.append(entry)
        if entry := engine.step(time.time(), [request]):
            log.append(entry)
    needs_run = _asks_for_work(request) and not state.scripted and state.outcome is None
    note = f"{folder.name} is not running, so start it with `tunefork run`." if needs_run else ""
    return Outcome.of(folder.name, state.answers[request.id], note)


def _asks_for_work(request: Request) -> bool:
    if isinstance(request, SetSuspended):
        return not request.suspended
    return isinstance(request, RaiseBudget) or request.stop is None


def plan_deletion(study: LocalStudy) -> Deletion:
    """The log is not replayed, so that a damaged study can be deleted too."""
    if not study.exists():
        study.identity()  # Raises an error that lists the studies.
    if study.is_being_run():
        raise TuneforkError(f"{study.name} is running; press Ctrl-C in its terminal, and then delete it")
    size = sum(path.lstat().st_size for path in study.path.rglob("*") if not path.is_dir())
    with trying_to("list the study's checkpoints"):
        stored = pluralize(len(study.store().names()), "saved folder")
    removes = [
        f"the folder {study.path} ({format_size(size)}), with the log and output of every trial",
        f"the checkpoints and models in {study.store_name()} ({stored})",
    ]
    inode = study.path.stat().st_ino

    def delete() -> None:
        with study.locked(wait=False), study.trials_locked(lambda: None), trying_to(f"delete {study.path}"):
            if study.path.stat().st_ino != inode:
                raise TuneforkError(f"another study has taken the name {study.name}, so nothing was deleted")
            store = study.store()
            for name in filter(parse_checkpoint_name, store.names()):
                store.delete(name)
            shutil.rmtree(study.path.resolve())
            study.path.unlink(missing_ok=True)  # If it was a link.
            (study.root / f"{study.name}.out").unlink(missing_ok=True)

    return Deletion(study.name, removes, [], delete)
