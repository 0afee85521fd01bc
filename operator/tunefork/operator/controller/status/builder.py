"""What a running study's status says, and how often."""

import time

from tunefork.engine.engine import Engine
from tunefork.operator.controller.pods.reconciler import PodKeeper
from tunefork.operator.controller.status.writer import PAUSE_SECONDS, StatusWriter
from tunefork.operator.redis.store import StudyStore
from tunefork.operator.resources import status
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.pod_checks import Finding
from tunefork.operator.resources.status_schema import Phase
from tunefork.operator.services import Services
from tunefork.results import summary

TICK_SECONDS = 1
# For the progress of all studies together.
WRITES_PER_SECOND = 5


class Presenter:
    def __init__(
        self,
        services: Services,
        ref: StudyRef,
        engine: Engine,
        store: StudyStore,
        pods: PodKeeper,
        writer: StatusWriter,
    ) -> None:
        self.generation = 0
        self.log_is_full = False
        self._services = services
        self._ref = ref
        self._engine = engine
        self._store = store
        self._pods = pods
        self._writer = writer
        self._rejected_edit: str | None = None
        self._shown_at = 0.0

    def saw_edit(self, generation: int, rejection: str | None) -> None:
        self.generation, self._rejected_edit, self._shown_at = generation, rejection, 0

    def show(self, *, is_final: bool) -> float:
        """Updates the status unless it was just done, and returns how long to sleep."""
        # A change of phase, or of why it waits, is news. Mere progress is shown less often the more studies there are.
        latest, waiting = self._writer.latest, self._waiting
        is_steady = self._is_training and latest.get("phase") == "Running"
        is_steady = is_steady and status.cause(latest, "Waiting") == (waiting and waiting.reason)
        pause = max(PAUSE_SECONDS, is_steady * len(self._services.serving) / WRITES_PER_SECOND)
        wait = self._shown_at + pause - time.monotonic()
        if wait > 0:
            return min(wait, TICK_SECONDS)
        self._writer.set(self._status(is_final=is_final))
        self._shown_at = time.monotonic()
        return TICK_SECONDS

    def show_end(self) -> None:
        """A study with a full log is not settled, so that an operator with a higher limit takes it up."""
        is_cut_short = self.log_is_full and self._engine.state.outcome is None
        self._writer.set(self._status(is_final=True) | {"settled": not is_cut_short})

    @property
    def _waiting(self) -> Finding | None:
        return status.REDIS_FULL if self._services.redis_is_full and self._engine.state.live else self._pods.waiting

    @property
    def _is_training(self) -> bool:
        return any(run.started_at is not None for run in self._engine.state.live.values())

    def _phase(self, is_final: bool) -> tuple[Phase, str, str]:
        """A study is not called ended or suspended until its Pods have gone."""
        state = self._engine.state
        if not is_final:
            phase: Phase = "Running" if self._is_training else "Pending"
            is_stopping = state.outcome or state.spec.suspend or self.log_is_full
            return phase, phase, "releasing its Pods" if is_stopping else "" if self._is_training else "starting a Pod"
        if state.outcome:
            return "Succeeded" if state.outcome.succeeded else "Failed", state.outcome.reason, state.outcome.message
        if not self.log_is_full:
            return "Suspended", "Suspended", "spec.suspend is true"
        limit = self._services.settings.teams.of(self._ref.namespace).max_log_megabytes
        return (
            "Failed",
            "LogFull",
            f"its log has reached this namespace's limit of {limit:g} MB; report less often in a "
            "new study with warmStart, or have maxLogMegabytes raised, and this one goes on",
        )

    def _status(self, *, is_final: bool) -> Json:
        troubles = summary.warnings(self._engine.state)
        troubles |= {"EditRejected": self._rejected_edit} if self._rejected_edit else {}
        known = status.facts(self._engine, self._ref) | {"logLength": self._store.length}
        known["results"] = status.results(self._services.settings, self._ref)
        return status.with_phase(
            known,
            self._writer.latest,
            self.generation,
            *self._phase(is_final),
            waiting=self._waiting,
            troubles=troubles,
        )
