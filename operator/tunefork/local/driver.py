"""`tunefork run`: the engine's loop, with a supervisor process for each worker."""

import asyncio
import contextlib
import signal
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from tunefork.engine.engine import Engine
from tunefork.engine.events import Retried
from tunefork.engine.inputs import Input, Suspend
from tunefork.engine.replies import Replies
from tunefork.engine.state import StudyState
from tunefork.local.folder import StudyFolder
from tunefork.local.processes import Workspace
from tunefork.local.unlogged import RUN_KILLED
from tunefork.local.workers import WorkerPool
from tunefork.spec.manifest import Manifest
from tunefork.storage.sqlite_log import SqliteLog
from tunefork_sidecar.pod.install import copy_client
from tunefork_sidecar.worker import LINGER_SECONDS

TICK_SECONDS = 0.1
# After Ctrl-C, trainers have this many seconds to reach a report and save.
GRACE_SECONDS = 10

Watcher = Callable[[StudyState, bool], None]


def run_study(
    folder: StudyFolder, manifest: Manifest, workdir: Path, env: Mapping[str, str], trials_lock: int, watch: Watcher
) -> StudyState:
    """Runs until the study ends, is suspended or is interrupted. The caller holds both of the folder's locks.

    `watch(state, is_stopping)` is called after every step.
    """
    # A socket's path is limited to about 100 characters.
    scratch = tempfile.TemporaryDirectory(prefix="tunefork-", dir="/tmp" if len(tempfile.gettempdir()) > 60 else None)
    workspace = Workspace(workdir, env, folder.checkpoints, folder.outputs, Path(scratch.name))
    with scratch, contextlib.closing(SqliteLog(folder.log_path)) as log:
        with contextlib.closing(WorkerPool(workspace, manifest.spec.parallelism, trials_lock)) as workers:
            engine, inputs = folder.open(log, manifest)
            state = engine.state
            if state.runs:
                if entry := engine.suspend_runs(RUN_KILLED):
                    log.append(entry)
                has_failed = state.outcome is not None and not state.outcome.succeeded
                inputs += [Suspend(False), *[Retried()] * has_failed]
            folder.delete_unused_checkpoints(state)
            if manifest.spec.checkpoints:
                folder.checkpoints.mkdir(exist_ok=True)
            copy_client(workspace.scratch / "python")
            asyncio.run(_Driver(log, engine, workers).run(inputs, watch))
        folder.delete_unused_checkpoints(state)
        log.keep_snapshot(state, at_rest=True)
        return state


class _Driver:
    def __init__(self, log: SqliteLog, engine: Engine, workers: WorkerPool) -> None:
        self._log = log
        self._engine = engine
        self._workers = workers
        self._inputs: list[Input] = []
        self._wake = asyncio.Event()
        self._kill_at: float | None = None
        workers.on_input, workers.on_waiting = self._receive, self._wake.set

    async def run(self, inputs: list[Input], watch: Watcher) -> None:
        loop, state, replies = asyncio.get_running_loop(), self._engine.state, Replies(self._engine)
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if stop == signal.SIGINT or signal.getsignal(stop) != signal.SIG_IGN:  # Respect nohup.
                loop.add_signal_handler(stop, self._interrupt)
        self._inputs = inputs
        while True:
            inputs, self._inputs = self._inputs, []
            self._wake.clear()
            if entry := self._engine.step(time.time(), inputs):
                await asyncio.to_thread(self._log.append, entry)  # Messages are received during the fsync.
            for number, reply in replies.due().items():
                await self._workers.deliver(number, reply)
            if self._kill_at is not None and time.monotonic() >= self._kill_at:
                self._workers.kill_trainers()
            self._log.keep_snapshot(state)
            watch(state, self._kill_at is not None)
            if not (self._workers.are_running() or state.live or self._inputs):
                return
            timer = loop.call_later(TICK_SECONDS, self._wake.set)
            await self._wake.wait()
            timer.cancel()

    def _receive(self, item: Input) -> None:
        if not self._inputs:
            asyncio.get_running_loop().call_later(LINGER_SECONDS, self._wake_if_unprocessed, self._inputs)
        self._inputs.append(item)

    def _wake_if_unprocessed(self, inputs: list[Input]) -> None:
        if inputs is self._inputs:
            self._wake.set()

    def _interrupt(self) -> None:
        """The first signal lets trainers save. A second one kills them at once."""
        self._kill_at = time.monotonic() + (GRACE_SECONDS if self._kill_at is None else 0)
        self._receive(Suspend())
