"""Finding a study, so that each reading command is written once for local and cluster studies."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from tunefork.cli.options import DEFAULT_DIR
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Run
from tunefork.errors import TuneforkError
from tunefork.local.folder import StudyFolder


class Source(Protocol):
    def read(self) -> StudyState: ...

    def locate(self, checkpoint: str) -> str: ...

    def output(self, run: Run) -> Iterator[bytes]: ...

    def download(self, checkpoint: str, destination: Path) -> None: ...


def find(name: str, dir: Path | None, namespace: str | None) -> Source:
    """With neither option, a local study of that name comes before one in the current kube context."""
    if dir and namespace:
        raise TuneforkError("give --dir for a local study or -n for a cluster study, not both")
    for given in filter(None, [name, namespace]):
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", given) or given.endswith((".yaml", ".yml")):
            raise TuneforkError(f"{given!r} is not a name; give the study's metadata.name, like digits")
    folder = StudyFolder(dir or DEFAULT_DIR, name)
    if dir or (namespace is None and folder.log_path.exists()):
        return folder
    from tunefork.cluster.remote import RemoteStudy

    try:
        return RemoteStudy(name, namespace)
    except TuneforkError as error:
        raise TuneforkError(str(error) if namespace else f"no study {name!r} in {folder.root}, and {error}") from None
