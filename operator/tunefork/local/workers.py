"""The driver's side of its supervisors: starting them, and passing messages each way."""

import asyncio
import resource
import socket
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

from tunefork.engine.inputs import Input, Killed, Lost
from tunefork.errors import TuneforkError, trying_to
from tunefork.local.channel import Channel, Kill, Update
from tunefork.local.processes import Workspace
from tunefork.local.supervisor import Command, Start
from tunefork_sidecar import wire

# The driver keeps one file open for each worker, and at most this many others.
OTHER_FILES = 64


@dataclass
class _Worker:
    # The latest run that it was given.
    run: int
    connection: socket.socket
    commands: asyncio.Queue[Command] = field(default_factory=asyncio.Queue)


class Workers:
    def __init__(self, workspace: Workspace, parallelism: int, trials_lock: int) -> None:
        self.on_input: Callable[[Input], None] = lambda item: None
        # Called when a worker is idle until the engine has seen its messages.
        self.on_waiting: Callable[[], None] = lambda: None
        self._workspace = workspace
        self._workers: dict[int, _Worker] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        most_files = _most_files(parallelism)
        self._requests, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", "tunefork.local.forkserver", str(workspace.scratch)]
            self._forkserver = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                pass_fds=[trials_lock],
                start_new_session=True,
            )
        # After the fork server has started, so that trainers keep the user's own limit.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    def deliver(self, number: int, reply: wire.Reply) -> None:
        if number not in self._workers and reply.assignment:
            worker = self._workers[number] = _Worker(reply.run, self._fork_supervisor())
            worker.commands.put_nowait(Start(self._workspace, reply.assignment))
            self._tasks.add(asyncio.create_task(self._serve(number, worker)))
        if number in self._workers:
            self._workers[number].run = reply.run
            self._workers[number].commands.put_nowait(reply)

    def kill_trainers(self) -> None:
        for worker in self._workers.values():
            worker.commands.put_nowait(Kill())

    def are_running(self) -> bool:
        """This also raises any error that came up while a worker was served."""
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            task.result()
        return bool(self._workers)

    def close(self) -> None:
        """Returns when every trial's processes have gone. Call it after the event loop has ended."""
        for worker in self._workers.values():
            worker.connection.close()
        self._requests.close()
        self._forkserver.wait()

    def _fork_supervisor(self) -> socket.socket:
        with trying_to("start a trial's supervisor"):
            ours, theirs = socket.socketpair()
            with theirs:
                socket.send_fds(self._requests, [b"+"], [theirs.fileno()])
        return ours

    async def _serve(self, number: int, worker: _Worker) -> None:
        channel = await Channel[Command, Update].open(worker.connection)
        sending = asyncio.create_task(_forward(worker.commands, channel))
        try:
            has_ended_well = await self._receive(channel)
        finally:
            sending.cancel()
            channel.close()
        del self._workers[number]
        # The engine ignores these unless the run is still live.
        if has_ended_well:
            self.on_input(Lost(worker.run, "its worker was stopped"))
        else:
            self.on_input(Killed(worker.run, "the process that supervised it died; the machine may be out of memory"))
        self.on_waiting()

    async def _receive(self, channel: Channel[Command, Update]) -> bool:
        async for update in channel:
            for message in update.messages:
                self.on_input(message)
            if update.is_done:
                return True
            if update.is_waiting:
                self.on_waiting()
        return False


async def _forward(commands: asyncio.Queue[Command], channel: Channel[Command, Update]) -> None:
    while True:
        channel.send(await commands.get())


def _most_files(parallelism: int) -> int:
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if parallelism + OTHER_FILES > limit:
        raise TuneforkError(
            f"spec.parallelism is {parallelism}, which needs {parallelism + OTHER_FILES} open files, but the limit is "
            f"{limit}. Lower parallelism, or raise the limit with `ulimit -n`."
        )
    return limit
