"""The interface of a study's log, and loading a study's state from it.

A log is a list of entries that only grows. It may have a snapshot of the state, which is only a cache. A writer knows
the log's `length`, and its `append` returns once the entry is on disk, or raises `Fenced` if the length has changed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, Self

from tunefork.engine import snapshot
from tunefork.engine.fold import replay
from tunefork.engine.state import StudyState
from tunefork.errors import TuneforkError


class Fenced(TuneforkError):
    """The log is not as this writer left it: another writer has appended to it, or entries have been lost."""


class LogReader(Protocol):
    """Reads a log, while another process may be appending to it."""

    def entries(self, start: int = 0) -> Iterator[bytes]:
        """The committed entries from a position on, as they are stored."""

    def read_snapshot(self) -> tuple[bytes | None, int]:
        """The snapshot, if there is one, and the log's length after the snapshot was read."""


@dataclass
class LoadedState:
    """The state after the first `length` entries of a log. It is None while there are no entries."""

    state: StudyState | None = None
    length: int = 0

    @classmethod
    def from_snapshot(cls, data: bytes | None, log_length: int) -> Self:
        return cls(*snapshot.restore(data, log_length))

    def advance(self, entries: Iterable[bytes]) -> None:
        for entry in entries:
            self.state = replay([entry], self.state)
            self.length += 1


def load_state(log: LogReader, earlier: LoadedState | None = None) -> LoadedState:
    """Replays the log from its snapshot on. Given an earlier result, it updates that with the new entries."""
    loaded = earlier or LoadedState.from_snapshot(*log.read_snapshot())
    loaded.advance(log.entries(loaded.length))
    return loaded


class Follower:
    """Loads a log again and again, and reads only the new entries each time."""

    def __init__(self) -> None:
        self._loaded: dict[str, LoadedState] = {}

    def load(self, log: LogReader, identity: str) -> LoadedState:
        """A new `identity` means that another study has taken the old one's name."""
        # It is removed first, so that an error leaves no half-updated state behind.
        self._loaded = {identity: load_state(log, self._loaded.pop(identity, None))}
        return self._loaded[identity]
