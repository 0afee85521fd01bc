"""The sidecar's end of launch.sh."""

import contextlib
import mmap
import os
import re
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from shlex import quote

from tunefork_sidecar import wire
from tunefork_sidecar.attempt import Signal
from tunefork_sidecar.checkpoints import parse_checkpoint_name
from tunefork_sidecar.teardown import Teardown

CHUNK = 256 * 1024
# Output that has been read is given back to the disk in blocks of this size.
BLOCK = 4 * 1024 * 1024
FOLLOW_SCRIPT = Path(__file__).with_name("follow.sh")
_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def banner(number: int) -> str:
    """Marks where a trial begins in a reused Pod's log."""
    return f"--- tunefork trial {number} ---"


class Launcher:
    """A `Host` whose processes run in another container."""

    teardown: Teardown

    def __init__(self, home: Path, checkpoints: str, offsets: list[int]) -> None:
        self.checkpoints = checkpoints
        self.offsets = offsets
        self.on_output: Callable[[int, bytes], None] = lambda stream, data: None
        self._home = home
        self._run = home / "run"
        # Opened for both reading and writing, so that neither end waits for the other to exist.
        self._commands = os.open(self._run / "commands", os.O_RDWR)
        self.doorbell = os.open(self._run / "doorbell", os.O_RDWR | os.O_NONBLOCK)
        self._outputs = [os.open(self._run / f"output-{stream}", os.O_RDWR | os.O_CREAT) for stream in (1, 2, 3)]
        os.fchmod(self._outputs[-1], 0o666)
        self._freed = [offset - offset % BLOCK for offset in offsets]
        self._unsent: list[str] = []

    def begin(self, assignment: wire.Assignment) -> None:
        if assignment.reuse:
            self.say(banner(assignment.number))

    def say(self, line: str) -> None:
        self._unsent.append(f"say {line}")

    def start(self, assignment: wire.Assignment) -> None:
        if assignment.metrics_file:
            self._put("follow.sh", FOLLOW_SCRIPT.read_text())
            self._put(f"file-{assignment.run}", assignment.metrics_file)
        self._put(f"job-{assignment.run}", job_script(assignment, self._home))
        # The launcher marks the run's processes with this number, which no other run on the node has.
        self._unsent.append(f"start {assignment.run} {2**62 + secrets.randbits(61)}")
        self.teardown = Teardown(self, assignment, time.monotonic)

    def _put(self, name: str, text: str) -> None:
        draft = self._run / "draft"
        draft.write_text(text, encoding="utf-8")
        draft.chmod(0o644)
        draft.replace(self._run / name)

    def signal(self, name: Signal, *, spare_filters: bool = False) -> None:
        if not spare_filters:
            self.teardown.on_signal(name)
        self._unsent.append(f"signal {name} {'spare-filters' if spare_filters else 'all'}")

    def discard(self, name: str) -> None:
        if parse_checkpoint_name(name):
            self._unsent.append(f"discard {name}")

    def quit(self, code: int) -> None:
        self._unsent.append(f"quit {code}")

    def send_commands(self) -> None:
        """Call once the state that they follow from is in the journal."""
        commands, self._unsent = self._unsent, []
        for command in commands:
            os.write(self._commands, command.encode() + b"\n")

    def answer_doorbell(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self.doorbell, CHUNK)

    @property
    def is_terminated(self) -> bool:
        return (self._run / "terminated").exists()

    def exit_code(self, run: int) -> int | None:
        """The program's exit code, once all the run's processes have gone and their output is in the files."""
        path = self._run / f"code-{run}"
        if not (path.exists() and (code := path.read_text())):
            return None
        if (self._run / f"gone-{run}").exists() or self.teardown.has_given_up():
            return int(code)
        self.teardown.advance(is_output_closed=(self._run / f"drained-{run}").exists())
        return None

    def forget(self, run: int) -> None:
        for kind in ("job", "file", "code", "drained", "gone"):
            (self._run / f"{kind}-{run}").unlink(missing_ok=True)

    def read_output(self) -> bool:
        """Passes on one chunk of each stream, and returns whether there was any."""
        found = False
        for index, file in enumerate(self._outputs):
            if data := os.pread(file, CHUNK, self.offsets[index]):
                self.offsets[index] += len(data)
                self.on_output(index + 1, data)
                found = True
        return found

    def drain(self) -> None:
        self.read_output()

    @property
    def has_output_to_free(self) -> bool:
        return any(offset - freed >= BLOCK for offset, freed in zip(self.offsets, self._freed, strict=True))

    def free_output(self) -> None:
        """Punches holes where the files have been read, which bounds them without disturbing the writer."""
        for index, file in enumerate(self._outputs):
            while self.offsets[index] - self._freed[index] >= BLOCK:
                # A file system without holes just keeps the output.
                with contextlib.suppress(OSError), mmap.mmap(file, BLOCK, offset=self._freed[index]) as block:
                    block.madvise(mmap.MADV_REMOVE)
                self._freed[index] += BLOCK


def job_script(assignment: wire.Assignment, home: Path) -> str:
    """Shell text that appends a run's variables and arguments to "$@". All of the user's text is quoted."""
    lines = []
    for name, value in assignment.env.items():
        lines.append(f'set -- "$@" {quote(name)}={_word(value)}')
        if _SHELL_NAME.fullmatch(name):
            lines.append(f"{name}={_word(value)}")
    program, *arguments = map(_word, assignment.argv)
    return "\n".join(
        [
            *lines,
            f'set -- "$@" PYTHONPATH={quote(str(home / "python"))}"${{PYTHONPATH:+:$PYTHONPATH}}"',
            f'set -- "$@" PYTHONUNBUFFERED="${{PYTHONUNBUFFERED-1}}" TUNEFORK_SOCKET={quote(str(home / "socket"))}',
            f"tf_resolve {program}",
            f'set -- "$@" "$tf_program" {" ".join(arguments)}\n',
        ]
    )


def _word(text: str) -> str:
    """One shell word that means what `text` would to the kubelet."""
    pieces = wire.split_variables(text)
    pieces[::2] = map(quote, pieces[::2])
    pieces[1::2] = [
        f'"${{{name}-\\$({name})}}"' if _SHELL_NAME.fullmatch(name) else quote(f"$({name})") for name in pieces[1::2]
    ]
    return "".join(pieces)
