"""Packs the files that a study's trials run on a cluster. The same files always give the same digest."""

import io
import tarfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Self

from tunefork.client.code_folder import Entry, FolderScan
from tunefork.errors import TuneforkError
from tunefork.results.formatting import format_size, pluralize
from tunefork.spec.study import short_digest
from tunefork_sidecar.pod.code import MAX_BYTES, digest_of

MAX_ENTRIES = 10_000
# How many lines `describe` gives to the files, and how many a refusal gives to the largest.
SHOWN, SHOWN_LARGEST = 20, 5
_ADVICE = "List what trials do not need in .gitignore or .tuneforkignore, and put large data on a volume"


@dataclass(frozen=True)
class Code:
    """One version of a study's code."""

    digest: str
    packed: bytes = field(repr=False)
    # Its files and links, in order.
    files: list[Entry] = field(repr=False)
    left_out: list[str] = field(repr=False)

    @classmethod
    def of_folder(cls, folder: Path, *, extra: Mapping[str, bytes] | None = None, without: Path | None = None) -> Self:
        """`extra` are more files, by their paths. `without` is a file to leave out, such as the Study's manifest."""
        try:
            scan = FolderScan(folder, without)
            return cls._of([*islice(scan, MAX_ENTRIES + 1), *_entries_of(extra or {})], scan.left_out, str(folder))
        except OSError as error:
            advice = "" if error.filename == str(folder) else "; make it readable, or list it in .tuneforkignore"
            raise TuneforkError(f"cannot read {error.filename or folder}: {error.strerror}{advice}") from None

    @classmethod
    def of_files(cls, files: Mapping[str, bytes]) -> Self:
        """`files` are contents, by relative paths such as `models/net.py`."""
        return cls._of(_entries_of(files), [], "the code")

    @classmethod
    def _of(cls, found: list[Entry], left_out: list[str], subject: str) -> Self:
        _check_limits(found, subject)
        entries = [entry for _, entry in sorted({entry.name: entry for entry in found}.items())]
        packed = _pack(entries)
        files = [entry for entry in entries if not entry.is_folder]
        return cls(digest_of(io.BytesIO(packed)), packed, files, sorted(left_out))

    def describe(self, *, in_full: bool = False) -> str:
        """A summary, and the files. If there are many, each folder at the top gets one line."""
        size = format_size(sum(each.size for each in self.files))
        is_listed = in_full or len(self.files) <= SHOWN
        lines = [_line(each.name, each.size) for each in self.files] if is_listed else _by_top_folder(self.files)
        notes = [f"  not sent: {each}" for each in self.left_out]
        if not in_full:
            lines, notes = _shortened(lines), _shortened(notes)
        head = f"Code {short_digest(self.digest)}: {pluralize(len(self.files), 'file')}, {size}"
        return "\n".join([head, *lines, *notes])


def _entries_of(files: Mapping[str, bytes]) -> list[Entry]:
    entries: dict[PurePosixPath, Entry] = {}
    for name, content in files.items():
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in name:
            raise TuneforkError(f"{name!r} is not a path inside the code; give a relative one, such as models/net.py")
        if not isinstance(content, bytes):
            raise TuneforkError(f"the content of {name} should be bytes, but is {type(content).__name__}")
        if clash := [str(parent) for parent in path.parents if str(parent) in files]:
            raise TuneforkError(f"{clash[0]} cannot be both a file and the folder of {name}")
        entries |= {parent: Entry(str(parent)) for parent in path.parents[:-1]}
        entries[path] = Entry(str(path), content, len(content))
    return list(entries.values())


def _check_limits(entries: Sequence[Entry], subject: str) -> None:
    """It goes by the sizes alone, so no file is read before a refusal."""
    if len(entries) > MAX_ENTRIES:
        counts = Counter(_top(each.name + "/" * each.is_folder) for each in entries).most_common(SHOWN_LARGEST)
        problem = f"{subject} has over {MAX_ENTRIES:,} files and folders, which is the limit. So far, the most are in:"
        lines = [f"  {count:>9,}  {name}" for name, count in counts]
    elif (size := sum(each.size for each in entries)) > MAX_BYTES:
        problem = f"{subject} has {size / 10**6:,.1f} MB to send, and the limit is {MAX_BYTES // 10**6} MB. Largest:"
        largest = sorted(entries, key=lambda each: -each.size)[:SHOWN_LARGEST]
        folders = [line for line in _by_top_folder(entries) if line.endswith(("file)", "files)"))]
        lines = [*(_line(each.name, each.size) for each in largest if each.size), *folders[:SHOWN_LARGEST]]
    else:
        return
    raise TuneforkError("\n".join([problem, *lines, _ADVICE]))


def _top(name: str) -> str:
    return "".join(name.partition("/")[:2])


def _by_top_folder(entries: Iterable[Entry]) -> list[str]:
    """A line for each file and folder at the top, from the largest down."""
    sizes, counts = Counter[str](), Counter[str]()
    for entry in (each for each in entries if not each.is_folder):
        sizes[_top(entry.name)] += entry.size
        counts[_top(entry.name)] += 1
    notes = {name: f" ({pluralize(count, 'file')})" for name, count in counts.items() if name.endswith("/")}
    return [_line(name, size) + notes.get(name, "") for name, size in sizes.most_common()]


def _line(name: str, size: int) -> str:
    return f"  {format_size(size):>9}  {name}"


def _shortened(lines: list[str]) -> list[str]:
    return lines if len(lines) <= SHOWN else [*lines[:SHOWN], f"  and {len(lines) - SHOWN} more"]


def _pack(entries: Iterable[Entry]) -> bytes:
    """Times and owners are left out, so only names, contents and executable bits change the digest."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w|zst", encoding="utf-8") as tar:
        for entry in entries:
            member, content = tarfile.TarInfo(entry.name), _read(entry)
            member.size, member.mode = len(content), 0o755 if entry.is_executable or entry.is_folder else 0o644
            if entry.source is None:
                member.type, member.linkname = tarfile.SYMTYPE if entry.target else tarfile.DIRTYPE, entry.target or ""
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def _read(entry: Entry) -> bytes:
    """A file that has grown since it was measured, such as a log, is cut at that size."""
    if not isinstance(entry.source, Path):
        return entry.source or b""
    with entry.source.open("rb") as file:
        return file.read(entry.size)
