"""The export file: a zip, whose checksums show any damage.

study.json          the format's version, and the Study as its author wrote it
log.jsonl           the log, one entry a line
checkpoints/NAME/   each checkpoint that the log holds
output/             a local study's whole output, a file for each run
"""

import json
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from tunefork.errors import TuneforkError

VERSION = 1
MAX_STUDY_BYTES, MAX_LOG_BYTES = 4 * 1024**2, 4 * 1024**3


class ArchiveWriter:
    def __init__(self, zip_file: ZipFile) -> None:
        self._zip = zip_file

    def add_study(self, study: dict[str, Any], entries: Sequence[bytes]) -> None:
        self._zip.writestr("study.json", json.dumps({"version": VERSION, "study": study}, indent=2))
        self._zip.writestr("log.jsonl", b"\n".join(entries) + b"\n", ZIP_DEFLATED, compresslevel=1)

    def add_folder(self, name: str, folder: Path) -> None:
        for path in [folder, *sorted(folder.rglob("*"))]:
            self._zip.write(path, f"{name}/{path.relative_to(folder)}")


@contextmanager
def writing(path: Path) -> Iterator[ArchiveWriter]:
    with ZipFile(path, "x", strict_timestamps=False) as zip_file:
        yield ArchiveWriter(zip_file)


class Archive:
    def __init__(self, path: Path, zip_file: ZipFile) -> None:
        self._path = path
        self._zip = zip_file
        self._folders: dict[str, list[str]] = {}
        for name in zip_file.namelist():
            parts = PurePosixPath(name).parts
            if name.startswith("/") or ".." in parts or not parts:
                raise TuneforkError(f"{path} holds a path outside the study: {name!r:.200}")
            self._folders.setdefault("/".join(parts[: 2 if parts[0] == "checkpoints" else 1]), []).append(name)
        about = json.loads(self._read("study.json", MAX_STUDY_BYTES))
        if not isinstance(about, dict) or about.get("version") != VERSION or not isinstance(about.get("study"), dict):
            raise TuneforkError(f"{path} is not an export that this Tunefork reads; a newer one may have written it")
        self.study: dict[str, Any] = about["study"]
        self.log = self._read("log.jsonl", MAX_LOG_BYTES)

    def _read(self, name: str, limit: int) -> bytes:
        if name not in self._folders:
            raise TuneforkError(f"{self._path} has no {name}, so `tunefork export` did not write it")
        if self._zip.getinfo(name).file_size > limit:
            raise TuneforkError(f"{self._path}: {name} is over the limit of {limit // 1024**2} MiB")
        return self._zip.read(name)

    def has(self, folder: str) -> bool:
        return folder in self._folders

    def extract(self, folder: str, destination: Path) -> None:
        destination.mkdir(parents=True)
        for name in self._folders[folder]:
            path = destination / PurePosixPath(name).relative_to(folder)
            (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
            if not name.endswith("/"):
                with self._zip.open(name) as content, path.open("wb") as file:
                    shutil.copyfileobj(content, file)


@contextmanager
def reading(path: Path) -> Iterator[Archive]:
    try:
        with ZipFile(path) as zip_file:
            yield Archive(path, zip_file)
    except (BadZipFile, zlib.error, EOFError, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise TuneforkError(f"{path} is damaged, cut short, or no export ({error})") from None
