"""Runs a trainer as local processes. This is used in a supervisor, so all descendants belong to the trial."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tunefork.local import descendants
from tunefork_sidecar import params_file, wire
from tunefork_sidecar.host import FILE_STREAM, Signal, follow_script
from tunefork_sidecar.pieces import LOCAL_PIECE_BYTES, OutputFolder, OutputWriter
from tunefork_sidecar.preload import PreloadHook
from tunefork_sidecar.teardown import Teardown

CHUNK = 1024 * 1024


@dataclass(frozen=True)
class Workspace:
    """Where and with what variables a study's trainers run."""

    workdir: Path
    env: Mapping[str, str]
    # With a `store_uri`, the folder of checkpoints is only scratch space.
    checkpoints: Path
    store_uri: str | None
    outputs: Path
    # A private folder for sockets. Its folder `python` holds the trial client.
    scratch: Path


class ProcessHost:
    """A `Host` on this machine."""

    def __init__(self, workspace: Workspace, socket: Path) -> None:
        self.on_output: Callable[[int, bytes], None] = lambda stream, data: None
        # Called when something has happened that `exit_code` may depend on.
        self.on_change: Callable[[], None] = lambda: None
        self._workspace = workspace
        self._socket = socket
        self._params_file = Path(f"{socket}-params.json")
        self._hook = PreloadHook(workspace.scratch / "python", Path(f"{socket}-warm"))
        self._loop = asyncio.get_running_loop()
        self._pipes: dict[int, int] = {}
        self._is_paused = False
        self._output: OutputWriter | None = None
        self._command: subprocess.Popen[bytes] | None = None
        self._follower: subprocess.Popen[bytes] | None = None
        self._code: int | None = None
        self._has_leftovers = False
        descendants.adopt_orphans()
        self._loop.add_signal_handler(signal.SIGCHLD, self._reap)

    def begin(self, assignment: wire.Assignment) -> None:
        self._output = OutputWriter(OutputFolder(self._workspace.outputs), assignment.run, LOCAL_PIECE_BYTES)

    def start(self, assignment: wire.Assignment) -> None:
        if assignment.uses_params_file:
            self._params_file.write_text(params_file.contents(assignment.params), encoding="utf-8")
            assignment = assignment.with_path(wire.PARAMS_FILE, str(self._params_file))
        workdir, env = self._workspace.workdir, {**self._workspace.env, "TUNEFORK_SOCKET": str(self._socket)}
        for name, value in assignment.env.items():
            env[name] = wire.expand_variables(value, env.get)
        argv = [wire.expand_variables(argument, env.get) for argument in assignment.argv]
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [self._hook.python_path(), env.get("PYTHONPATH")]))
        # Our own `python` comes last, so that it is used only if the user has none.
        env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(Path(sys.executable).parent)])
        self._command = self._follower = self._code = None
        out, err = self._pipe(1), self._pipe(2)
        env |= self._hook.offer(assignment, lambda text: os.write(err, text.encode()))
        try:
            if assignment.folder_path:
                Path(assignment.folder_path).mkdir(parents=True, exist_ok=True)
            if assignment.metrics_file:
                self._follower = self._follow(assignment, assignment.metrics_file, err)
            self._command = subprocess.Popen(
                argv, cwd=workdir, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True
            )
        except subprocess.CalledProcessError:
            self._code = 1
        except OSError as error:
            os.write(err, f"tunefork: cannot run {argv[0]!r} in {workdir}: {error.strerror}\n".encode())
            self._code = 127
        finally:
            os.close(out)
            os.close(err)

    def _follow(self, assignment: wire.Assignment, file: str, err: int) -> subprocess.Popen[bytes]:
        script = ["/bin/sh", "-c", follow_script(assignment, is_local=True), "follow.sh"]
        scratch = str(self._workspace.scratch / f"following-{assignment.run}")
        options: dict[str, Any] = {"cwd": self._workspace.workdir, "start_new_session": True}
        options["env"] = os.environ | {"BUSYBOX": ""}
        clear = [*script, "clear", file, str(assignment.run), scratch]
        subprocess.run(clear, stdin=subprocess.DEVNULL, stderr=err, check=True, **options)
        with os.fdopen(self._pipe(FILE_STREAM), "wb") as out:
            return subprocess.Popen([*script, "print", file, scratch], stdin=subprocess.PIPE, stdout=out, **options)

    def _reap(self) -> None:
        codes = descendants.reap()
        for child in (self._command, self._follower):
            if child and child.pid in codes:
                child.returncode = codes[child.pid]
        if self._command and (code := self._command.returncode) is not None:
            self._code = 128 - code if code < 0 else code
            self._has_leftovers = bool(self._processes())
        self.on_change()

    def _processes(self) -> list[int]:
        found = descendants.descendants([self._follower.pid] if self._follower else [])
        return [pid for pid in found if not descendants.has_left_its_run(pid)]

    def exit_code(self, teardown: Teardown) -> int | None:
        """The command's exit code, once the run's processes have all exited and their output has been passed on."""
        if self._code is None or self._is_paused:
            return None
        if self._has_leftovers and not teardown.has_given_up():
            teardown.advance(is_output_closed=not self._pipes.keys() & {1, 2})
            return None
        if self._follower and self._follower.stdin:
            self._follower.stdin.close()  # It prints the file's last lines, and exits.
        if FILE_STREAM in self._pipes:
            return None
        self.drain()
        for stream in list(self._pipes):
            self._close(stream)
        self._params_file.unlink(missing_ok=True)
        code, self._code, self._command, self._has_leftovers = self._code, None, None, False
        return code

    def signal(self, name: Signal, *, spare_filters: bool = False) -> None:
        pids = [pid for pid in self._processes() if not (spare_filters and descendants.reads_a_pipe(pid))]
        descendants.signal_all(pids, signal.Signals[f"SIG{name}"])

    def _pipe(self, stream: int) -> int:
        self._pipes[stream], writer = os.pipe()
        os.set_blocking(self._pipes[stream], False)
        self._watch(stream)
        return writer

    def _watch(self, stream: int) -> None:
        def read() -> None:
            self._read(stream)
            self.on_change()

        if self._is_paused:
            self._loop.remove_reader(self._pipes[stream])
        else:
            self._loop.add_reader(self._pipes[stream], read)

    def pause_reading(self, is_paused: bool) -> None:
        """While the output is not read, a trainer that prints has to wait."""
        if is_paused != self._is_paused:
            self._is_paused = is_paused
            for stream in self._pipes:
                self._watch(stream)

    def drain(self) -> None:
        for stream in list(self._pipes):
            self._read(stream)

    def _read(self, stream: int) -> None:
        try:
            data = os.read(self._pipes[stream], CHUNK)
        except BlockingIOError:
            return
        if not data:
            self._close(stream)
            return
        if stream != FILE_STREAM:
            self._write_output(data)
        self.on_output(stream, data)

    def _close(self, stream: int) -> None:
        pipe = self._pipes.pop(stream)
        self._loop.remove_reader(pipe)
        os.close(pipe)

    def log(self, line: str) -> None:
        self._write_output(f"{line}\n".encode())

    def _write_output(self, data: bytes) -> None:
        if self._output:
            self._output.write(data)
