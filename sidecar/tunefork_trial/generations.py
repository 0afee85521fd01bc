"""Runs a program that was written for Katib's PBT, once for each step of a trial.

Such a program loads a folder, trains for one generation, saves to that folder, prints its metrics and exits.
"""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Iterable, Iterator

from tunefork_trial import current_trial

# A pattern gets this much processor time for one line.
MATCH_SECONDS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="where the program loads and saves")
    parser.add_argument("--generations", type=int, required=True)
    parser.add_argument("--objective", required=True)
    parser.add_argument("--score", choices=["min", "max", "latest"], required=True, help="which report counts")
    parser.add_argument("--pattern", action="append", required=True, help="captures a name and its value")
    parser.add_argument("--file", type=Path, help="read this instead of the program's output")
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    signal.signal(signal.SIGVTALRM, lambda *_: sys.exit("tunefork: a pattern is too slow to match; simplify it"))

    trial = current_trial()
    with tempfile.TemporaryDirectory() as kept:
        if trial.checkpoint:
            shutil.copytree(trial.checkpoint, kept, dirs_exist_ok=True)
        for generation in range(trial.step + 1, options.generations + 1):
            with _in_shared_folder(Path(kept), options.folder):
                metrics = _run(options)
            trial.report(
                generation, metrics, save=lambda to: shutil.copytree(kept, to, dirs_exist_ok=True), complete=True
            )


@contextlib.contextmanager
def _in_shared_folder(kept: Path, folder: Path) -> Iterator[None]:
    """Moves this trial's files into the folder, and back after. Local trials share the folder, so it is locked."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    if any(folder.iterdir()):
        sys.exit(f"tunefork: {folder} has files that do not belong to this trial; remove them")
    try:
        _move_contents(kept, folder)
        yield
    finally:
        _move_contents(folder, kept)
        os.close(lock)


def _move_contents(source: Path, destination: Path) -> None:
    for path in list(source.iterdir()):
        shutil.move(str(path), destination / path.name)


def _run(options: argparse.Namespace) -> dict[str, float]:
    if options.file and options.file.is_file():
        options.file.replace(f"{options.file}.previous")
    output = None if options.file else subprocess.PIPE
    with subprocess.Popen(options.command, stdout=output, stderr=subprocess.STDOUT, errors="replace") as program:
        found = list(_captured(map(_echoed, program.stdout or ()), options.pattern))
    if program.returncode:
        sys.exit(program.returncode)
    if options.file:
        with options.file.open(errors="replace") as lines:
            found = list(_captured(lines, options.pattern))
    scores = [value for name, value in found if name == options.objective]
    if not scores:
        sys.exit(f"tunefork: this generation never reported {options.objective}; check that a pattern matches it")
    score = {"min": min(scores), "max": max(scores), "latest": scores[-1]}[options.score]
    return {**dict(found), options.objective: score}


def _echoed(line: str) -> str:
    print(line, end="")
    return line


def _captured(lines: Iterable[str], patterns: list[str]) -> Iterator[tuple[str, float]]:
    for line in lines:
        signal.setitimer(signal.ITIMER_VIRTUAL, MATCH_SECONDS)
        matches = [groups for pattern in patterns for groups in re.findall(pattern, line, re.ASCII)]
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        for name, value, *_ in matches:
            with contextlib.suppress(ValueError):
                yield name.strip(), float(value)


if __name__ == "__main__":
    main()
