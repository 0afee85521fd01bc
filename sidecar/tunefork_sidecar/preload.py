"""The host's side of warm starts. The rest is `tunefork_preload`, which runs in the trainer's own interpreter."""

from collections.abc import Callable
from pathlib import Path

from tunefork_preload import FOLDER_VARIABLE, MODULES_VARIABLE, NOTICE
from tunefork_sidecar.wire import Assignment

_NEVER_LOADED = (
    f"{NOTICE}this is a cold start, because the last trial ran no Python that read our PYTHONPATH. "
    "The command must not replace that variable, or give Python -E, -I or -S.\n"
)


class PreloadHook:
    """Has Python load `tunefork_preload`. `client` is the folder that `copy_client` filled.

    `folder` is the worker's own, and the trainer's user must be able to create it.
    """

    def __init__(self, client: Path, folder: Path) -> None:
        self._client = client
        self._folder = folder
        self._was_offered = False

    def python_path(self) -> str:
        """What goes at the front of the trainer's PYTHONPATH."""
        return f"{self._client}/tunefork_preload/startup:{self._client}"

    def offer(self, assignment: Assignment, write_error: Callable[[str], object]) -> dict[str, str]:
        """Call once for each start. Returns the variables to add."""
        if not assignment.preload:
            return {}
        if self._was_offered and not self._folder.exists():
            write_error(_NEVER_LOADED)
        self._was_offered = True
        return {MODULES_VARIABLE: ",".join(assignment.preload), FOLDER_VARIABLE: str(self._folder)}


def find_notice(output: bytes) -> str | None:
    """The first reason in this output why something was not preloaded."""
    _, found, rest = output.partition(NOTICE.encode())
    return rest[:1000].partition(b"\n")[0].decode(errors="replace") if found else None
