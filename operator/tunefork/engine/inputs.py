"""What a driver tells the engine, besides the sidecars' messages."""

from dataclasses import dataclass

from tunefork.engine.events import PriorsLoaded, Retried, Warned
from tunefork.spec.study import StudySpec
from tunefork_sidecar.wire import AnyMessage


@dataclass(frozen=True)
class Edit:
    """The Study now says this. The driver has checked that no fixed field changed."""

    spec: StudySpec


@dataclass(frozen=True)
class Lost:
    """A run is gone through no fault of its own."""

    run: int
    message: str


@dataclass(frozen=True)
class Killed:
    """A run died of its own doing, such as using too much memory, and could not say so."""

    run: int
    message: str
    # The kill looked like an eviction to the run, which may have been logged as interrupted.
    overrides_interruption: bool = False


@dataclass(frozen=True)
class Evicted:
    """A run was evicted for using more than it had requested. Its next node may have room, so it is tried again."""

    run: int
    message: str


@dataclass(frozen=True)
class Suspend:
    """Act as if suspended, or stop doing so. This is Ctrl-C in a local run."""

    suspended: bool = True


@dataclass(frozen=True)
class LimitTrials:
    """The namespace's maxTrialsPerStudy, which ends a study that has no budget.trials. It is not logged."""

    most: int


@dataclass(frozen=True)
class Ask:
    """Launch one run of a scripted study."""


RunGone = Lost | Killed | Evicted
Input = AnyMessage | Edit | RunGone | Suspend | LimitTrials | Ask | Retried | PriorsLoaded | Warned
