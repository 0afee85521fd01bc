"""The `Context` that each of the engine's rules is given."""

from collections.abc import Callable
from functools import partial
from hashlib import blake2b

import msgspec

from tunefork.engine import events as e
from tunefork.engine import fold
from tunefork.engine.discovered import with_discovered
from tunefork.engine.edited_view import view_for
from tunefork.engine.lifecycle import FAILED, PENDING
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Run, Trial
from tunefork.errors import SpecError
from tunefork.plugins import AlgorithmState, StudySpec, TrialState
from tunefork.plugins.algorithm import Algorithm
from tunefork.plugins.registry import Role, build_sampler, build_scheduler
from tunefork_sidecar import wire

MAX_MESSAGE = 1000


class Context:
    """The state, the two algorithms, and the events of the entry that is being built."""

    def __init__(self, state: StudyState) -> None:
        self.state = state
        self.events: list[e.Event] = []
        self.suspended_by_driver = False
        # The workers that became free in this step. One that gets no run in the same step is dismissed.
        self.idle_workers: list[int] = []
        # The reports of held runs, by run and sequence number.
        self.deferred: dict[int, dict[int, wire.Report]] = {}
        self.build_algorithms()

    def build_algorithms(self) -> None:
        state = self.state
        self.view, self.sampler_view = view_for(state, "scheduler"), view_for(state, "sampler")
        self.sampler, self.sampler_refusal = _build(build_sampler, state)
        self.scheduler, _ = _build(partial(build_scheduler, scripted=state.scripted), state)
        self.algorithms: dict[Role, Algorithm] = {"sampler": self.sampler, "scheduler": self.scheduler}
        for role, algorithm in self.algorithms.items():
            if saved := state.saved_states.get(role):
                try:
                    algorithm.restore_state(_json_copy(saved))
                except Exception as error:
                    raise SpecError(f"spec.{role}: cannot continue this study: {error}") from error

    def carry_over_algorithms(self) -> None:
        """Builds the algorithms for an edited search, and lets each take what the one before it had learnt."""
        earlier = self.algorithms
        self.build_algorithms()
        for role, view in zip(earlier, (self.sampler_view, self.view), strict=True):
            try:
                self.algorithms[role].continue_from(earlier[role], view)
                self.save_state(role)
            except Exception as error:
                self.warn("StateDropped", f"after the edit, the {role} has only the trials to go by: {error!r}")
                self.build_algorithms()

    @property
    def is_suspended(self) -> bool:
        return self.suspended_by_driver or self.state.spec.suspend

    def emit(self, event: e.Event) -> None:
        fold.apply(self.state, event)
        self.events.append(event)

    def warn(self, reason: str, message: str) -> None:
        self.emit(e.Warned(reason, message[:MAX_MESSAGE]))

    def explain_report(self, why: str) -> None:
        """Adds the scheduler's reason to the latest `Reported` event. The state does not hold reasons."""
        place = next(at for at in reversed(range(len(self.events))) if isinstance(self.events[at], e.Reported))
        self.events[place] = msgspec.structs.replace(self.events[place], why=why[:MAX_MESSAGE])

    def move(self, trial: Trial, new: TrialState, reason: e.Reason = e.Reason.NONE, message: str = "") -> None:
        self.emit(e.TrialMoved(trial.number, new, reason, message[:MAX_MESSAGE]))
        if trial.has_ended:
            self.notify_scheduler(trial)

    def fail(self, run: Run, reason: e.Reason, message: str) -> None:
        trial = run.trial
        if len(trial.replicates) > 1:
            message = f"on seed {run.replicate.seed}, {message}"
        self.emit(e.TrialMoved(trial.number, FAILED, reason, message[:MAX_MESSAGE], run.number))
        self.notify_scheduler(trial)

    def notify_scheduler(self, trial: Trial) -> None:
        if trial.confirms is None and trial.is_current:
            wanted = self.call_scheduler(lambda: [each.trial for each in self.scheduler.on_trial_end(self.view, trial)])
            for number in wanted or ():
                self.resume(number)

    def resume(self, number: int) -> bool:
        """Queues a paused trial if it may be resumed. Returns whether it did."""
        if not self.state.index.is_resumable(number):
            return False
        self.move(self.state.index.paused[number], PENDING)
        return True

    def call_scheduler[T](self, call: Callable[[], T]) -> T | None:
        """If the scheduler raises, this warns and returns None, which means no decision."""
        try:
            return call()
        except Exception as error:
            self.warn("SchedulerError", f"{type(error).__name__}: {error}")
            return None

    def save_state(self, role: Role) -> None:
        current = self.algorithms[role].state()
        if current is not None and current != (saved := self.state.saved_states.get(role)):
            current = _json_copy(current)
            if current != saved:
                self.emit(e.StateSaved(role, current))

    def seed(self, *purpose: object) -> int:
        return derive_seed(self.state.spec.seed, *purpose)


def _build[T](build: Callable[[StudySpec], T], state: StudyState) -> tuple[T, str | None]:
    """An algorithm that refuses the discovered space is built on the declared one, and returned with its reason."""
    spec = state.first_spec
    if not state.discovered:
        return build(spec), None
    try:
        return build(spec.with_space(with_discovered(spec.space, state.discovered))), None
    except SpecError as error:
        return build(spec), str(error)


def derive_seed(study_seed: int, *purpose: object) -> int:
    """A seed of 31 bits, which every framework accepts."""
    return int.from_bytes(blake2b(repr((study_seed, *purpose)).encode(), digest_size=4).digest()) >> 1


def _json_copy(state: AlgorithmState) -> AlgorithmState:
    """A copy as a restart would read it, which shares nothing with the algorithm."""
    return msgspec.json.decode(msgspec.json.encode(state), type=AlgorithmState)
