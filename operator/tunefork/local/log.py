"""A study's log in SQLite."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tunefork.engine import events, snapshot
from tunefork.engine.fold import replay
from tunefork.engine.state import StudyState
from tunefork.errors import TuneforkError


class SqliteLog:
    def __init__(self, path: Path, position: int = 0) -> None:
        self._path = path
        self.length = position
        with self._explained():
            self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)

    def load(self) -> StudyState | None:
        """The state after the whole log, from its snapshot on if it has one."""
        state = None
        with self._explained():
            if self._has_table("snapshot"):
                query = "SELECT data, (SELECT max(position) + 1 FROM log) FROM snapshot"
                state, self.length = snapshot.restore(*self._db.execute(query).fetchone() or (None, 0))
        return replay(self.read(), state)

    def keep_snapshot(self, state: StudyState, *, at_rest: bool = False) -> None:
        if snapshot.is_due(state, at_rest=at_rest):
            with self._explained():
                self._db.execute("CREATE TABLE IF NOT EXISTS snapshot (only INTEGER PRIMARY KEY, data BLOB NOT NULL)")
                self._db.execute("REPLACE INTO snapshot VALUES (0, ?)", (snapshot.take(state, self.length),))

    def _has_table(self, name: str) -> bool:
        return self._db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone() is not None

    def read(self) -> Iterator[bytes]:
        """The entries that this object has neither read nor written yet."""
        with self._explained():
            if self._has_table("log"):
                for (entry,) in self._db.execute("SELECT entry FROM log WHERE position >= ?", (self.length,)):
                    self.length += 1
                    yield entry

    def append(self, entry: events.Entry) -> None:
        self.extend([events.encode(entry)])

    def extend(self, entries: Sequence[bytes]) -> None:
        """On disk when it returns. The primary key stops a writer that has not read the whole log."""
        with self._explained():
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
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise TuneforkError(f"cannot use {self._path}: {error}") from None
