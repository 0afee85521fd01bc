"""Finding a study, so that whatever reads one is written once for local and cluster studies."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from tunefork.errors import TuneforkError

if TYPE_CHECKING:
    from tunefork.engine.state import StudyState
    from tunefork.engine.trial import Run
    from tunefork.summary import Overview

DEFAULT_DIR = Path(".tunefork")


class Source(Protocol):
    """One thread at a time may use it."""

    name: str

    def read(self) -> "StudyState":
        """The state now. A later call fetches only what is new, and folds it into the same object."""

    def identity(self) -> str:
        """It changes when the study is deleted or set aside, and another begins under its name."""

    def overview(self) -> "Overview":
        """On a cluster it comes from the Study's status, so it needs neither the log nor the operator."""

    def entries(self, start: int = 0) -> Iterator[bytes]:
        """The log as stored, from a position on."""

    def locate(self, checkpoint: str) -> str: ...

    def output(self, run: "Run") -> Iterator[bytes]: ...

    def tail(self, run: "Run") -> str:
        """The end of `output`, as a terminal would show it."""

    def download(self, checkpoint: str, destination: Path) -> None: ...


def find(name: str, dir: Path | None, namespace: str | None) -> Source:
    """With neither option, a local study of that name comes before one in the current kube context."""
    from tunefork.local.reader import LocalStudy

    check_place(dir, namespace)
    _check_name(name)
    folder = LocalStudy(dir or DEFAULT_DIR, name)
    if dir or (namespace is None and folder.log_path.exists()):
        return folder
    from tunefork.cluster.remote import RemoteStudy

    try:
        return RemoteStudy(name, namespace)
    except TuneforkError as error:
        raise TuneforkError(str(error) if namespace else f"no study {name!r} in {folder.root}, and {error}") from None


def overviews(dir: Path | None, namespace: str | None) -> list["Overview"]:
    """The studies in a folder or a namespace. With neither, the local ones, or if there are none the cluster's."""
    from tunefork.local.folder import studies_in

    check_place(dir, namespace)
    root = dir or DEFAULT_DIR
    local = [] if namespace else studies_in(root)
    if dir or local:
        return [_local_overview(root, name) for name in local]
    from tunefork.cluster import remote
    from tunefork.cluster.user_api import UserApi

    try:
        return remote.overviews(UserApi(), namespace)
    except TuneforkError as error:
        raise TuneforkError(str(error) if namespace else f"no studies in {root}, and {error}") from None


@cache
def _followed(root: Path, name: str) -> Source:
    """Kept, so that listing again reads only what is new."""
    from tunefork.local.reader import LocalStudy

    return LocalStudy(root, name)


def _local_overview(root: Path, name: str) -> "Overview":
    from tunefork.summary import Overview

    try:
        return _followed(root.absolute(), name).overview()
    except TuneforkError as error:
        return Overview(name, "Unknown", str(error))


def check_place(dir: Path | None, namespace: str | None) -> None:
    if dir and namespace:
        raise TuneforkError("give --dir for a local study or -n for a cluster study, not both")
    if namespace:
        _check_name(namespace)


def _check_name(given: str) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", given) or given.endswith((".yaml", ".yml")):
        raise TuneforkError(f"{given!r} is not a name; give the study's metadata.name, like digits")
