"""Running a program so that its failure explains itself."""

import shlex
import subprocess
from pathlib import Path
from typing import Any

type Argument = str | Path


class ProgramFailed(subprocess.CalledProcessError):
    def __str__(self) -> str:
        return f"`{shlex.join(map(str, self.cmd))}` exited with {self.returncode}:\n{self.stdout}{self.stderr}"


def run_program(
    *argv: Argument, input: str | None = None, check: bool = True, **options: Any
) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(argv, input=input or "", capture_output=True, text=True, **options)
    if check and done.returncode:
        raise ProgramFailed(done.returncode, argv, done.stdout, done.stderr)
    return done
