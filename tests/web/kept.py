"""Simulated studies, kept in a folder as a local run keeps its own."""

from contextlib import closing

from tunefork.engine import events
from tunefork.storage.sqlite_log import SqliteLog


def keep(folder, name, entries):
    """Adds the entries to the study's log, in one transaction."""
    (folder / name).mkdir(parents=True, exist_ok=True)
    with closing(SqliteLog(folder / name / "log.sqlite")) as log:
        log.load()  # To find its end.
        log.extend([events.encode(entry) for entry in entries])
