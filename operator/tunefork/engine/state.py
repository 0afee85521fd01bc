"""A study's state: what the log's events add up to. It is plain data, and `fold` keeps it up to date.

To ask a question of it, see `state.ranking` (the best trials), `budget` (what is spent and left), `state.index`
(trials by their state) and `view` (what algorithms read).
"""

from dataclasses import dataclass, field
from typing import Any

from tunefork.engine.events import ActionAnswered, Discovered, StudyEnded, StudyOpened
from tunefork.engine.index import TrialIndex
from tunefork.engine.intermediate import Agreement
from tunefork.engine.ranking import Ranking
from tunefork.engine.standings import Standings
from tunefork.engine.trainer import TrainerBehaviour
from tunefork.engine.trial import Checkpoint, Run, Trial
from tunefork.engine.versions import Versions
from tunefork.plugins import AlgorithmState, Space, StudySpec
from tunefork.spec.space import PointKey
from tunefork_sidecar.wire import Value


@dataclass(slots=True)
class Sampling:
    """Where new trials come from: first the queue, then the sampler."""

    # The points of `spec.enqueue` and of `reruns` that have no trial yet.
    queue: list[dict[str, Value]] = field(default_factory=list)
    # The best points of a warm start, those that failed before a fix of the trainer, and those of `tunefork enqueue`.
    reruns: list[dict[str, Value]] = field(default_factory=list)
    # How many trials each queued point has had.
    dequeued: dict[PointKey, int] = field(default_factory=dict)
    draws: int = 0
    # The sampler has no more points, or it raised `error`.
    stopped: bool = False
    error: str | None = None


@dataclass(slots=True)
class Failures:
    """The record of failed trials. The module `failures` has the rules."""

    # How many count toward `budget.failures`.
    count: int = 0
    last: Trial | None = None
    # The length of the streak that stopped the study, or 0.
    streak: int = 0
    # Trials below this number failed before the last retry, and are part of no streak.
    window_start: int = 0
    # How many failed before the objectives were corrected. They count toward no budget.
    uncounted: int = 0
    # How many trials `tunefork retry` has created. They do not count toward `budget.trials`.
    retries_requested: int = 0
    # The trials that failed on their point's only try.
    retryable: dict[PointKey, Trial] = field(default_factory=dict)
    # What the store of checkpoints said, if it has refused the study.
    store_refusal: str | None = None


@dataclass(slots=True)
class Usage:
    """The work that trials have done, and how long it takes. The module `budget` compares it with the limits."""

    steps: int = 0
    seconds_trained: float = 0.0
    ended_runs_gpu_seconds: float = 0.0
    # The clock of `budget.duration` starts with the first run, and stops while the study is suspended.
    has_begun: bool = False
    clock_seconds: float = 0.0
    clock_since: float | None = None
    # The latest measurements of one step and of one start-up, in seconds, and their medians.
    step_samples: list[float] = field(default_factory=list)
    switch_samples: list[float] = field(default_factory=list)
    step_seconds: float | None = None
    switch_seconds: float | None = None


@dataclass(eq=False, repr=False, slots=True)
class StudyState:
    """Everything that is known about one study."""

    name: str
    # Whether the study is driven by ask and tell.
    scripted: bool
    # The spec that the algorithms were built from, the spec as last edited, and the space as it has grown since.
    first_spec: StudySpec
    spec: StudySpec
    space: Space
    now: float
    trials: list[Trial]
    standings: Standings
    event_count: int = 0
    snapshot_event_count: int = 0
    outcome: StudyEnded | None = None
    # For each reason, how many warnings there were, and the latest message.
    warnings: dict[str, tuple[int, str]] = field(default_factory=dict)
    # The answer to each of the user's actions, by its ID, and whether one of them set `spec.suspend`.
    answers: dict[str, ActionAnswered] = field(default_factory=dict)
    suspended_by_command: bool = False
    # The budget in a local study's manifest, once a request has raised it.
    manifest_budget: dict[str, Any] | None = None
    saved_states: dict[str, AlgorithmState] = field(default_factory=dict)
    # The namespace's limit on trials. It can change, so the driver sets it and the log does not hold it.
    max_trials: int | None = None

    # How many trials there were when the space or `resource.max` was last edited.
    trials_before_edit: int = 0
    # `resource.max` before it was last raised, or 0.
    earlier_max: int = 0

    # The parameters that trials have asked for in code, in the order that they were first asked for.
    discovered: dict[str, Discovered] = field(default_factory=dict)

    priors: list[Trial] = field(default_factory=list)
    index: TrialIndex = field(default_factory=TrialIndex)
    ranking: Ranking = field(default_factory=Ranking)
    sampling: Sampling = field(default_factory=Sampling)
    failures: Failures = field(default_factory=Failures)
    usage: Usage = field(default_factory=Usage)
    trainer: TrainerBehaviour = field(default_factory=TrainerBehaviour)
    agreement: Agreement = field(default_factory=Agreement)
    versions: Versions = field(default_factory=Versions)

    runs: list[Run] = field(default_factory=list)
    # The runs that have not ended.
    live: dict[int, Run] = field(default_factory=dict)
    # Workers below this number were made before the template was edited, and get no more runs.
    first_current_worker: int = 0

    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)
    # The checkpoints that may no longer be needed, and the names of the latest that were released for deletion.
    gc_candidates: dict[str, Checkpoint] = field(default_factory=dict)
    released_checkpoints: list[str] = field(default_factory=list)

    @classmethod
    def open(cls, opened: StudyOpened, now: float) -> StudyState:
        spec, trials = StudySpec.from_log(opened.spec), list[Trial]()
        return cls(opened.name, opened.scripted, spec, spec, spec.space, now, trials, Standings(trials))
