"""Finding a study, so that whatever reads one is written once for local and cluster studies."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from tunefork.errors import TuneforkError

if TYPE_CHECKING:
    from tunefork.engine.state import StudyState
    from tunefork.engine.trial import Run

DEFAULT_DIR = Path(".tunefork")


class Source(Protocol):
    """One thread at a time may use it."""

    name: str

    def read(self) -> "StudyState":
        """The state now. A later call fetches only what is new, and folds it into the same object."""

    def identity(self) -> str:
        """It changes when the study is deleted or set aside, and another begins under its name."""

    def entries(self, start: int = 0) -> Iterator[bytes]:
        """The log as stored, from a position on."""

    def locate(self, checkpoint: str) -> str: ...

    def output(self, run: "Run") -> Iterator[bytes]: ...

    def download(self, checkpoint: str, destination: Path) -> None: ...


def find(name: str, dir: Path | None, namespace: str | None) -> Source:
    """With neither option, a local study of that name comes before one in the current kube context."""
    from tunefork.local.folder import StudyFolder

    _check(dir, namespace)
    _check_name(name)
    folder = StudyFolder(dir or DEFAULT_DIR, name)
    if dir or (namespace is None and folder.log_path.exists()):
        return folder
    from tunefork.cluster.remote import RemoteStudy

    try:
        return RemoteStudy(name, namespace)
    except TuneforkError as error:
        raise TuneforkError(str(error) if namespace else f"no study {name!r} in {folder.root}, and {error}") from None


def names(dir: Path | None, namespace: str | None) -> list[str]:
    """The studies in a folder or a namespace. With neither, the local ones, or if there are none the cluster's."""
    from tunefork.local.folder import studies_in

    _check(dir, namespace)
    local = [] if namespace else studies_in(dir or DEFAULT_DIR)
    if dir or local:
        return local
    from tunefork.cluster import remote
    from tunefork.cluster.user_api import UserApi

    try:
        return remote.studies_in(UserApi(), namespace)
    except TuneforkError as error:
        raise TuneforkError(str(error) if namespace else f"no studies in {DEFAULT_DIR}, and {error}") from None


def _check(dir: Path | None, namespace: str | None) -> None:
    if dir and namespace:
        raise TuneforkError("give --dir for a local study or -n for a cluster study, not both")
    if namespace:
        _check_name(namespace)


def _check_name(given: str) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", given) or given.endswith((".yaml", ".yml")):
        raise TuneforkError(f"{given!r} is not a name; give the study's metadata.name, like digits")
