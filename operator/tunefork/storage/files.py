"""The interface of a store for a study's files, with the stores that a user's machine reaches directly.

A store holds named folders, such as checkpoints. A folder does not change once it is committed.
"""

import asyncio
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tunefork_sidecar.stores.bucket import Bucket


class FileReader(Protocol):
    """Lists and fetches the folders in a store."""

    def names(self) -> set[str]: ...

    def fetch(self, name: str, destination: Path) -> None:
        """Copies the contents of a stored folder into `destination`, which is created if it does not exist."""


class FileWriter(Protocol):
    """Adds folders to a store."""

    def stage(self, name: str) -> AbstractContextManager[Path]:
        """Gives a local path for a new folder, which is committed when the block ends without an error."""


def copy_folders(names: Iterable[str], source: FileReader, target: FileWriter) -> None:
    for name in names:
        with target.stage(name) as folder:
            source.fetch(name, folder)


def _dangling_links(folder: str, names: list[str]) -> list[str]:
    """copytree's own option for these looks for a relative link's target in the working folder."""
    return [name for name in names if not Path(folder, name).exists()]


@dataclass(frozen=True)
class FolderStore:
    """A store in a local folder. Files are staged in place, so nothing is copied twice."""

    path: Path

    def names(self) -> set[str]:
        return {each.name for each in self.path.glob("*/")}

    def fetch(self, name: str, destination: Path) -> None:
        shutil.copytree(self.path / name, destination, ignore=_dangling_links, dirs_exist_ok=True)

    @contextmanager
    def stage(self, name: str) -> Iterator[Path]:
        yield self.path / name

    def delete(self, name: str) -> None:
        shutil.rmtree(self.path / name, ignore_errors=True)


class BucketStore:
    """A store under an `s3://` URI, with the credentials of this process's environment."""

    def __init__(self, uri: str) -> None:
        self._store = Bucket(uri)

    def names(self) -> set[str]:
        return asyncio.run(self._store.names())

    def fetch(self, name: str, destination: Path) -> None:
        asyncio.run(self._store.fetch(name, destination))

    @contextmanager
    def stage(self, name: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch, name)
            asyncio.run(self._store.put(name, Path(scratch, name)))

    def delete(self, name: str) -> None:
        asyncio.run(self._store.delete(name))
