"""The export file: a zip, whose checksums show any damage.

study.json          the format's version, the Study as its author wrote it, and any checkpoints that were missing
log.jsonl           the log, one entry a line
checkpoints/NAME/   each other checkpoint that the log holds
output/             the trials' output, as a local study's folder has it
code/               each version of the code that was sent to a cluster, as the archive has it
"""

import io
import json
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any, cast
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from tunefork.errors import TuneforkError
from tunefork.spec.kubectl_yaml import check_size
from tunefork.storage import MAX_LOG_MEGABYTES

VERSION = 1
MEGABYTE = 10**6
MAX_STUDY_BYTES = 4 * 1024**2
# One entry may take this fraction of the log's limit, because it is decoded whole.
LOG_TO_ENTRY_RATIO = 8
_ENCRYPTED = 0x1
_RAISE_THE_LIMIT = "raise --max-log-megabytes if you trust the file, and have about 8 times that much memory"


class ExportWriter:
    """Writes an export file. Checkpoints are staged beside it, where the disk has room for them."""

    def __init__(self, zip_file: ZipFile, scratch: Path) -> None:
        self._zip = zip_file
        self._scratch = scratch

    def stage(self, name: str) -> AbstractContextManager[Path]:
        return self.stage_folder(f"checkpoints/{name}")

    @contextmanager
    def stage_folder(self, path: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._scratch) as parent:
            yield (folder := Path(parent, PurePosixPath(path).name))
            self.add_folder(path, folder)

    def add_study(self, study: dict[str, Any], entries: Sequence[bytes], missing_checkpoints: list[str]) -> None:
        about = {"version": VERSION, "study": study, "missingCheckpoints": missing_checkpoints}
        self._zip.writestr("study.json", json.dumps(about, indent=2))
        self._zip.writestr("log.jsonl", b"\n".join(entries) + b"\n", ZIP_DEFLATED, compresslevel=1)

    def add_folder(self, name: str, folder: Path) -> None:
        for path in [folder, *sorted(filter(Path.exists, folder.rglob("*")))]:
            self._zip.write(path, f"{name}/{path.relative_to(folder)}")


@contextmanager
def writing(path: Path) -> Iterator[ExportWriter]:
    """The file appears at `path` only once it is complete."""
    with tempfile.TemporaryDirectory(dir=path.absolute().parent, prefix=".tunefork-") as scratch:
        with ZipFile(Path(scratch, "draft"), "x", strict_timestamps=False) as zip_file:
            yield ExportWriter(zip_file, Path(scratch))
        Path(scratch, "draft").rename(path)


class ExportReader:
    """Reads an export's log and checkpoints, in pieces, and never past the sizes that the zip declares."""

    def __init__(self, path: Path, zip_file: ZipFile, max_log_megabytes: int) -> None:
        self._path = path
        self._zip = zip_file
        self._folders: dict[str, list[ZipInfo]] = {}
        for member in zip_file.infolist():
            self._check_member(member)
            parts = PurePosixPath(member.filename).parts
            self._folders.setdefault("/".join(parts[: 2 if parts[0] == "checkpoints" else 1]), []).append(member)
        about = self._read_about()
        self.study: dict[str, Any] = about["study"]
        # The checkpoints that were already missing when the study was exported.
        self.missing_checkpoints: list[str] = about.get("missingCheckpoints", [])

        log_bytes = self._size_of("log.jsonl")
        self._max_entry_bytes = max_log_megabytes * MEGABYTE // LOG_TO_ENTRY_RATIO
        if log_bytes > max_log_megabytes * MEGABYTE:
            raise TuneforkError(
                f"{path}: its log is {log_bytes / MEGABYTE:.0f} MB, and the limit is {max_log_megabytes} MB; "
                + _RAISE_THE_LIMIT
            )

    def _check_member(self, member: ZipInfo) -> None:
        name, parts = member.filename, PurePosixPath(member.filename).parts
        if name.startswith("/") or ".." in parts or not parts:
            raise TuneforkError(f"{self._path} holds a path outside the study: {name!r:.200}")
        # zipfile does not bound what a piece of bzip2 or LZMA inflates to.
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) or member.flag_bits & _ENCRYPTED:
            raise TuneforkError(
                f"{self._path}: {name!r:.200} is encrypted, or compressed with something other than deflate; "
                "restore the file as `tunefork export` wrote it"
            )

    def _read_about(self) -> dict[str, Any]:
        if self._size_of("study.json") > MAX_STUDY_BYTES:
            raise TuneforkError(f"{self._path}: study.json is over the limit of {MAX_STUDY_BYTES // 1024**2} MiB")
        try:
            about = json.loads(self._read("study.json"))
        except (ValueError, RecursionError) as error:
            raise BadZipFile(f"study.json: {error}") from None
        check_size([about.get("study") if isinstance(about, dict) else None], f"{self._path}: study.json")
        match about:
            case {"version": version, "study": dict()} if version == VERSION:
                missing = about.get("missingCheckpoints", [])
                if isinstance(missing, list) and all(isinstance(each, str) for each in missing):
                    return dict(about)
        raise TuneforkError(f"{self._path} is not an export that this Tunefork reads; a newer one may have written it")

    def _size_of(self, name: str) -> int:
        try:
            return self._zip.getinfo(name).file_size
        except KeyError:
            raise TuneforkError(f"{self._path} has no {name}, so `tunefork export` did not write it") from None

    def _read(self, name: str) -> bytes:
        with self._zip.open(name) as content:
            return content.read(self._size_of(name) + 1)

    def read_log(self) -> bytes:
        return self._read("log.jsonl")

    def read_snapshot(self) -> tuple[None, int]:
        return None, 0

    def entries(self, start: int = 0) -> Iterator[bytes]:
        return islice(self._log_lines(), start, None)

    def _log_lines(self) -> Iterator[bytes]:
        with io.BufferedReader(cast(io.RawIOBase, self._zip.open("log.jsonl"))) as log:
            while line := log.readline(self._max_entry_bytes + 1):
                if len(line) > self._max_entry_bytes:
                    limit = f"{self._max_entry_bytes / MEGABYTE:g} MB"
                    raise TuneforkError(f"{self._path}: a line of its log is over {limit}; {_RAISE_THE_LIMIT}")
                yield line.rstrip(b"\r\n")

    def names(self) -> set[str]:
        return {each.removeprefix("checkpoints/") for each in self._folders if each.startswith("checkpoints/")}

    def has_folder(self, folder: str) -> bool:
        return folder in self._folders

    def fetch(self, name: str, destination: Path) -> None:
        self.extract(f"checkpoints/{name}", destination)

    def extract(self, folder: str, destination: Path) -> None:
        destination.mkdir(parents=True, exist_ok=True)
        members = self._folders.get(folder, [])
        size, free = sum(each.file_size for each in members), shutil.disk_usage(destination).free
        if size > free:
            raise TuneforkError(
                f"{self._path}: {folder} needs {size / MEGABYTE:.0f} MB, and the disk of {destination.parent} has "
                f"{free / MEGABYTE:.0f} MB free; make room, and restore again"
            )
        for member in members:
            path = destination / PurePosixPath(member.filename).relative_to(folder)
            (path if member.is_dir() else path.parent).mkdir(parents=True, exist_ok=True)
            if not member.is_dir():
                with self._zip.open(member) as content, path.open("wb") as file:
                    shutil.copyfileobj(content, file)


@contextmanager
def reading(path: Path, max_log_megabytes: int = MAX_LOG_MEGABYTES) -> Iterator[ExportReader]:
    try:
        with ZipFile(path) as zip_file:
            yield ExportReader(path, zip_file, max_log_megabytes)
    except (BadZipFile, zlib.error, EOFError, UnicodeDecodeError, NotImplementedError) as error:
        raise TuneforkError(f"{path} is damaged, incomplete, or not an export ({error})") from None
