"""A study's state, and the questions that can be asked of it. Only `fold` changes it."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import chain

from tunefork.engine import scoring
from tunefork.engine.events import StudyEnded, StudyOpened
from tunefork.engine.habits import Habits
from tunefork.engine.ranking import Ranking
from tunefork.engine.standings import Kind, Row, Standings
from tunefork.engine.trial import Checkpoint, Run, Trial
from tunefork.plugins import AlgorithmState, Losses, Params, Range, StudySpec, TrialState, Values
from tunefork.spec.model import parse, seconds
from tunefork.spec.space import PointKey
from tunefork.spec.study import MEASURES
from tunefork_sidecar.wire import Value


class StudyState:
    """Satisfies `StudyView`, which documents the members that algorithms see."""

    def __init__(self, opened: StudyOpened, at: float) -> None:
        self.name = opened.name
        self.scripted = opened.scripted
        self.spec = self.first_spec = parse(StudySpec, opened.spec, "spec")
        self.space = self.spec.space
        self.now = at
        self.event_count = self.snapshot_event_count = 0
        self.outcome: StudyEnded | None = None
        self.warnings: dict[str, tuple[int, str]] = {}

        # Set by the driver, not by the log, since the namespace's limit can change.
        self.max_trials: int | None = None
        self.trials: list[Trial] = []
        self.active: dict[int, Trial] = {}
        self.paused: dict[int, Trial] = {}
        # The paused trials that the engine resumes by itself, and those that wait for their population.
        self.held: dict[int, Trial] = {}
        self.at_barrier: dict[int, Trial] = {}
        self.ended: list[Trial] = []
        self.counts: Counter[TrialState] = Counter()
        self.ranking = Ranking()
        self.on_target: set[int] = set()
        self.confirmed: set[int] = set()
        self.standings = Standings(self.trials)
        self.habits = Habits()

        self.runs: list[Run] = []
        self.live: dict[int, Run] = {}
        # Earlier workers were made from a template that has since been edited.
        self.first_current_worker = 0

        self.priors: list[Trial] = []
        self.reruns: list[dict[str, Value]] = []
        self.queue: deque[dict[str, Value]] = deque()
        self.enqueued: Counter[PointKey] = Counter()
        self.tried: set[PointKey] = set()
        self.draws = 0
        self.sampler_stopped = False
        self.sampler_error: str | None = None
        self.saved_states: dict[str, AlgorithmState] = {}

        self.checkpoints: dict[str, Checkpoint] = {}
        # Those that may no longer be needed, and the latest that were not.
        self.suspects: dict[str, Checkpoint] = {}
        self.garbage: deque[str] = deque(maxlen=128)

        self.steps_done = 0
        self.seconds_trained = 0.0
        self.gpu_seconds_ended = 0.0
        self.step_seconds: float | None = None
        self.switch_seconds: float | None = None
        self.step_costs: deque[float] = deque(maxlen=64)
        self.switch_costs: deque[float] = deque(maxlen=64)
        self.has_begun = False
        self.clock_seconds = 0.0
        self.clock_since: float | None = None
        self.failures = 0
        self.last_failure: Trial | None = None
        self.failing_streak = 0
        self.first_unforgiven = 0
        # Trials that failed before the objectives were corrected, and points that have failed on their only try.
        self.excused = 0
        self.failed_points: dict[PointKey, Trial] = {}

    @property
    def unfinished(self) -> Iterator[Trial]:
        return chain(self.active.values(), self.paused.values())

    @property
    def grown_ranges(self) -> list[Range]:
        first = self.spec.space.by_name
        return [each for each in self.space.dimensions if isinstance(each, Range) and each != first[each.name]]

    @property
    def last_step(self) -> int | None:
        return self.habits.last_step(self.spec)

    @property
    def trials_counted(self) -> int:
        """Those that count toward `budget.trials`."""
        return len(self.trials) - len(self.confirmed) - self.excused

    def fixed_fields_changed(self, edited: StudySpec) -> list[str]:
        """What an edit may not change. How trials are measured is fixed only once one has a result."""
        changed = self.spec.fixed_fields_changed(edited)
        if not changed or self.priors or not MEASURES.issuperset(changed):
            return changed
        scored = (trial for trial in self.trials if trial.losses)
        # A curve stands under other constraints, so it is a result only once it has been held to these.
        has_results = any(changed != ["constraints"] or trial.has_reported_constraints for trial in scored)
        return changed if has_results else []

    @property
    def trials_left(self) -> int | None:
        limit = self.spec.budget.trials
        if limit is None:
            # Algorithms plan by this number, so the namespace's limit shows only once it is reached.
            return 0 if self.max_trials is not None and len(self.trials) >= self.max_trials else None
        return max(limit - self.trials_counted, 0)

    @property
    def can_sample(self) -> bool:
        return self.trials_left != 0 and (bool(self.queue) or not self.sampler_stopped)

    @property
    def duration(self) -> float:
        return self.clock_seconds + (0 if self.clock_since is None else self.now - self.clock_since)

    @property
    def gpu_seconds(self) -> float:
        live = sum(run.seconds_at(self.now) for run in self.live.values())
        return self.gpu_seconds_ended + live * self.spec.gpus

    def shares_spent(self) -> dict[str, float]:
        """How much is used of each budget of work that is set."""
        budget, shares = self.spec.budget, {}
        if budget.steps:
            shares["steps"] = self.steps_done / budget.steps
        if budget.duration:
            shares["duration"] = self.duration / seconds(budget.duration)
        if budget.gpu_hours:
            shares["gpuHours"] = self.gpu_seconds / (budget.gpu_hours * 3600)
        return shares

    @property
    def work_left(self) -> float | None:
        shares = self.shares_spent()
        return max(1 - max(shares.values()), 0) if shares else None

    def losses(self, values: Values) -> Losses:
        return scoring.to_losses(self.spec, values)

    def violation(self, values: Values) -> float:
        return scoring.violation(self.spec, values)

    def has_tried(self, params: Params) -> bool:
        return self.space.key(params) in self.tried

    def standing(self, step: int, *, completed: bool = False, constrained: bool = False) -> Sequence[Row]:
        return self.standings.at(step, Kind(completed, constrained))

    def leaders(self, count: int) -> list[Trial]:
        return self.ranking.top(count, self.unfinished)

    @property
    def best(self) -> Trial | None:
        return next(iter(self.leaders(1)), None)

    def front(self) -> list[Trial]:
        return self.ranking.front_with(self.unfinished)
