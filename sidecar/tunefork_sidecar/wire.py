"""The wire protocol: the JSON messages between a sidecar and the engine. Field names and tags are part of the format.

A run is one execution of the trainer. Its number is never reused, so it also identifies the trial and the replicate.
A worker is a Pod or a local process, and has the number of its first run.
The sidecar numbers each run's messages from 1 and repeats them until a reply acknowledges them.
A reply states the whole desired state of a worker, so only the newest reply matters.
"""

import math
import re
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Annotated, Any, Literal, Self, SupportsFloat

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from tunefork_sidecar.steps import MAX_STEP as MAX_STEP
from tunefork_sidecar.steps import Pace
from tunefork_sidecar.steps import Steps as Steps

VERSION = 1
MAX_BATCH = 500
MAX_METRICS = 128
MAX_PARAMETERS = 128
MAX_TEXT = 32 * 1024
# A trial's attributes: how many it may have, their size together as JSON, and how deeply a value may nest.
MAX_ATTRIBUTES, MAX_ATTRIBUTE_BYTES, MAX_ATTRIBUTE_DEPTH = 128, 64 * 1024, 32
# The longest hold. It is half of the time after which NCCL gives up on a rank.
MAX_HOLD_SECONDS = 300
# The engine leaves these placeholders in an assignment, because only the worker knows the paths.
TRIAL_DIR = "${trial.dir}"
PARAMS_FILE = "${trial.paramsFile}"

# A parameter's value. None is the choice null: a point has no entry for an inactive parameter.
Value = bool | int | float | str | list[Any] | dict[str, Any] | None
Step = Annotated[float, Meta(ge=0, le=MAX_STEP)]
Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Text = Annotated[str, Meta(max_length=MAX_TEXT)]
Rank = Annotated[int, Meta(ge=0)]
MetricName = Annotated[str, Meta(max_length=128)]
Name = Annotated[str, Meta(min_length=1, max_length=128)]
# None stands for NaN and the infinities, which JSON cannot carry.
Metrics = Annotated[dict[MetricName, float | None], Meta(max_length=MAX_METRICS)]
# "stop" ends a run now. "halt" lets it save first, since its trial may be resumed later.
Order = Literal["stop", "halt"]
# How a program says that its trial ends. "failed" blames the parameters, and "fatal" fails the whole study.
Outcome = Literal["pruned", "failed", "fatal"]


class Bound(Struct, frozen=True, omit_defaults=True):
    """A constraint on one metric."""

    metric: str
    min: float | None = None
    max: float | None = None


def violation(bounds: Iterable[Bound], metrics: Mapping[str, float | None]) -> float:
    """How far the metrics are outside their bounds. A missing metric counts as 0, and NaN as infinity."""
    total = 0.0
    for bound in bounds:
        if bound.metric not in metrics:
            continue
        value = metrics[bound.metric]
        if value is None or math.isnan(value):
            return math.inf
        if bound.min is not None:
            total += max(bound.min - value, 0)
        if bound.max is not None:
            total += max(value - bound.max, 0)
    return total


def finite(metrics: Mapping[str, SupportsFloat]) -> Metrics:
    """The metrics, with None in place of NaN and the infinities."""
    return {name: float(value) if math.isfinite(value) else None for name, value in metrics.items()}


def attributes_fit(attributes: dict[str, Any]) -> bool:
    """Whether one trial may have all these attributes."""
    level = list(attributes.values())
    for _ in range(MAX_ATTRIBUTE_DEPTH + 1):
        nested = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [item for items in nested for item in items]
    return not level and len(attributes) <= MAX_ATTRIBUTES and len(encode(attributes)) <= MAX_ATTRIBUTE_BYTES


def expand_variables(text: str, value_of: Callable[[str], str | None], quote: Callable[[str], str] = str) -> str:
    """Expands `text` as the kubelet does: `$$` is a dollar sign, and a `$(NAME)` that has no value stays as it is."""

    def expand(piece: re.Match[str]) -> str:
        value = None if piece[1] is None else value_of(piece[1])
        return quote("$" if piece[0] == "$$" else piece[0]) if value is None else value

    return re.sub(r"(?s)\$\$|\$\(([^)]*)\)|.[^$]*", expand, text)


class Saving(Struct, omit_defaults=True):
    """When the trainer is asked for a checkpoint."""

    steps: Steps
    interval: float
    # The objective that chooses the step under `score: best`: its sign (1 to minimise), and its lowest signed value
    # at a step that is within the bounds.
    signs: dict[str, int]
    records: dict[str, float]
    bounds: list[Bound] = []
    # The step at which the study's trials have ended so far, if that is before `last_step`.
    end: float | None = None
    every_step: bool = False
    # At `steps`, a trainer that can wait for the decision offers its save, and makes it only if the engine asks.
    on_request: bool = False


class Place(Struct, frozen=True, rename="camel"):
    """A trial's place in its study, by which trackers name its run."""

    study: str = ""
    # It differs between studies of one name.
    study_id: str = ""
    # How many seeds each trial has.
    seeds: int = 1
    # The number of the trial that it was forked from.
    parent: int | None = None


class Offers(Struct, frozen=True):
    """Where `suggest_*` gets the value of a parameter that is not yet among the trial's own."""

    # A parameter that has no value here is drawn, as the point with this index of a sequence with this seed.
    seed: int = 0
    index: int = 0
    values: dict[str, Value] = {}
    # A user gave the values, so they are not fitted to the bounds of the call.
    enqueued: bool = False
    # A number is drawn from this share of its range, in the middle.
    share: float = 1.0


class Assignment(Struct, frozen=True):
    """Everything that one run needs to know."""

    version: int
    run: int
    number: int
    seed: int
    params: dict[str, Value]
    step: float
    checkpoint: str | None
    objectives: list[str]
    constrained: list[str]
    unit: str | None
    last_step: int | None
    decision_steps: Steps
    saving: Saving | None
    reuse: bool
    # In Kubernetes' syntax. `env` has only the variables whose values hold a dollar sign.
    argv: list[str] = []
    env: dict[str, str] = {}
    # What the checkpoint was trained with, where a fork has changed that.
    forked_from: dict[str, Value] = {}
    # Where metrics are read, if not in the output, and the user's own patterns. Unset fields are not sent.
    metrics_file: str | UnsetType = UNSET
    patterns: list[str] | UnsetType = UNSET
    # `metrics_file` is then a folder of TensorBoard's event files. This says where parallel trials share it.
    tensorboard: Literal["nowhere", "locally", "everywhere"] | UnsetType = UNSET
    pace: Pace | UnsetType = UNSET
    # A step may have several reports, so its decision comes with the first report of the next.
    decides_late: bool | UnsetType = UNSET
    # The Pod's terminationGracePeriodSeconds, if the template sets it.
    grace_seconds: int | UnsetType = UNSET
    # With ${trial.dir}: the run whose name the folder has in the store, and the path, which the worker sets.
    folder_of: int | UnsetType = UNSET
    folder_path: str | UnsetType = UNSET
    # The modules that `tunefork_preload` imports ahead of time.
    preload: list[str] | UnsetType = UNSET
    # The digest of the code that the worker's Pods fetch. It is the same for all of a worker's runs.
    code: str | UnsetType = UNSET
    place: Place = Place()
    # What the trial's earlier runs have set.
    attributes: dict[str, Any] | UnsetType = UNSET
    offers: Offers | UnsetType = UNSET

    @property
    def reuses_worker(self) -> bool:
        """Whether another run may follow on this worker. Only with `reuse` may it have the same process too."""
        return self.reuse or bool(self.preload)

    @property
    def events_mark(self) -> str | None:
        """How the names of this run's event files end."""
        return f".tunefork-{self.place.study_id}-{self.run}" if self.tensorboard else None

    @property
    def uses_params_file(self) -> bool:
        return any(PARAMS_FILE in text for text in (*self.argv, *self.env.values()))

    @property
    def has_own_paths(self) -> bool:
        """Whether its command names a file or a folder that no other run shares."""
        return self.folder_of is not UNSET or self.uses_params_file

    def with_folder_at(self, path: str) -> Self:
        file = self.metrics_file and self.metrics_file.replace(TRIAL_DIR, path)
        return msgspec.structs.replace(self.with_path(TRIAL_DIR, path), metrics_file=file, folder_path=path)

    def with_path(self, placeholder: str, path: str) -> Self:
        """Fills in TRIAL_DIR or PARAMS_FILE, in the arguments and variables."""

        def filled(text: str) -> str:
            return text.replace(f"${placeholder}", path.replace("$", "$$"))

        env = {name: filled(value) for name, value in self.env.items()}
        return msgspec.structs.replace(self, argv=list(map(filled, self.argv)), env=env)

    def has_objective(self, metrics: Container[str]) -> bool:
        return any(name in metrics for name in self.objectives)


class Idle(Struct, frozen=True, omit_defaults=True):
    """How long the trainer has not trained, since the last message that said so."""

    # It waited for its checkpoint to be downloaded.
    fetching: Seconds = 0
    # It wrote a checkpoint, or waited for one to be uploaded.
    saving: Seconds | None = None
    # It waited for a decision.
    waiting: Seconds = 0


class Distribution(Struct, frozen=True, omit_defaults=True):
    """The values that a call of `suggest_*` may return."""

    kind: Literal["float", "int", "choice"]
    low: int | float = 0
    high: int | float = 0
    step: int | float | None = None
    log: bool = False
    choices: list[Value] = []

    def __post_init__(self) -> None:
        numbers, is_int = (self.low, self.high, self.step or 0), self.kind == "int"
        if (self.kind == "choice") != bool(self.choices):
            raise ValueError("a choice needs `choices`, and a range has none")
        if any(abs(each) >= (2**53 if is_int or type(each) is int else 1e299) for each in numbers):
            raise ValueError("a bound or the step is too large")
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("`low` should be at most `high`, and above 0 on a log scale")
        if is_int and not (self.step and all(type(each) is int for each in numbers)):
            raise ValueError("an int needs a whole `low`, `high` and `step`")
        if self.step is not None and not (self.step > 0 and (self.high - self.low) / self.step <= 2**54):
            raise ValueError("`step` is too small")


class Suggested(Struct, frozen=True):
    """One call of `suggest_*`, and its result."""

    value: Value
    among: Distribution


class TrialUpdate(Struct, omit_defaults=True):
    """What the trainer has said about its trial since the last numbered message. Applying it twice is harmless."""

    attributes: dict[Name, Any] = {}
    # In the order of the calls.
    suggested: Annotated[dict[Name, Suggested], Meta(max_length=MAX_PARAMETERS)] = {}


class Message(Struct, tag=True, omit_defaults=True):
    """What a sidecar sends. `elapsed` is the time since the run began."""

    run: int
    seq: int
    elapsed: Seconds


class Started(Message):
    """The first message of a run."""


class Report(Message):
    """The metrics at one step."""

    step: Step
    metrics: Metrics
    # The folder is `checkpoint_name(run, saved)`, so a run can name only its own folders.
    saved: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    save_error: Text | None = None
    # No further report will come for this step.
    complete: bool = False
    # Its line named no step, so the sidecar counted one.
    counted: bool = False
    # The trainer said that it ends at this step.
    last: bool = False
    # The checkpoint's size in bytes, or 0 if it is not known.
    size: Annotated[int, Meta(ge=0, le=2**53)] = 0
    idle: Idle | None = None
    # The trainer waits with this step's weights. If it then saves them, the next report says so, and has no metrics.
    offers_save: bool = False
    # The objective here is not the trial's result, and a decision to prune is only advice.
    intermediate: bool = False
    update: TrialUpdate | None = None


class Exited(Message):
    """The last numbered message of a run."""

    code: int
    tail: Text = ""
    interrupted: bool = False
    problem: Text | None = None
    names_seen: Annotated[list[MetricName], Meta(max_length=MAX_METRICS)] = []
    # For each metric that was never read, the most similar line of the output and how to read it.
    advice: Annotated[dict[MetricName, Text], Meta(max_length=MAX_METRICS)] = {}
    used_client: bool = False
    # The worker will wait for another run.
    reusable: bool = False
    # How often the trainer continued because no decision came in time.
    unanswered: Annotated[int, Meta(ge=0, le=MAX_STEP)] = 0
    # Why a metrics file or the user's patterns gave nothing.
    unread: Text | None = None
    # It would have saved at its last report, had it been asked.
    can_save: bool = False
    # It was not started, because the checkpoint to resume from is not in the store.
    checkpoint_missing: bool = False
    # Why it started cold, or had to import one of the `preload` modules itself.
    preload_notice: Text | None = None
    idle: Idle | None = None
    # In a trial of several Pods, the rank that failed first. `code` and `tail` are then that rank's.
    failed_rank: Rank | None = None
    # With ${trial.dir}: the run whose name the folder now has in the store, and its size or why it was not stored.
    folder_of: int | None = None
    folder_size: Annotated[int, Meta(ge=0, le=2**53)] = 0
    folder_error: Text | None = None
    # The program itself said how its trial ends, and why.
    outcome: tuple[Outcome, Text] | None = None
    update: TrialUpdate | None = None


class EarlyUpdate(Message):
    """An update whose report is long in coming. It has seq 0, and the next numbered message has the update too."""

    # The last numbered message. After a later one, this update is out of date.
    after: int
    update: TrialUpdate


class Output(Message):
    """The end of a run's output, when Exited could not carry it. It has seq 0, and is sent only once."""

    tail: Text
    rank: Rank = 0


class StoreProblem(Message):
    """The store of checkpoints cannot be used. It has seq 0, and is sent again while the problem lasts."""

    message: Text
    # Waiting will not help, because the store has refused the study's credentials or does not exist.
    is_refusal: bool = False


AnyMessage = Started | Report | Exited | EarlyUpdate | Output | StoreProblem


class Reply(Struct, frozen=True, omit_defaults=True):
    """What the engine sends to a worker. It acknowledges the messages of `run` up to number `ack`."""

    run: int
    ack: int
    order: Order | None = None
    # Checkpoint folders to delete.
    discard: tuple[str, ...] = ()
    # Sent until the run has started.
    assignment: Assignment | None = None
    # The worker has no run, and will get none.
    dismissed: bool = False
    # The run's population has not been decided yet, so its trainer should keep waiting.
    hold: bool = False
    # The engine wants the save that message `ack` offered.
    save: bool = False
    # The scheduler would prune the trial, but leaves that to the program.
    advises_prune: bool = False


def inbox_key(uid: str) -> str:
    return f"tunefork:{uid}:inbox"


def outbox_key(uid: str, worker: int | str) -> str:
    return f"tunefork:{uid}:outbox:{worker}"


# Each stream entry has one field, named for the version of what it holds.
FIELD = f"v{VERSION}".encode()
encode = msgspec.json.encode
decode_messages = msgspec.json.Decoder(Annotated[list[AnyMessage], Meta(max_length=MAX_BATCH)]).decode
decode_reply = msgspec.json.Decoder(Reply).decode
