"""The sidecar's process: it joins the worker to the launcher, the trainer's socket, the journal and Redis."""

import asyncio
import os
import signal
import sys
import time
from pathlib import Path

import msgspec
from redis.asyncio import Redis

from tunefork_sidecar import wire
from tunefork_sidecar.outbox import Outbox
from tunefork_sidecar.pod import CHECKPOINTS, HOME
from tunefork_sidecar.pod.journal import Journal, Kept
from tunefork_sidecar.pod.launcher import Launcher
from tunefork_sidecar.pod.link import Link, connect
from tunefork_sidecar.server import ClientServer
from tunefork_sidecar.worker import LINGER_SECONDS, Worker

POLL_SECONDS = 0.05
# Once the Pod is ending, Redis gets this many seconds to take the last messages.
LAST_CHANCE = 10


class Sidecar:
    def __init__(self, home: Path, checkpoints: str, redis: Redis, uid: str, first: wire.Assignment) -> None:
        self._home = home
        self._journal = Journal(home / "journal")
        self._outbox = Outbox(time.monotonic)
        self._link = Link(redis, uid, first.run, self._outbox)
        self._new: list[Kept] = []
        self._is_dirty = True
        self._code = 0
        self._has_quit = False
        self._doorbell = asyncio.Event()
        self._ending_at: float | None = None

        page, kept = self._journal.read()
        self._outbox.kept.extend(kept)
        self._launcher = Launcher(home, checkpoints, page.offsets if page else [0, 0, 0])
        self._worker = Worker(self._launcher, time.monotonic, page.worker if page else first, self._keep)
        self._launcher.on_output = self._worker.on_output
        self._server = ClientServer(self._worker, self._changed)
        if page and page.worker.process:
            self._launcher.start(page.worker.process)  # The launcher ignores a start that it has had.

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._end)
        loop.add_reader(self._launcher.doorbell, self._ring)
        await self._server.listen(self._home / "socket")
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(self._link.send_forever(self._settle)),
                group.create_task(self._link.receive_forever(self._on_reply)),
            ]
            while self._ending_at is None or not (self._has_nothing_to_say or time.monotonic() > self._ending_at):
                is_busy = self._poll()
                self._doorbell.clear()
                timer = loop.call_later(0 if is_busy else POLL_SECONDS, self._doorbell.set)
                await self._doorbell.wait()
                timer.cancel()
            for task in tasks:
                task.cancel()
        self._server.close()
        await self._link.close()

    @property
    def _has_nothing_to_say(self) -> bool:
        return self._link.is_flushed or (self._worker.state.terminating and self._link.is_disowned)

    def _poll(self) -> bool:
        """Looks at what the launcher has left in its files. Returns whether more output may be waiting."""
        worker, launcher = self._worker, self._launcher
        if not worker.state.terminating and launcher.is_terminated:
            worker.terminate()
            self._is_dirty = True
        process = worker.state.process
        if process and worker.is_backed_up:
            launcher.teardown.postpone()
        code = launcher.exit_code(process.run) if process else None
        is_busy = not worker.is_backed_up and launcher.read_output()
        if process and code is not None and not (is_busy or worker.is_backed_up):
            self._server.drain()
            self._code = code
            launcher.teardown.finish(worker, code)
            self._changed()
            launcher.forget(process.run)
        self._settle()
        return is_busy

    def _keep(self, message: wire.AnyMessage) -> None:
        self._new.append(self._outbox.add(message))
        if isinstance(message, wire.Report):
            self._launcher.teardown.on_report(message)

    def _on_reply(self, reply: wire.Reply) -> None:
        self._outbox.acknowledge(reply)
        self._worker.on_reply(reply)
        self._is_dirty |= bool(reply.order or reply.dismissed)
        self._settle()

    def _changed(self) -> None:
        self._is_dirty = True
        self._settle()

    def _settle(self) -> None:
        """Writes the journal, and only then acts."""
        self._worker.tick()
        if self._new or self._is_dirty or self._launcher.has_output_to_free:
            self._journal.write(self._worker.snapshot(), self._launcher.offsets, self._new, self._outbox.kept)
            self._new, self._is_dirty = [], False
            self._launcher.free_output()
        # The Pod stays until Redis has the result, because the journal goes with it.
        if self._worker.is_done and self._has_nothing_to_say and not self._has_quit:
            self._has_quit = True
            self._launcher.quit(self._code)
        self._launcher.send_commands()
        self._server.send_answers()
        self._link.wake(0 if self._worker.is_waiting or self._ending_at else LINGER_SECONDS)

    def _ring(self) -> None:
        self._launcher.answer_doorbell()
        self._doorbell.set()

    def _end(self) -> None:
        """The kubelet stops the sidecar last, so the trainer's container has gone."""
        while self._poll():
            pass
        self._worker.last_words()
        self._ending_at = time.monotonic() + LAST_CHANCE
        self._settle()
        self._doorbell.set()


def main() -> None:
    env = os.environ
    url, user, password = (env[f"TUNEFORK_REDIS_{name}"] for name in ("URL", "USER", "PASSWORD"))
    redis = connect(url, user, password, env.get("TUNEFORK_REDIS_CA", ""))
    first = msgspec.json.decode(env["TUNEFORK_ASSIGNMENT"], type=wire.Assignment)
    # A trial has not started until its image is pulled and its container runs.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    while not Path(HOME, "run", "launched").exists():
        time.sleep(0.01)
    asyncio.run(Sidecar(Path(HOME), CHECKPOINTS, redis, env["TUNEFORK_STUDY_UID"], first).run())
