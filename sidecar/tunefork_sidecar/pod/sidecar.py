"""The sidecar's process: it connects the worker to the launcher, the trainer's socket, the journal and Redis."""

import asyncio
import os
import signal
import sys
import time
from functools import partial
from pathlib import Path

import msgspec
from redis.asyncio import Redis

from tunefork_sidecar import wire
from tunefork_sidecar.checkpoints import Checkpoints
from tunefork_sidecar.group.host import GroupHost
from tunefork_sidecar.group.members import Members
from tunefork_sidecar.group.shards import ShardedCheckpoints
from tunefork_sidecar.mounted import MountedCheckpoints
from tunefork_sidecar.outbox import EncodedMessage, Outbox
from tunefork_sidecar.pod import CHECKPOINTS, CODE_URL_VARIABLE, HOME, ranks
from tunefork_sidecar.pod.journal import Journal
from tunefork_sidecar.pod.launcher import POLL_SECONDS, Launcher
from tunefork_sidecar.pod.link import Link, connect
from tunefork_sidecar.pod.sender import Sender, write_token
from tunefork_sidecar.pod.spool import Spool
from tunefork_sidecar.pod.store import open_store
from tunefork_sidecar.scratch import ScratchCheckpoints
from tunefork_sidecar.server import ClientServer, listening_socket
from tunefork_sidecar.sleep import sleep
from tunefork_sidecar.stores.listing import WHOLE, Part
from tunefork_sidecar.worker import LINGER_SECONDS, Worker

# Once the Pod is ending, Redis gets this many seconds to take the last messages.
FLUSH_SECONDS = 10
# While the operator is down, a finished Pod stays this many seconds with the output that it could not send.
OUTAGE_SECONDS = 300


class Sidecar:
    """Runs one worker until the Pod ends. After a restart, it continues from the journal."""

    def __init__(
        self, home: Path, redis: Redis, uid: str, first: wire.Assignment, members: Members | None, sender: Sender
    ) -> None:
        self._home = home
        self._sender = sender
        self._outage_deadline: float | None = None
        self._members = members
        self._journal = Journal(home / "journal")
        self._outbox = Outbox(time.monotonic)
        self._link = Link(redis, uid, first.run, self._outbox)
        self._new: list[EncodedMessage] = []
        self._is_dirty = True
        self._code = 0
        self._has_quit = False
        self._wakeup = asyncio.Event()
        self._flush_deadline: float | None = None

        record, unacked, held = self._journal.read()
        self._outbox.unacked.extend(unacked)
        self._launcher = Launcher(home, record.offsets if record else [0, 0, 0], sender.spool)
        checkpoints, state = self._open_checkpoints(check_access=first.run == 0), record.worker if record else first
        self._group = group = members and GroupHost(self._launcher, members, time.monotonic, self._enqueue)
        send = group.send if group else self._enqueue
        self._worker = Worker(group or self._launcher, checkpoints, time.monotonic, state, send, held)
        self._launcher.on_output = group.watch_output(self._worker.on_output) if group else self._worker.on_output
        if members:
            members.on_change = self._wakeup.set
        self._server = ClientServer(self._worker, self._on_change)
        if record and record.worker.process:
            self._launcher.start(record.worker.process)  # The launcher ignores a repeated start.

    def _open_checkpoints(self, *, check_access: bool) -> Checkpoints:
        scratch = _open_scratch(self._launcher, Part(0, self._members.nodes) if self._members else WHOLE)
        if scratch is None:
            return MountedCheckpoints(CHECKPOINTS, self._launcher.delete_checkpoint)
        scratch.on_change = self._on_change
        if check_access:
            scratch.check_access()
        return ShardedCheckpoints(scratch, self._members) if self._members else scratch

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._on_sigterm)
        loop.add_reader(self._launcher.wakeup, self._on_wakeup)
        await self._server.serve(listening_socket(self._home / "socket"))
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(self._link.send_forever(self._apply_changes)),
                group.create_task(self._link.receive_forever(self._on_reply)),
            ]
            while self._flush_deadline is None or not (
                self._has_nothing_to_send or time.monotonic() > self._flush_deadline
            ):
                is_busy = self._poll()
                await sleep(0 if is_busy else POLL_SECONDS, self._wakeup)
            for task in tasks:
                task.cancel()
        self._server.close()
        await self._link.close()

    @property
    def _has_nothing_to_send(self) -> bool:
        is_flushed = self._link.is_flushed and not self._worker.uploads.held
        return is_flushed or self._is_study_deleted

    @property
    def _is_study_deleted(self) -> bool:
        return self._worker.state.terminating and self._link.is_unauthorized

    @property
    def _has_lost_a_rank(self) -> bool:
        return bool(self._members and self._members.is_broken)

    def _poll(self) -> bool:
        """Reads what the launcher has written to its files. Returns whether more output may be waiting."""
        worker, launcher = self._worker, self._launcher
        if not worker.state.terminating and (
            launcher.is_terminated or (self._members and self._members.is_terminating)
        ):
            worker.terminate()
            self._is_dirty = True
        if self._is_study_deleted or self._has_lost_a_rank:
            worker.abandon_uploads()
        process = worker.state.process
        code = self._exit_code(process.run) if process else None
        is_busy = not worker.is_backlog_full and launcher.drain()
        if process and code is not None and not (is_busy or worker.is_backlog_full):
            self._server.drain()
            self._code = code
            worker.on_exit(code)
            self._on_change()
            launcher.remove_files(process.run)
        self._apply_changes()
        return is_busy

    def _exit_code(self, run: int) -> int | None:
        own = partial(self._launcher.exit_code, run, self._worker.teardown)
        return self._group.exit_code(own, self._worker.teardown) if self._group else own()

    def _enqueue(self, message: wire.AnyMessage) -> None:
        self._new.append(self._outbox.add(message))
        if isinstance(message, wire.Exited):
            self._launcher.end_output(message.run)

    def _on_reply(self, reply: wire.Reply) -> None:
        self._outbox.acknowledge(reply)
        self._worker.on_reply(reply)
        self._is_dirty |= bool(reply.order or reply.dismissed)
        self._apply_changes()

    def _on_change(self) -> None:
        self._is_dirty = True
        self._apply_changes()

    def _apply_changes(self) -> None:
        """Writes the journal, and only then sends commands, answers and messages."""
        self._worker.tick()
        if self._new or self._is_dirty or self._launcher.has_output_to_free:
            state, held = self._worker.snapshot(), self._worker.uploads.held
            self._journal.write(state, self._launcher.offsets, self._new, self._outbox.unacked, held)
            self._new, self._is_dirty = [], False
            self._launcher.free_output()
        # The Pod stays until Redis has the result, because the journal is deleted with the Pod.
        is_over = (self._worker.is_done and not self._waits_for_operator()) or self._has_lost_a_rank
        if is_over and self._has_nothing_to_send and not self._has_quit:
            self._has_quit = True
            self._launcher.quit(0 if self._has_lost_a_rank else self._code)
            if self._members:
                self._members.close()
        self._launcher.send_commands()
        self._server.send_answers()
        self._link.wake(0 if self._worker.is_waiting or self._flush_deadline else LINGER_SECONDS)

    def _waits_for_operator(self) -> bool:
        """Whether the operator has taken neither the end of the output nor the result, as when it is down."""
        self._outage_deadline = self._outage_deadline or time.monotonic() + OUTAGE_SECONDS
        is_unanswered = any(seq for _, seq, _ in self._outbox.unacked) and not self._worker.state.terminating
        return self._sender.is_behind and is_unanswered and time.monotonic() < self._outage_deadline

    def _on_wakeup(self) -> None:
        self._launcher.clear_wakeup()
        self._wakeup.set()

    def _on_sigterm(self) -> None:
        """The kubelet stops the sidecar last, so the trainer's container has already exited."""
        while self._poll():
            pass
        self._worker.flush_output()
        self._launcher.end_output()
        self._flush_deadline = time.monotonic() + FLUSH_SECONDS
        self._apply_changes()
        self._wakeup.set()


def _open_scratch(launcher: Launcher, part: Part) -> ScratchCheckpoints | None:
    """None if the study's store is mounted, or it has none."""
    store = open_store()
    return ScratchCheckpoints(Path(CHECKPOINTS), store, launcher.share_checkpoint, part) if store else None


def _fetch_code(url: str, token: str) -> None:
    """Runs while the trainer's image is pulled. It does not return if the Pod is deleted meanwhile."""
    from tunefork_sidecar.pod import code  # Other studies' Pods start sooner without it.

    if not code.fetch(Path(HOME), url, token):
        launcher = Launcher(Path(HOME), [0, 0, 0], Spool(Path(HOME, "spool")))
        launcher.quit(0)
        launcher.send_commands()
        signal.pause()


def main() -> None:
    env = os.environ
    url, user, password = (env[f"TUNEFORK_REDIS_{name}"] for name in ("URL", "USER", "PASSWORD"))
    redis = connect(url, user, password, env.get("TUNEFORK_REDIS_CA", ""))
    first = msgspec.json.decode(env["TUNEFORK_ASSIGNMENT"], type=wire.Assignment)
    uid = env["TUNEFORK_STUDY_UID"]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if CODE_URL_VARIABLE in env:
        _fetch_code(env[CODE_URL_VARIABLE], write_token(password, uid))
    # A trial has not started until its image is pulled and its container runs.
    while not Path(HOME, "run", "launched").exists():
        time.sleep(0.01)
    os.umask(0)  # The trainer may be any user, and may write in the checkpoint that it resumes from.

    async def run() -> None:
        members = None
        rank, spool = int(env.get("TUNEFORK_RANK", "0")), Spool(Path(HOME, "spool"))
        sender = Sender(spool, env["TUNEFORK_OUTPUT_URL"], write_token(password, uid), rank)
        async with sender.running():
            if "TUNEFORK_NODES" in env:
                part, key = Part(rank, int(env["TUNEFORK_NODES"])), f"{uid}/{first.run}/{password}"
                if not (members := await ranks.join(Path(HOME), part, key.encode(), _open_scratch, spool)):
                    return
            await Sidecar(Path(HOME), redis, uid, first, members, sender).run()

    asyncio.run(run())
