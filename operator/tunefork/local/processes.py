"""Running a trainer as a local process, which cannot outlive `tunefork run`."""

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from tunefork.local.folder import StudyFolder
from tunefork_sidecar import wire
from tunefork_sidecar.attempt import FILE_STREAM, Signal
from tunefork_sidecar.pod.launcher import FOLLOW_SCRIPT

# torchrun gives each rank a session of its own, and cannot pass a KILL on. They are known by their worker's socket.
_KILL_STRAYS = """
kill -s KILL $(grep -lszxF "TUNEFORK_SOCKET=$0" /proc/[0-9]*/environ | cut -d / -f 3) 2>/dev/null
"""
# It is told each trainer's process group, and ends the last one when its input closes, as it does even on kill -9.
_WATCHDOG = f"""
while read line; do group=$line; done
[ -n "$group" ] || exit
kill -s TERM -- "-$group" && sleep 1 && kill -s KILL -- "-$group"
{_KILL_STRAYS}
"""
CHUNK = 256 * 1024


class Processes:
    """A `Host` on this machine."""

    def __init__(self, folder: StudyFolder, workdir: Path, env: Mapping[str, str], client_path: Path) -> None:
        self.checkpoints = str(folder.checkpoints)
        self.on_output: Callable[[int, bytes], None] = lambda stream, data: None
        self.on_exit: Callable[[int], None] = lambda code: None
        self._folder = folder
        self._workdir = workdir
        self._env = env
        self._client_path = client_path
        self._loop = asyncio.get_running_loop()
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, env["TUNEFORK_SOCKET"]],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._group: int | None = None
        self._pipes: dict[int, int] = {}
        self._output_path = Path()
        self._output: BinaryIO | None = None

    def begin(self, assignment: wire.Assignment) -> None:
        self._close_output()
        self._output_path = self._folder.output_path(assignment.run)

    def start(self, assignment: wire.Assignment) -> None:
        env = dict(self._env)
        for name, value in assignment.env.items():
            env[name] = _expanded(value, env)
        argv = [_expanded(argument, env) for argument in assignment.argv]
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(self._client_path), env.get("PYTHONPATH")]))
        # Last, so that it only stands in where the user has no `python` of their own.
        env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(Path(sys.executable).parent)])
        out, err = self._pipe(1), self._pipe(2)
        follower = None
        try:
            follower = self._follow(assignment.metrics_file, assignment.run, err) if assignment.metrics_file else None
            trainer = subprocess.Popen(
                argv,
                cwd=self._workdir,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
            self._watch(trainer.pid)
            threading.Thread(target=self._wait, args=(trainer, follower), daemon=True).start()
        except subprocess.CalledProcessError:
            self._loop.call_soon(self._exited, 1)
        except OSError as error:
            if follower:
                follower.communicate()
            os.write(err, f"tunefork: cannot run {argv[0]!r} in {self._workdir}: {error.strerror}\n".encode())
            self._loop.call_soon(self._exited, 127)
        finally:
            os.close(out)
            os.close(err)

    def _follow(self, file: str, run: int, err: int) -> subprocess.Popen[bytes]:
        script, scratch = ["/bin/sh", str(FOLLOW_SCRIPT)], str(self._client_path.with_name(f"following-{run}"))
        options: dict[str, Any] = {"cwd": self._workdir, "stderr": err, "start_new_session": True}
        options["env"] = os.environ | {"BUSYBOX": ""}
        subprocess.run([*script, "clear", file, str(run)], stdin=subprocess.DEVNULL, check=True, **options)
        with os.fdopen(self._pipe(FILE_STREAM), "wb") as out:
            return subprocess.Popen([*script, "print", file, scratch], stdin=subprocess.PIPE, stdout=out, **options)

    def _pipe(self, stream: int) -> int:
        self._pipes[stream], writer = os.pipe()
        os.set_blocking(self._pipes[stream], False)
        self._loop.add_reader(self._pipes[stream], self._read, stream)
        return writer

    def _wait(self, trainer: subprocess.Popen[bytes], follower: subprocess.Popen[bytes] | None) -> None:
        code = trainer.wait()
        if code == -signal.SIGKILL:
            self._kill_strays()
        if follower:
            follower.communicate()
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._exited, 128 - code if code < 0 else code)

    def _exited(self, code: int) -> None:
        self.signal("KILL")  # Whatever it left running.
        self._watch(None)
        self.drain()
        for stream in list(self._pipes):
            self._close(stream)
        self.on_exit(code)

    def _watch(self, group: int | None) -> None:
        self._group = group
        if self._watchdog.stdin and not self._watchdog.stdin.closed:
            with contextlib.suppress(BrokenPipeError):
                os.write(self._watchdog.stdin.fileno(), f"{group or ''}\n".encode())

    def _kill_strays(self) -> None:
        subprocess.run(["/bin/sh", "-c", _KILL_STRAYS, self._env["TUNEFORK_SOCKET"]], check=False)

    def close(self) -> None:
        if self._group:
            self.signal("KILL")
            self._kill_strays()
        self._watch(None)
        self._watchdog.communicate()
        self._close_output()

    def signal(self, name: Signal) -> None:
        if self._group:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._group, signal.Signals[f"SIG{name}"])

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
        self.on_output(stream, data)
        if stream == FILE_STREAM:
            return
        # Losing the copy of the output, to a full disk say, must not cost the trial.
        with contextlib.suppress(OSError):
            if self._output is None:
                self._output_path.parent.mkdir(exist_ok=True)
                self._output = self._output_path.open("ab", buffering=0)
            self._output.write(data)

    def _close(self, stream: int) -> None:
        pipe = self._pipes.pop(stream)
        self._loop.remove_reader(pipe)
        os.close(pipe)

    def _close_output(self) -> None:
        if self._output:
            self._output.close()
            self._output = None

    def discard(self, name: str) -> None:
        if (path := self._folder.checkpoints / name).exists():
            shutil.rmtree(path, ignore_errors=True)


def _expanded(text: str, variables: Mapping[str, str]) -> str:
    """What the kubelet would make of `text`."""
    pieces = wire.split_variables(text)
    pieces[1::2] = [variables.get(name, f"$({name})") for name in pieces[1::2]]
    return "".join(pieces)
