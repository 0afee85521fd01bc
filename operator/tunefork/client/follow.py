"""Follows a study that another process runs, until it is over."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from tunefork.engine.state import StudyState
from tunefork.errors import TuneforkError, Unavailable
from tunefork.results.source import Overview, Source

POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Update:
    """A study at one moment."""

    overview: Overview
    # None while the log cannot be read.
    state: StudyState | None
    # One line: the phase and its message, or why the log cannot be read.
    status: str

    @property
    def is_over(self) -> bool:
        return self.overview.is_over


def follow(source: Source) -> Iterator[Update]:
    """It keeps going while the API server or the operator is down. The last update is the one that is over."""
    while True:
        yield (update := _look(source))
        if update.is_over:
            return
        time.sleep(POLL_SECONDS)


def _look(source: Source) -> Update:
    overview = Overview(source.name, "Unknown")
    try:
        overview = source.overview()
        return Update(overview, source.read(), ": ".join(filter(None, [overview.phase, overview.message])))
    except TuneforkError as error:
        # The Study's status says how it ended even when its log cannot be read.
        if overview.is_over:
            return Update(overview, None, str(error))
        if not isinstance(error, Unavailable):
            raise
        return Update(overview, None, f"Waiting: {error}")
