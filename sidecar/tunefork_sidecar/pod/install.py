"""Puts the launcher and `tunefork_trial` where the trainer's container can reach them."""

import os
import shutil
from pathlib import Path

_PACKAGES = Path(__file__).parents[2]


def copy_client(folder: Path) -> None:
    """Makes `folder` a PYTHONPATH entry that holds what runs in the trainer's interpreter, and nothing else."""
    for package in ("tunefork_trial", "tunefork_preload"):
        shutil.copytree(_PACKAGES / package, folder / package, dirs_exist_ok=True)


def install(home: Path, busybox: Path) -> None:
    if (home / "ready").exists():
        return
    shutil.copy(busybox, home / "busybox")
    shutil.copy(Path(__file__).with_name("launch.sh"), home)
    copy_client(home / "python")
    # The two containers may run as different users.
    run = home / "run"
    shutil.rmtree(run, ignore_errors=True)
    for folder in (run, home / "code"):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)
    for name in ("commands", "wakeup"):
        os.mkfifo(run / name)
    for name in ("output-1", "output-2"):
        (run / name).touch()
    for path in run.iterdir():
        path.chmod(0o666)
    (home / "ready").touch()
