"""The interface of a folder or a cluster, as one user sees it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from tunefork.engine.trial import Run
from tunefork.results.source import Source
from tunefork.web.server.listing import Listing, Row

if TYPE_CHECKING:
    from tunefork.client.user_api import UserApi

Json = dict[str, Any]
# Stands for the namespace of a study in a folder.
FOLDER = "-"


@dataclass(frozen=True)
class Viewer:
    """Who made a request. The user of `tunefork ui` has no name."""

    name: str | None = None
    groups: tuple[str, ...] = ()
    # Sends requests to the cluster as this user.
    api: UserApi | None = field(default=None, compare=False, repr=False)


class OpenStudy(Protocol):
    """A study as one request found it. Every method may block."""

    row: Row
    # What a user who may not read the log is shown.
    summary: Json
    # None if only the log has it.
    budget: Json | None

    def check_reader(self) -> None:
        """Raises unless the user may read the study's log now."""

    def reader(self, last: Source | None = None) -> Source:
        """Reads as the user. It may be `last`, which served this study before, if that holds no user's rights."""

    def output_size(self, run: Run, rank: int) -> int:
        """Where the stored part of a run's output ends."""

    def why_not_act(self) -> str:
        """Empty if the user may change the study."""

    def target(self) -> Source:
        """The study for `client.actions`. Raises Replaced if another has taken its name."""


class Place(Protocol):
    """Where studies are. Every method may block."""

    description: str

    def holds(self, namespace: str) -> bool: ...

    def listings(self, viewer: Viewer) -> list[Listing]:
        """Those that the user may see now."""

    def deleted(self, viewer: Viewer) -> list[Json]: ...

    def open(self, viewer: Viewer, namespace: str, name: str) -> OpenStudy:
        """Raises unless the study exists and the user may see it now."""
