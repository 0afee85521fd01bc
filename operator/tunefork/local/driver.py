"""`tunefork run`: the engine, with the sidecar's own code in this process for each worker."""

import asyncio
import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tunefork.engine.engine import Engine
from tunefork.engine.events import Retried
from tunefork.engine.inputs import Hold, Input
from tunefork.engine.replies import Replies
from tunefork.engine.state import StudyState
from tunefork.local.folder import StudyFolder
from tunefork.local.log import SqliteLog
from tunefork.local.processes import Processes
from tunefork.spec.manifest import Manifest
from tunefork.spec.template import fixed_env
from tunefork_sidecar import wire
from tunefork_sidecar.pod.install import copy_client
from tunefork_sidecar.server import ClientServer
from tunefork_sidecar.worker import LINGER_SECONDS, Worker

TICK_SECONDS = 0.1
# After Ctrl-C, trainers have this many seconds to reach a report and save.
GRACE_SECONDS = 10

Watcher = Callable[[StudyState, bool], None]


def run_study(folder: StudyFolder, manifest: Manifest, workdir: Path, watch: Watcher) -> StudyState:
    """Runs until the study ends, is suspended or is interrupted. The caller holds the folder's lock.

    `watch(state, is_stopping)` is called after every step.
    """
    # A socket's path may have about 100 characters.
    scratch = tempfile.TemporaryDirectory(prefix="tunefork-", dir="/tmp" if len(tempfile.gettempdir()) > 60 else None)
    with scratch as sockets, contextlib.closing(SqliteLog(folder.log_path)) as log:
        engine, inputs = folder.open(log, manifest)
        state = engine.state
        if state.runs:
            if entry := engine.set_down("tunefork run was killed"):
                log.append(entry)
            has_failed = state.outcome is not None and not state.outcome.succeeded
            inputs += [Hold(False), *[Retried()] * has_failed]
        folder.sweep(state)
        if manifest.spec.checkpoints:
            folder.checkpoints.mkdir(exist_ok=True)
        copy_client(Path(sockets, "python"))
        asyncio.run(_Driver(folder, log, engine, workdir, Path(sockets)).run(inputs, watch))
        folder.sweep(state)
        log.keep_snapshot(state, at_rest=True)
        return state


class _Driver:
    def __init__(self, folder: StudyFolder, log: SqliteLog, engine: Engine, workdir: Path, sockets: Path) -> None:
        self._folder = folder
        self._log = log
        self._engine = engine
        self._workdir = workdir
        self._sockets = sockets
        self._inputs: list[Input] = []
        self._wake = asyncio.Event()
        self._workers: dict[int, _LocalWorker] = {}
        self._kill_at: float | None = None

    async def run(self, inputs: list[Input], watch: Watcher) -> None:
        loop, state, replies = asyncio.get_running_loop(), self._engine.state, Replies(self._engine)
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if stop == signal.SIGINT or signal.getsignal(stop) != signal.SIG_IGN:  # nohup is obeyed.
                loop.add_signal_handler(stop, self._interrupt)
        self._inputs = inputs
        try:
            while True:
                inputs, self._inputs = self._inputs, []
                self._wake.clear()
                if entry := self._engine.step(time.time(), inputs):
                    await asyncio.to_thread(self._log.append, entry)  # Trainers are served during the fsync.
                for number, reply in replies.due().items():
                    await self._deliver(number, reply)
                self._tend_workers()
                self._log.keep_snapshot(state)
                watch(state, self._kill_at is not None)
                if not (state.live or self._workers or self._inputs):
                    return
                timer = loop.call_later(TICK_SECONDS, self._wake.set)
                await self._wake.wait()
                timer.cancel()
        finally:
            for worker in self._workers.values():
                worker.close()

    def _receive(self, item: Input) -> None:
        if not self._inputs:
            asyncio.get_running_loop().call_later(LINGER_SECONDS, self._wake_if_same, self._inputs)
        self._inputs.append(item)

    def _wake_if_same(self, inputs: list[Input]) -> None:
        if inputs is self._inputs:
            self._wake.set()

    def _interrupt(self) -> None:
        self._kill_at = time.monotonic() + (GRACE_SECONDS if self._kill_at is None else 0)
        self._receive(Hold())

    async def _deliver(self, number: int, reply: wire.Reply) -> None:
        if number not in self._workers and reply.assignment:
            socket = self._sockets / str(number)
            fixed = fixed_env(self._engine.state.spec.trainer_container)
            env = {"PYTHONUNBUFFERED": "1", **os.environ, "TUNEFORK_SOCKET": str(socket)}
            env |= {each["name"]: each.get("value") or "" for each in fixed if "valueFrom" not in each}
            host = Processes(self._folder, self._workdir, env, self._sockets / "python")
            self._workers[number] = _LocalWorker(host, reply.assignment, self._receive, self._wake.set)
            await self._workers[number].server.listen(socket)
        if number in self._workers:
            self._workers[number].core.on_reply(reply)

    def _tend_workers(self) -> None:
        for number, worker in list(self._workers.items()):
            if self._kill_at is not None and time.monotonic() >= self._kill_at:
                worker.host.signal("KILL")
            worker.settle()
            if worker.core.is_done:
                self._workers.pop(number).close()


class _LocalWorker:
    def __init__(
        self, host: Processes, first: wire.Assignment, send: Callable[[Input], None], wake: Callable[[], None]
    ) -> None:
        self.host = host
        self.core = Worker(host, time.monotonic, first, send)
        self.server = ClientServer(self.core, self._on_requests)
        self._wake = wake
        host.on_output, host.on_exit = self.core.on_output, self._on_exit

    def settle(self) -> None:
        self.core.tick()
        self.server.send_answers()

    def _on_requests(self) -> None:
        self.settle()
        if self.core.is_waiting:
            self._wake()

    def _on_exit(self, code: int) -> None:
        self.server.drain()
        self.core.on_exit(code)
        self._wake()

    def close(self) -> None:
        self.host.close()
        self.server.close()
