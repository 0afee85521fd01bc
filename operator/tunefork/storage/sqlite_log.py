"""A local study's log, in a SQLite database."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tunefork.engine import events, snapshot
from tunefork.engine.state import StudyState
from tunefork.errors import TuneforkError
from tunefork.storage.log import Fenced, LoadedState, load_state

_SMALLEST_PAGE = 512
# With exclusive locking, SQLite indexes the write-ahead log in memory. This file system layer takes no real lock.
_PRIVATE_INDEX = "mode=ro&vfs=unix-none"


def write_ahead_log(path: Path) -> Path:
    """The file that holds the latest entries while a study runs, and after `tunefork run` is killed."""
    return path.with_name(f"{path.name}-wal")


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _reading_options(path: Path) -> str:
    """SQLite normally makes two files beside a database that it reads, which a read-only folder does not allow."""
    is_writable = os.access(path.parent, os.W_OK) and os.access(path, os.W_OK)
    if not write_ahead_log(path).exists():
        # Only a connection that may write removes the two files again. `immutable` would ignore a write-ahead log.
        return "mode=rw" if is_writable else "immutable=1"
    return "mode=ro" if is_writable or path.with_name(f"{path.name}-shm").exists() else _PRIVATE_INDEX


class SqliteLog:
    """Reads and writes the log. A writer calls `load` first."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self._path = path
        self.length = 0
        # SQLite would take the database for a new one, and delete its write-ahead log.
        if _size(write_ahead_log(path)) and _size(path) < _SMALLEST_PAGE:
            raise TuneforkError(f"cannot use {path}: it is empty or missing, but its write-ahead log is not")
        options = _reading_options(path) if read_only else "mode=rwc"
        with self._errors_explained():
            uri = f"{path.absolute().as_uri()}?{options}"
            self._db = sqlite3.connect(uri, uri=True, timeout=60, isolation_level=None, check_same_thread=False)
            if options == _PRIVATE_INDEX:
                self._db.execute("PRAGMA locking_mode = EXCLUSIVE")

    def verify(self) -> None:
        """Checks the whole file for damage, including the entries that a snapshot would skip."""
        with self._errors_explained():
            (result,) = self._db.execute("PRAGMA quick_check(1)").fetchone()
            if result != "ok":
                raise sqlite3.DatabaseError(result.splitlines()[-1])
            has_gaps = "SELECT count(*) <= max(position) FROM log"
            if self._has_table("log") and self._db.execute(has_gaps).fetchone()[0]:
                raise sqlite3.DatabaseError("some of its entries are missing")

    def load(self, earlier: StudyState | None = None) -> StudyState | None:
        """The current state. `earlier` is the state after this object's last load or append, if the caller has it."""
        loaded = load_state(self, LoadedState(earlier, self.length) if earlier else None)
        self.length = loaded.length
        return loaded.state

    def read_snapshot(self) -> tuple[bytes | None, int]:
        with self._errors_explained():
            query = "SELECT data, (SELECT max(position) + 1 FROM log) FROM snapshot"
            return (self._has_table("snapshot") and self._db.execute(query).fetchone()) or (None, 0)

    def keep_snapshot(self, state: StudyState, *, at_rest: bool = False) -> None:
        if snapshot.is_due(state, at_rest=at_rest):
            with self._errors_explained():
                self._db.execute("CREATE TABLE IF NOT EXISTS snapshot (only INTEGER PRIMARY KEY, data BLOB NOT NULL)")
                self._db.execute("REPLACE INTO snapshot VALUES (0, ?)", (snapshot.take(state, self.length),))

    def _has_table(self, name: str) -> bool:
        return self._db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone() is not None

    def entries(self, start: int = 0) -> Iterator[bytes]:
        with self._errors_explained():
            if self._has_table("log"):
                for (entry,) in self._db.execute("SELECT entry FROM log WHERE position >= ?", (start,)):
                    yield entry

    def append(self, entry: events.Entry) -> None:
        self.extend([events.encode(entry)])

    def extend(self, entries: Sequence[bytes]) -> None:
        """Appends the entries in one transaction. The primary key fences a writer that has missed an entry."""
        with self._errors_explained():
            if self.length == 0:
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.execute("CREATE TABLE IF NOT EXISTS log (position INTEGER PRIMARY KEY, entry BLOB NOT NULL)")
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                self._db.executemany("INSERT INTO log VALUES (?, ?)", enumerate(entries, self.length))
        self.length += len(entries)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.IntegrityError:
            raise Fenced(f"another process has written to {self._path}; run the command again") from None
        except sqlite3.Error as error:
            raise TuneforkError(f"cannot use {self._path}: {error}") from None
