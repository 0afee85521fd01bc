"""Simulated studies, kept in a folder as a local run keeps its own."""

import sqlite3
from contextlib import closing

from tunefork.engine import events
from tunefork.local.log import SqliteLog


def keep(folder, name, entries):
    """Adds the entries to the study's log, in one transaction."""
    path = folder / name / "log.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        with closing(SqliteLog(path)) as log:
            log.append(entries[0])
        entries = entries[1:]
    with closing(sqlite3.connect(path)) as db, db:
        db.executemany("INSERT INTO log (entry) VALUES (?)", [(events.encode(entry),) for entry in entries])
