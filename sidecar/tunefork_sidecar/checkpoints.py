"""The name of a checkpoint's folder: the run that saved it, and which of that run's saves it was."""

import re

# awk reads this pattern too.
NAME_PATTERN = "run-([0-9]+)[.]([0-9]+)"


def checkpoint_name(run: int, save: int) -> str:
    return f"run-{run}.{save}"


def parse_checkpoint_name(name: str) -> tuple[int, int] | None:
    """Returns the run and the save, or None if this is not a checkpoint's name."""
    found = re.fullmatch(NAME_PATTERN, name)
    return found and (int(found[1]), int(found[2]))
