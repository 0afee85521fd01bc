"""Lists of studies, and what has changed in them since a browser last asked."""

import secrets
import time
from collections.abc import Iterable, Sequence
from hashlib import sha256
from threading import Lock
from typing import Any

from msgspec import Struct

# A removal is remembered for this long. A browser with an older cursor gets the whole list again.
CURSOR_NANOSECONDS = 600 * 10**9


class Row(Struct, frozen=True, rename="camel"):
    """One study in the list. `id` is NAMESPACE/NAME, and `uid` tells it from another study of that name."""

    id: str
    namespace: str
    name: str
    uid: str
    phase: str
    message: str = ""
    progress: str = ""
    best_value: float | None = None
    metric: str = ""
    direction: str = ""
    gpu_hours: float = 0.0
    trials: int = 0
    created: float = 0.0
    labels: dict[str, str] = {}


class Listing:
    """The rows of one folder, namespace or cluster, each with the time of its last change. Threads can share it."""

    def __init__(self) -> None:
        self.identity = secrets.token_hex(8)
        self._lock = Lock()
        self._rows: dict[str, tuple[int, Row]] = {}
        # In the order of removal.
        self._removed: dict[str, int] = {}

    def put(self, row: Row) -> None:
        with self._lock:
            if row.id not in self._rows or self._rows[row.id][1] != row:
                self._rows[row.id] = time.monotonic_ns(), row
                self._removed.pop(row.id, None)

    def remove(self, id: str) -> None:
        with self._lock:
            if self._rows.pop(id, None):
                self._removed[id] = now = time.monotonic_ns()
                while self._removed[oldest := next(iter(self._removed))] < now - CURSOR_NANOSECONDS:
                    del self._removed[oldest]

    def replace(self, rows: Iterable[Row]) -> None:
        by_id = {row.id: row for row in rows}
        for row in by_id.values():
            self.put(row)
        with self._lock:
            gone = self._rows.keys() - by_id.keys()
        for id in gone:
            self.remove(id)

    def since(self, moment: int) -> tuple[list[Row], list[str]]:
        """The rows that changed, and the IDs of those that were removed."""
        with self._lock:
            changed = [row for at, row in self._rows.values() if at >= moment]
            return changed, [id for id, at in self._removed.items() if at >= moment]


def changes(listings: Sequence[Listing], cursor: str) -> dict[str, Any]:
    """The cursor names the listings too. So if a user has gained or lost one, all rows are sent again."""
    now, which = time.monotonic_ns(), sha256("".join(each.identity for each in listings).encode()).hexdigest()[:16]
    given, _, moment = cursor.partition(".")
    is_valid = given == which and moment.isdecimal() and len(moment) < 20 and now - int(moment) < CURSOR_NANOSECONDS
    found = [each.since(int(moment) if is_valid else 0) for each in listings]
    return {
        "cursor": f"{which}.{now}",
        "reset": not is_valid,
        "studies": [row for rows, _ in found for row in rows],
        "removed": [id for _, removed in found for id in removed if is_valid],
    }
