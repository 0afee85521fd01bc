"""Writing one checkpoint so that it is whole on the disk before the sidecar hears of it."""

from __future__ import annotations

import errno
import os
import shutil
import sys
from pathlib import Path
from typing import Callable

from tunefork_trial.ranks import LONGEST_WAIT, Ranks

Save = Callable[[Path], object]
NEARLY_FULL = 1024 * 1024
# In seconds. If a rank has left a collective save half way, the others will never come.
WAIT_WHEN_FULL = 60


def write_checkpoint(folder: Path, save: Save | None, ranks: Ranks) -> dict[str, str]:
    """The fields that tell the sidecar how it went. A full disk costs this checkpoint, not the trial."""

    def clear() -> None:
        shutil.rmtree(folder, ignore_errors=True)

    def write() -> None:
        folder.mkdir(exist_ok=True)
        if save:
            save(folder)

    def flush() -> None:
        for path in [*folder.rglob("*"), folder, folder.parent]:
            _flush(path)

    ranks.from_leader(clear)
    try:
        problem = _unless_full(write, folder.parent)
        problems = ranks.gather(problem, WAIT_WHEN_FULL if problem else LONGEST_WAIT)
        problem = next(filter(None, problems), None) or ranks.from_leader(lambda: _unless_full(flush, folder.parent))
    except Exception:
        clear()
        raise
    if problem:
        ranks.from_leader(clear)
    return {"saveError": problem} if problem else {"saved": str(folder)}


def _unless_full(write: Callable[[], object], volume: Path) -> str | None:
    try:
        write()
    except Exception as error:
        if not _is_disk_full(error, volume):
            raise
        problem = f"the checkpoint volume is full ({error})"
        print(f"tunefork: {problem}", file=sys.stderr)
        return problem
    return None


def _flush(path: Path) -> None:
    if path.is_symlink():
        return
    file = os.open(path, os.O_RDONLY)
    try:
        os.fsync(file)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot flush a folder.
            raise
    finally:
        os.close(file)


def _is_disk_full(error: Exception, volume: Path) -> bool:
    # torch.save reports a full disk as a RuntimeError that does not say so.
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or shutil.disk_usage(volume).free < NEARLY_FULL
