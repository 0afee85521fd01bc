"""The log's format. An entry is one atomic batch of events, as JSON.

Stored logs must open in every later release: add events and optional fields, and never rename one.
"""

import re
from contextlib import suppress
from enum import StrEnum
from typing import Annotated, Any, Literal, Union

import msgspec
from msgspec import Struct

from tunefork import __version__
from tunefork.errors import TuneforkError
from tunefork.plugins import AlgorithmState, TrialState
from tunefork_sidecar.wire import Distribution, Idle, Order, Value

VERSION = 1
# The version of the rules that turn reports into a result. Under 2, all of a result comes from one step.
RULES = 2


class Reason(StrEnum):
    """Why a trial changed state."""

    NONE = ""
    SCHEDULER = "Scheduler"
    REPLACED = "Replaced"
    STEP_BUDGET = "StepBudget"
    BARRIER = "WaitingForPopulation"
    SUSPENDED = "Suspended"
    STUDY_ENDED = "StudyEnded"
    INTERRUPTED = "Interrupted"
    DIVERGED = "Diverged"
    TIMED_OUT = "TimedOut"
    EXIT_CODE = "ExitCode"
    KILLED = "Killed"
    NO_METRIC = "MetricNotReported"
    BAD_REPORT = "BadReport"
    MISALIGNED = "MisalignedSeeds"
    STOPPED = "Stopped"
    RETRYING = "Retrying"
    OUT_OF_MEMORY = "OutOfMemory"
    NOT_PASSED = "ParameterNotPassed"
    EDITED = "StudyEdited"
    BAD_SUGGESTION = "BadSuggestion"
    # The program itself said that its trial is pruned or has failed, or that the study cannot go on.
    SELF_PRUNED = "PrunedByProgram"
    SELF_FAILED = "FailedByProgram"
    FATAL = "FatalError"


class Event(Struct, tag=True, frozen=True, omit_defaults=True):
    """Something that happened to a study. Each subclass is stored by its name, and `fold.apply` must handle it."""


class StudyOpened(Event, frozen=True):
    """The first event of every log. `scripted` says whether the study is driven by ask and tell."""

    name: str
    spec: dict[str, Any]
    scripted: bool = False


class SpecEdited(Event, frozen=True):
    """The Study was edited. This holds the whole new spec."""

    spec: dict[str, Any]
    # A request to suspend, resume or raise the budget made the edit, and not a local study's manifest.
    by_command: bool = False


class PointEnqueued(Event, frozen=True):
    """A user added a point to the queue. It is not in the spec, so no later edit removes it."""

    params: dict[str, Value]


class ActionAnswered(Event, frozen=True):
    """A user's request was done by the events before this one, or was refused."""

    id: str
    message: str
    # The trial that was stopped or created.
    trial: int | None = None
    refused: bool = False


class ProgramSeen(Event, frozen=True):
    """A local study's program now has these source files, each given with its digest."""

    files: dict[str, str]


class Prior(Struct, frozen=True):
    """A trial of the `warmStart` study."""

    params: dict[str, Value]
    state: TrialState
    values: dict[str, float]
    step: float
    seconds: float


class PriorsLoaded(Event, frozen=True):
    """The trials of the `warmStart` study were copied into this one."""

    priors: list[Prior]


class Retried(Event, frozen=True):
    """The user may have fixed the trainer, so the trials whose failures stopped the study are run again."""


class ClockSwitched(Event, frozen=True):
    """The clock of `budget.duration` started or stopped."""

    running: bool


class StudyEnded(Event, frozen=True):
    """The study succeeded or failed. An edit or a retry can continue it."""

    succeeded: bool
    reason: str
    message: str


class BoundGrown(Event, frozen=True):
    """A parameter with an open bound got this wider range."""

    parameter: str
    low: float
    high: float


class Discovered(Struct, frozen=True, omit_defaults=True):
    """A parameter that trials ask for in code. `among` has every value that any of them could have got."""

    among: Distribution
    # As in a Study, but inferred from which trials have asked for it.
    when: dict[str, list[Value]] = {}
    # It is a float whose bounds have differed between trials.
    varies: bool = False


class SpaceDiscovered(Event, frozen=True):
    """These parameters are new, or more is known about them."""

    parameters: dict[str, Discovered]


class SamplerStopped(Event, frozen=True):
    """The sampler has no more points, or it raised an error."""

    error: str | None = None


class StoreRefused(Event, frozen=True):
    """The store of checkpoints refused a sidecar. The study fails, until it is edited or run again."""

    message: str


class StateSaved(Event, frozen=True):
    """An algorithm's state changed. After a restart, the algorithm is restored from the latest."""

    role: Literal["sampler", "scheduler"]
    state: AlgorithmState


class Warned(Event, frozen=True):
    """Something went wrong that the user should know about, and that does not stop the study."""

    reason: str
    message: str
    count: int = 1
    # The run that was evicted for using more than it requested, if the warning is about that.
    evicted: int | None = None


class TrialCreated(Event, frozen=True):
    """A trial that is not a fork was created. It takes the next trial number."""

    params: dict[str, Value]
    seeds: list[int]
    # A `requested` trial comes from `tunefork retry`, and is outside the budget.
    origin: Literal["sampled", "enqueued", "confirmation", "requested"] = "sampled"
    step_budget: int | None = None
    confirms: int | None = None
    # The failed trial whose point this one tries again.
    retries: int | None = None
    # See `Sampler.draw_share`.
    draw_share: float = 1.0


class TrialForked(Event, frozen=True):
    """Creates the child and, with `replace`, prunes the reporter, as one event."""

    reporter: int
    checkpoint: str
    params: dict[str, Value]
    seed: int
    replace: bool
    why: str


class TrialMoved(Event, frozen=True):
    """A trial changed state. `lifecycle.py` lists the allowed changes."""

    trial: int
    state: TrialState
    reason: Reason = Reason.NONE
    message: str = ""
    # The run that failed the trial.
    run: int | None = None


class ParametersAsked(Event, frozen=True):
    """A trial's program got these values from `suggest_*`, and they are now among its parameters."""

    trial: int
    params: dict[str, Value]


class AttributesSet(Event, frozen=True):
    """A trial's program set these attributes. Its others stay."""

    trial: int
    attributes: dict[str, Any]


class RunLaunched(Event, frozen=True):
    """A run was created, and now waits for its worker."""

    trial: int
    replicate: int = 0
    # If this is unset, the run gets a new worker.
    worker: int | None = None
    rules: Annotated[int, msgspec.Meta(le=RULES)] = 1


class RunStarted(Event, frozen=True):
    """A run's trainer began."""

    run: int
    seq: int


class Reported(Event, frozen=True):
    """A report. One that has no metrics and repeats the last `seq` says that a pending step is now complete."""

    run: int
    seq: int
    elapsed: float
    step: float
    metrics: dict[str, float | None]
    saved: int | None = None
    # The scheduler's reason for letting the trial continue, if it gave one.
    why: str = ""
    # A later report may still change this step, so it is not judged yet.
    pending: bool = False
    last: bool = False
    # This is the run's first objective, on a line that named no step.
    may_be_baseline: bool = False
    # This is the second objective and names its step. So the first came before training, and is dropped.
    follows_baseline: bool = False
    # The checkpoint's size in bytes, or 0 if it is not known.
    size: int = 0
    # The trainer waits with this step's weights, and saves them if it is asked to.
    offers_save: bool = False
    # It has an intermediate value, which the program did not give as its result. See the module `intermediate`.
    intermediate: bool = False


class PruneAdvised(Event, frozen=True):
    """The scheduler would prune a trial at an intermediate value. Its program is told, and decides."""

    trial: int
    why: str


class SaveRequested(Event, frozen=True):
    """A run is asked for the save that its latest report offered. Its next report ends the request."""

    run: int
    # The scheduler's reason, if the trial is to be paused once the checkpoint is in the store.
    pause: str | None = None


class ReportIgnored(Event, frozen=True):
    """A report that came after the run was told to stop. Its work still counts toward the budget."""

    run: int
    seq: int
    elapsed: float
    step: float
    # It changed the value of the step that stopped the run, so that step was judged too soon.
    rewrites: bool = False


class RunIdled(Event, frozen=True):
    """A run's sidecar measured time in which the trainer did not train. It came before the run's next event."""

    run: int
    idle: Idle


class RunOrdered(Event, frozen=True):
    """A run was told to stop, or to save and halt."""

    run: int
    order: Order


class RunCrashed(Event, frozen=True):
    """A run crashed, and its trial will resume from its checkpoint. The run then ends as `interrupted`."""

    run: int
    # See `crashes.signature`.
    signature: str
    message: str


class RunHeld(Event, frozen=True):
    """A run keeps its worker while its trial is paused for its population. An order ends the hold."""

    run: int


class RunReleased(Event, frozen=True):
    """A held run continues, and its trial is Running again."""

    run: int


class RunEnded(Event, frozen=True):
    """`finished` completes the replicate, and `interrupted` rolls it back to its checkpoint."""

    run: int
    seconds: float
    how: Literal["finished", "interrupted", "stopped"]
    cause: Literal["unsaved end", "missing checkpoint", "crash"] | None = None


class OutputKept(Event, frozen=True):
    """The end of a run's output, for `tunefork logs`."""

    run: int
    tail: str
    # Which Pod of the trial printed it.
    rank: int = 0


class FolderKept(Event, frozen=True):
    """The `${trial.dir}` of this run's replicate is the stored folder with this run's name. It replaces any other."""

    run: int
    size: int = 0


class CheckpointsReleased(Event, frozen=True):
    """These checkpoints are no longer needed, and may be deleted."""

    names: list[str]


class Entry[E: Event = Event](Struct, frozen=True, omit_defaults=True):
    """One atomic batch of events. `version` is that of the format, and `written_by` is the release of Tunefork."""

    version: int
    at: float
    events: list[E]
    written_by: str = ""


class _Header(Struct):
    written_by: str = ""


_UNREADABLE = msgspec.DecodeError, UnicodeDecodeError, RecursionError

encode = msgspec.json.encode
_decode = msgspec.json.Decoder(Entry[Union[*Event.__subclasses__()]]).decode  # type: ignore[misc]


def decode(data: bytes) -> Entry:
    """Ignores the fields that this release does not know. Raises TuneforkError for any other difference."""
    try:
        entry: Entry = _decode(data)
        if entry.version == VERSION:
            return entry
        problem = f"format {entry.version}"
    except _UNREADABLE as error:
        problem = str(error)
    written_by = ""
    with suppress(*_UNREADABLE):
        written_by = msgspec.json.decode(data, type=_Header).written_by
    refuse_if_newer(written_by, problem)
    cause = "it is damaged" if written_by else "it is damaged, or a newer Tunefork wrote it"
    raise TuneforkError(f"cannot read the study's log ({problem}): {cause}")


def refuse_if_newer(written_by: str, problem: object) -> None:
    """Call this for an entry that makes no sense. If a newer release wrote it, the error names that release."""
    theirs, ours = ([int(part) for part in re.findall(r"[0-9]{1,9}", each)] for each in (written_by, __version__))
    if theirs[:3] > ours[:3]:
        raise TuneforkError(
            f"cannot read the study's log ({problem}): a newer release wrote it. "
            f"This is Tunefork {__version__}; install Tunefork {written_by:.40} or later"
        )
