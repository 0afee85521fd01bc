"""Controls launch.sh in the trainer's container, through a command pipe and files on the shared emptyDir."""

import asyncio
import contextlib
import mmap
import os
import re
import secrets
from collections.abc import Callable
from pathlib import Path
from shlex import quote

from tunefork_sidecar import params_file, wire
from tunefork_sidecar.checkpoints import parse_checkpoint_name
from tunefork_sidecar.host import FILE_STREAM, Signal, follow_script
from tunefork_sidecar.pod.spool import Spool
from tunefork_sidecar.preload import PreloadHook
from tunefork_sidecar.teardown import Teardown

# How often the launcher's files are read.
POLL_SECONDS = 0.05
CHUNK = 256 * 1024
# Output that has been read is freed from the disk in blocks of this size.
BLOCK = 4 * 1024 * 1024
_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def banner(number: int) -> str:
    """Marks where a trial begins in a reused Pod's log."""
    return f"--- tunefork trial {number} ---"


class Launcher:
    """A `Host` whose processes run in another container."""

    def __init__(self, home: Path, offsets: list[int], spool: Spool) -> None:
        self.offsets = offsets
        self._spool = spool
        self.on_output: Callable[[int, bytes], None] = lambda stream, data: None
        self._home = home
        self._run = home / "run"
        self._hook = PreloadHook(home / "python", self._run / "warm")
        # Opened for both reading and writing, so that neither end waits for the other to exist.
        self._commands = os.open(self._run / "commands", os.O_RDWR)
        self.wakeup = os.open(self._run / "wakeup", os.O_RDWR | os.O_NONBLOCK)
        self._outputs = [os.open(self._run / f"output-{stream}", os.O_RDWR | os.O_CREAT) for stream in (1, 2, 3)]
        os.fchmod(self._outputs[-1], 0o666)
        self._freed = [offset - offset % BLOCK for offset in offsets]
        self._unsent: list[str] = []

    def begin(self, assignment: wire.Assignment) -> None:
        self._spool.catch_up(self._outputs[:2])
        self._spool.begin(assignment.run, assignment.number)
        if assignment.reuses_worker:
            self._unsent.append(f"say {banner(assignment.number)}")

    def end_output(self, run: int | None = None) -> None:
        """Says that a run has ended, by default the current one, so that the rest of its output is sent."""
        self._spool.catch_up(self._outputs[:2])
        self._spool.end(run)

    def log(self, line: str) -> None:
        self._unsent.append(f"say {line}")
        self._spool.write(f"{line}\n".encode())

    def start(self, assignment: wire.Assignment) -> None:
        if assignment.metrics_file:
            self._write_file("follow.sh", follow_script(assignment, is_local=False))
            self._write_file(f"file-{assignment.run}", assignment.metrics_file)
        if assignment.uses_params_file:
            name = f"params-{assignment.run}.json"
            self._write_file(name, params_file.contents(assignment.params))
            assignment = assignment.with_path(wire.PARAMS_FILE, str(self._run / name))
        self._write_file(f"job-{assignment.run}", job_script(assignment, self._home, self._hook))
        # The launcher marks the run's processes with this number, which no other run on the node has.
        self._unsent.append(f"start {assignment.run} {2**62 + secrets.randbits(61)}")

    def _write_file(self, name: str, text: str) -> None:
        draft = self._run / "draft"
        draft.write_text(text, encoding="utf-8")
        draft.chmod(0o644)
        draft.replace(self._run / name)

    def signal(self, name: Signal, *, spare_filters: bool = False) -> None:
        self._unsent.append(f"signal {name} {'spare-filters' if spare_filters else 'all'}")

    def delete_checkpoint(self, name: str) -> None:
        if parse_checkpoint_name(name):
            self._unsent.append(f"discard {name}")

    async def share_checkpoint(self, name: str) -> None:
        """Opens a checkpoint to every user of the Pod. Some libraries write files that only their owner may read."""
        os.write(self._commands, f"share {name}\n".encode())
        while not (marker := self._run / f"shared-{name}").exists():
            await asyncio.sleep(0.005)
        marker.unlink()

    def quit(self, code: int) -> None:
        self._unsent.append(f"quit {code}")

    def send_commands(self) -> None:
        """Call only after the state that led to these commands is in the journal."""
        commands, self._unsent = self._unsent, []
        for command in commands:
            os.write(self._commands, command.encode() + b"\n")

    def clear_wakeup(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self.wakeup, CHUNK)

    @property
    def is_terminated(self) -> bool:
        return (self._run / "terminated").exists()

    def exit_code(self, run: int, teardown: Teardown) -> int | None:
        """The program's exit code, once all the run's processes have exited and their output is in the files."""
        path = self._run / f"code-{run}"
        if not (path.exists() and (code := path.read_text())):
            return None
        if (self._run / f"gone-{run}").exists() or teardown.has_given_up():
            return int(code)
        teardown.advance(is_output_closed=(self._run / f"drained-{run}").exists())
        return None

    def remove_files(self, run: int) -> None:
        for kind in ("job", "file", "code", "drained", "gone"):
            (self._run / f"{kind}-{run}").unlink(missing_ok=True)
        (self._run / f"params-{run}.json").unlink(missing_ok=True)

    def drain(self) -> bool:
        """Passes on one chunk of each stream, and returns whether there was any."""
        found = False
        for index, file in enumerate(self._outputs):
            if data := os.pread(file, CHUNK, self.offsets[index]):
                if index + 1 != FILE_STREAM:
                    self._spool.take(index, self.offsets[index], data)
                self.offsets[index] += len(data)
                self.on_output(index + 1, data)
                found = True
        return found

    @property
    def has_output_to_free(self) -> bool:
        return any(offset - freed >= BLOCK for offset, freed in zip(self.offsets, self._freed, strict=True))

    def free_output(self) -> None:
        """Punches holes in the parts that have been read. That bounds the files without disturbing the writer."""
        for index, file in enumerate(self._outputs):
            while self.offsets[index] - self._freed[index] >= BLOCK:
                # A file system without holes just keeps the output.
                with contextlib.suppress(OSError), mmap.mmap(file, BLOCK, offset=self._freed[index]) as block:
                    block.madvise(mmap.MADV_REMOVE)
                self._freed[index] += BLOCK


def job_script(assignment: wire.Assignment, home: Path, hook: PreloadHook) -> str:
    """Shell text that appends a run's variables and arguments to "$@". All of the user's text is quoted."""
    lines: list[str] = []
    own = hook.offer(assignment, lambda text: lines.append(f"printf %s {quote(text)} >&2"))
    if assignment.folder_path:
        # The trial may resume in a Pod that runs as another user.
        lines.append(f'"$tf_bb" mkdir -p -m 777 {quote(assignment.folder_path)} || exit 1')
    for name, value in assignment.env.items():
        lines.append(f'set -- "$@" {quote(name)}={_word(value)}')
        if _SHELL_NAME.fullmatch(name):
            lines.append(f"{name}={_word(value)}")
    program, *arguments = map(_word, assignment.argv)
    return "\n".join(
        [
            *lines,
            *(f'set -- "$@" {name}={quote(value)}' for name, value in own.items()),
            f'set -- "$@" PYTHONPATH={quote(hook.python_path())}"${{PYTHONPATH:+:$PYTHONPATH}}"',
            f'set -- "$@" PYTHONUNBUFFERED="${{PYTHONUNBUFFERED-1}}" TUNEFORK_SOCKET={quote(str(home / "socket"))}',
            f"tf_resolve {program}",
            f'set -- "$@" "$tf_program" {" ".join(arguments)}\n',
        ]
    )


def _word(text: str) -> str:
    """One shell word that expands as the kubelet would expand `text`."""

    def reference(name: str) -> str | None:
        return f'"${{{name}-\\$({name})}}"' if _SHELL_NAME.fullmatch(name) else None

    return wire.expand_variables(text, reference, quote) or "''"
