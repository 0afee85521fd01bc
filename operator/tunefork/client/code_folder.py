"""Chooses the files of a folder that are sent to a cluster. It follows git's rules, and does not need git."""

import codecs
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from dulwich.ignore import IgnoreFilter, Pattern, read_ignore_patterns

from tunefork.errors import TuneforkError
from tunefork.local import DEFAULT_DIR

# No ignore file can bring these back.
NEVER_SENT = (".git", DEFAULT_DIR.name, ".env", ".env.*", ".envrc", "__pycache__", ".ipynb_checkpoints")
# A folder that holds one of these is a virtual environment, of venv, uv or conda.
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
# In each folder, the second has the last word.
IGNORE_FILES = (".gitignore", ".tuneforkignore")

# Each pattern, after the path of the folder that it is relative to. The last one that matches decides.
type _Rules = list[tuple[bytes, Pattern]]


@dataclass(frozen=True)
class Entry:
    """A file, a folder or a link, by its path in the code."""

    name: str
    # A file's content, or where to read it.
    source: bytes | Path | None = None
    size: int = 0
    is_executable: bool = False
    # What a link points to, relative to its own folder.
    target: str | None = None

    @property
    def is_folder(self) -> bool:
        return self.source is None and self.target is None


class FolderScan:
    """Yields entries as it finds them, so that a caller can stop at a limit. It never follows a link."""

    def __init__(self, folder: Path, without: Path | None = None) -> None:
        self._root = folder.resolve(strict=True)
        self._without = without and without.parent.resolve() / without.name
        # What a user might expect to be sent, and is not, each with the reason.
        self.left_out: list[str] = []

    def __iter__(self) -> Iterator[Entry]:
        if _is_environment(self._root):
            raise TuneforkError(f"{self._root} is itself a virtual environment; move the code to a folder of its own")
        waiting = [(self._root, _inherited_rules(self._root))]
        while waiting:
            folder, inherited = waiting.pop()
            rules = inherited + _read_rules(folder, *IGNORE_FILES)
            with os.scandir(folder) as listing:
                for found in listing:
                    if entry := self._entry(Path(found.path), found.is_dir(follow_symlinks=False), rules):
                        yield entry
                        if entry.is_folder:
                            waiting.append((Path(found.path), rules))

    def _entry(self, path: Path, is_folder: bool, rules: _Rules) -> Entry | None:
        is_never_sent = any(fnmatchcase(path.name, pattern) for pattern in NEVER_SENT)
        if is_never_sent or path == self._without or _is_ignored(path, is_folder, rules):
            return None
        name, details = path.relative_to(self._root).as_posix(), path.lstat()
        if stat.S_ISREG(details.st_mode):
            return Entry(name, path, details.st_size, bool(details.st_mode & stat.S_IXUSR))
        if is_folder and not _is_environment(path):
            return Entry(name)
        if not stat.S_ISLNK(details.st_mode):
            self.left_out.append(f"{name} ({'a virtual environment' if is_folder else 'not a regular file'})")
        elif not path.exists():
            self.left_out.append(f"{name} (a link that leads nowhere)")
        elif (target := path.resolve()).is_relative_to(self._root):
            return Entry(name, target=target.relative_to(path.parent, walk_up=True).as_posix())
        else:
            self.left_out.append(f"{name} (a link that leads out of the folder)")
        return None


def _is_environment(folder: Path) -> bool:
    return any((folder / mark).exists() for mark in ENVIRONMENT_MARKS)


def _inherited_rules(folder: Path) -> _Rules:
    """The rules of the repository that a folder is in, from its root down to the folder's parent."""
    root = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    if root is None:
        return []
    parents = [each for each in reversed(folder.parents) if each.is_relative_to(root)]
    inherited = [rule for each in parents for rule in _read_rules(each, *IGNORE_FILES)]
    return _read_rules(root, ".git/info/exclude") + inherited


def _read_rules(folder: Path, *names: str) -> _Rules:
    files = [(folder / name).read_bytes() for name in names if (folder / name).is_file()]
    lines = [line for data in files for line in data.removeprefix(codecs.BOM_UTF8).splitlines()]
    patterns = IgnoreFilter(read_ignore_patterns(lines), path=str(folder)).patterns  # type: ignore[arg-type]
    return [(_as_bytes(folder).rstrip(b"/") + b"/", pattern) for pattern in patterns]


def _is_ignored(path: Path, is_folder: bool, rules: _Rules) -> bool:
    name = _as_bytes(path)
    matches = (pattern for base, pattern in reversed(rules) if pattern.matches(name.removeprefix(base), is_folder))
    return next((pattern.is_exclude for pattern in matches), False)


def _as_bytes(path: Path) -> bytes:
    return os.fsencode(path.as_posix())
