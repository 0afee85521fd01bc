"""Decides which of a program's own Python processes start warm. All others start as usual."""

from __future__ import annotations

import os

from tunefork_preload import FOLDER_VARIABLE, MODULES_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LAUNCHERS = {"torchrun", "torch.distributed.run", "accelerate"}


def starts_ranks(program: list[str]) -> bool:
    return not _LAUNCHERS.isdisjoint(map(os.path.basename, program))


def is_forkserver(command: list[str]) -> bool:
    return "-c" in command[:-1] and "from multiprocessing.forkserver import" in command[command.index("-c") + 1]


def remove_variables() -> dict[str, str]:
    """Removes preloading from the environment, and returns its variables."""
    return {name: os.environ.pop(name) for name in (MODULES_VARIABLE, FOLDER_VARIABLE)}


def hook_forkserver(variables: dict[str, str]) -> None:
    """From Python 3.14, a DataLoader's workers come from `multiprocessing`'s fork server, which imports everything."""
    module: Any = __import__("_posixsubprocess")
    original = module.fork_exec

    def fork_exec(command: Any, *arguments: Any) -> Any:
        if not is_forkserver([os.fsdecode(word) for word in command]):
            return original(command, *arguments)
        for name, value in variables.items():
            os.putenv(name, value)
        try:
            return original(command, *arguments)
        finally:
            for name in variables:
                os.unsetenv(name)

    module.fork_exec = fork_exec
