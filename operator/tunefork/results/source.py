"""What a local study and a cluster study both answer, so that whatever reads one is written once."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tunefork.engine.state import StudyState
from tunefork.engine.trial import Run


@dataclass(frozen=True)
class Overview:
    name: str
    # A Study's phase, or Stopped for an unfinished local study that no `tunefork run` is running.
    phase: str
    message: str = ""
    progress: str = ""
    # On the first objective.
    best_value: float | None = None

    @property
    def is_over(self) -> bool:
        """Nothing more will happen by itself."""
        return self.phase in ("Succeeded", "Failed", "Stopped")


class Source(Protocol):
    """One thread at a time may use it."""

    name: str

    def read(self) -> StudyState:
        """The state now. A later call fetches only what is new, and folds it into the same object."""

    def identity(self) -> str:
        """It changes when the study is deleted or set aside, and another begins under its name."""

    def overview(self) -> Overview:
        """On a cluster it comes from the Study's status, so it needs neither the log nor the operator."""

    def entries(self, start: int = 0) -> Iterator[bytes]:
        """The log as stored, from a position on."""

    def locate(self, checkpoint: str) -> str: ...

    def output(self, run: Run) -> Iterator[bytes]: ...

    def tail(self, run: Run) -> str:
        """The end of `output`, as a terminal would show it."""

    def download(self, checkpoint: str, destination: Path) -> None: ...
