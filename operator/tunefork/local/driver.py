"""`tunefork run`: the engine's loop, with a supervisor process for each worker."""

import asyncio
import contextlib
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from queue import SimpleQueue

from tunefork.engine.engine import Engine
from tunefork.engine.events import Retried
from tunefork.engine.inputs import Input, Suspend
from tunefork.engine.replies import Replies
from tunefork.engine.state import StudyState
from tunefork.errors import trying_to
from tunefork.local.folder import StudyFolder
from tunefork.local.gpus import GpuAllocator
from tunefork.local.processes import Workspace
from tunefork.local.program import program_changes
from tunefork.local.requests import RequestFolder
from tunefork.local.unlogged import RUN_KILLED
from tunefork.local.workers import WorkerPool
from tunefork.spec.manifest import Manifest
from tunefork.storage.sqlite_log import SqliteLog
from tunefork_sidecar.pod.install import copy_client
from tunefork_sidecar.sleep import sleep
from tunefork_sidecar.wire import Report

TICK_SECONDS = 0.1
# After Ctrl-C, trainers have this many seconds to reach a report and save.
GRACE_SECONDS = 10

Watcher = Callable[[StudyState, bool], None]


class Interrupt:
    """Stands for Ctrl-C, which only the main thread receives."""


def run_study(
    folder: StudyFolder,
    manifest: Manifest,
    workdir: Path,
    env: Mapping[str, str],
    gpus: GpuAllocator,
    trials_lock: int,
    watch: Watcher,
    sent: SimpleQueue[Input | Interrupt] | None = None,
) -> StudyState:
    """Runs until the study ends or is interrupted. The caller holds both of the folder's locks.

    It returns at once if the study is suspended. After a later `tunefork suspend`, it waits for `tunefork resume`.
    `watch(state, is_stopping)` is called after every step. It, or another thread, may put inputs in `sent`.
    """
    # A socket's path is limited to about 100 characters.
    scratch = tempfile.TemporaryDirectory(prefix="tunefork-", dir="/tmp" if len(tempfile.gettempdir()) > 60 else None)
    with scratch, contextlib.closing(SqliteLog(folder.log_path)) as log:
        engine, inputs = folder.open(log, manifest)
        folder.create_store(manifest.spec)
        checkpoints = folder.scratch if folder.uri else folder.checkpoints
        workspace = Workspace(workdir, env, checkpoints, folder.uri, folder.outputs, Path(scratch.name))
        with contextlib.closing(WorkerPool(workspace, gpus, manifest.spec, trials_lock)) as workers:
            state = engine.state
            if state.runs:
                if entry := engine.suspend_runs(RUN_KILLED):
                    log.append(entry)
                has_failed = state.outcome is not None and not state.outcome.succeeded
                inputs += [Suspend(False), *[Retried()] * has_failed]
            with trying_to("use the store of checkpoints"):
                folder.delete_unused_checkpoints(state)
            copy_client(workspace.scratch / "python")
            asyncio.run(_drive(log, engine, workers, folder, inputs, watch, workdir, sent or SimpleQueue()))
        with contextlib.suppress(OSError):  # The next run tries again.
            folder.delete_unused_checkpoints(state)
        log.keep_snapshot(state, at_rest=True)
        return state


async def _drive(
    log: SqliteLog,
    engine: Engine,
    workers: WorkerPool,
    folder: StudyFolder,
    inputs: list[Input],
    watch: Watcher,
    workdir: Path,
    sent: SimpleQueue[Input | Interrupt],
) -> None:
    state, replies, requests = engine.state, Replies(engine), RequestFolder(folder.path)
    kill_at: float | None = None
    has_run, look_at = False, 0.0

    def interrupt() -> None:
        """The first signal lets trainers save. A second one kills them at once."""
        nonlocal kill_at
        kill_at = time.monotonic() + (GRACE_SECONDS if kill_at is None else 0)
        workers.add_input(Suspend())

    for stop in (
        (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    ):
        if stop == signal.SIGINT or signal.getsignal(stop) != signal.SIG_IGN:  # Respect nohup.
            asyncio.get_running_loop().add_signal_handler(stop, interrupt)
    while True:
        while not sent.empty():
            interrupt() if isinstance(item := sent.get(), Interrupt) else inputs.append(item)
        if time.monotonic() >= look_at:
            inputs, look_at = [*inputs, *requests.take()], time.monotonic() + TICK_SECONDS
        # Each trial reads the program anew, and a trial can start only after an input that is not a report.
        if not all(isinstance(each, Report) for each in inputs) or not state.runs:
            inputs += program_changes(state, inputs, workdir)
        were_live = dict(state.live)
        if entry := engine.step(time.time(), inputs):
            await asyncio.to_thread(log.append, entry)  # Messages are received during the fsync.
        for number in were_live.keys() - state.live.keys():
            folder.trim_output(were_live[number].trial, state.spec.nodes)
        requests.answer(state)
        workers.gpus.release_all_but({run.worker for run in state.live.values()})
        for number, reply in replies.due().items():
            await workers.deliver(number, reply)
        if kill_at is not None and time.monotonic() >= kill_at:
            workers.kill_trainers()
        log.keep_snapshot(state)
        watch(state, kill_at is not None)
        has_run |= not state.spec.suspend
        awaits_resume = has_run and state.spec.suspend and state.outcome is None and kill_at is None
        if not (workers.are_running() or state.live or workers.inputs or awaits_resume):
            return
        await sleep(TICK_SECONDS, workers.wake)
        inputs, workers.inputs = workers.inputs, []
