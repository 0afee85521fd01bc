"""What a driver tells the engine, besides the sidecars' messages."""

from typing import Any

from msgspec import Struct

from tunefork.engine.events import PriorsLoaded, ProgramSeen, Retried, Warned
from tunefork.spec.actions import Action
from tunefork.spec.study import StudySpec
from tunefork_sidecar.wire import AnyMessage


class Edit(Struct, frozen=True):
    """The Study was edited. The driver has checked that no fixed field changed."""

    spec: StudySpec


class Lost(Struct, frozen=True):
    """A run is gone, for example with its node. Its trial is not at fault."""

    run: int
    message: str


class Killed(Struct, frozen=True):
    """A run caused its own death, for example by using too much memory, and could not report it."""

    run: int
    message: str
    # The run took the kill for an eviction, so the log may already have it as interrupted.
    overrides_interruption: bool = False


class Evicted(Struct, frozen=True):
    """A run was evicted for using more than it had requested. Its next node may have room, so it is tried again."""

    run: int
    message: str


class Suspend(Struct, frozen=True):
    """Suspends or resumes the study without an edit of its spec, as Ctrl-C does in a local run."""

    suspended: bool = True


class SetSuspended(Struct, frozen=True):
    """`tunefork suspend` or `resume` for a local study. On a cluster, they edit the Study."""

    id: str
    suspended: bool


class RaiseBudget(Struct, frozen=True):
    """Raises limits of a local study's budget. On a cluster, that is an edit of the Study."""

    id: str
    limits: dict[str, Any]


class LimitTrials(Struct, frozen=True):
    """The namespace's maxTrialsPerStudy, which ends a study that has no budget.trials. It is not logged."""

    most: int


class Ask(Struct, frozen=True):
    """Launches one run of a study that is driven by ask and tell."""


RunGone = Lost | Killed | Evicted
Request = Action | SetSuspended | RaiseBudget
Input = (
    AnyMessage | Edit | Request | RunGone | Suspend | LimitTrials | Ask | Retried | PriorsLoaded | ProgramSeen | Warned
)
