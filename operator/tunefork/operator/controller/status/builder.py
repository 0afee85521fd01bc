"""Decides what a running study's status says, and how often it is updated."""

import re
from dataclasses import dataclass

from tunefork.engine.engine import Engine
from tunefork.operator.controller.context import ControllerContext
from tunefork.operator.controller.pods.reconciler import PodReconciler
from tunefork.operator.controller.status.writer import MIN_INTERVAL_SECONDS, StatusWriter
from tunefork.operator.redis.store import StudyStore
from tunefork.operator.resources import status, wait_reasons
from tunefork.operator.resources.history import START_AGAIN_ANNOTATION
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.status_schema import Phase
from tunefork.results import summary

TICK_SECONDS = 1
# Shared by all studies, for updates that show only progress.
WRITES_PER_SECOND = 5
CONTINUED = (
    ". It includes the trials of a deleted Study. "
    f'To start from nothing, delete it, and apply it with the annotation {START_AGAIN_ANNOTATION}: "true"'
)
# What Python, a shell and the launcher say of a script that is not there.
_NO_SCRIPT = re.compile(r"[Cc]an(?:'t|not) (?:open|execute) .*No such file|python[\d.]*: No module named")
NO_CODE = "The image may lack your script, and no code was sent. `tunefork run FILE -n NAMESPACE` sends it. "


@dataclass
class StatusBuilder:
    """Builds the status from the engine's state and the Pods, and hands it to the writer."""

    _context: ControllerContext
    _ref: StudyRef
    _engine: Engine
    _store: StudyStore
    _pods: PodReconciler
    _writer: StatusWriter
    # The Study's latest generation that was applied or rejected.
    generation: int = 0
    log_is_full: bool = False
    _rejection: str | None = None
    _updated_at: float = 0

    def on_edit(self, generation: int, rejection: str | None) -> None:
        self.generation, self._rejection, self._updated_at = generation, rejection, 0

    def update(self, *, is_final: bool) -> float:
        """Updates the status unless that was just done, and returns the seconds until the next call."""
        # A new phase or wait reason is shown at once. Progress is shown less often the more studies there are.
        latest, waiting, clock = self._writer.latest, self._waiting, self._context.clock
        is_steady = self._is_training and latest.get("phase") == "Running"
        is_steady = is_steady and status.reason_of(latest, "Waiting") == (waiting and waiting.reason)
        interval = max(MIN_INTERVAL_SECONDS, is_steady * len(self._context.active) / WRITES_PER_SECOND)
        if (remaining := self._updated_at + interval - clock.monotonic()) > 0:
            return min(remaining, TICK_SECONDS)
        self._write({}, is_final)
        self._updated_at = clock.monotonic()
        return TICK_SECONDS

    def settle(self) -> None:
        """A study stopped by a full log is not marked settled, so that an operator with a higher limit resumes it."""
        self._write({"settled": not self.log_is_full or self._engine.state.outcome is not None}, is_final=True)

    @property
    def is_stopping(self) -> bool:
        return self._engine.state.outcome is not None or self._engine.state.spec.suspend or self.log_is_full

    @property
    def _waiting(self) -> wait_reasons.Waiting | None:
        is_blocked = self._context.redis_is_full and self._engine.state.live
        return wait_reasons.REDIS_FULL if is_blocked else self._pods.waiting

    @property
    def _is_training(self) -> bool:
        return any(run.started_at is not None for run in self._engine.state.live.values())

    def _phase(self, is_final: bool) -> tuple[Phase, str, str]:
        """The phase, its reason and its message. A study is not shown as ended or suspended while it has Pods."""
        outcome = self._engine.state.outcome
        if not is_final:
            phase: Phase = "Running" if self._is_training else "Pending"
            message = "deleting its Pods" if self.is_stopping else "" if self._is_training else "starting a Pod"
            return phase, phase, message
        if outcome:
            message = outcome.message + (CONTINUED if self._ref.origin else "")
            if not (outcome.succeeded or self._engine.state.spec.code) and _NO_SCRIPT.search(message):
                message = NO_CODE + message
            return "Succeeded" if outcome.succeeded else "Failed", outcome.reason, message
        if not self.log_is_full:
            return "Suspended", "Suspended", "spec.suspend is true"
        limit = self._context.settings.teams.of(self._ref.namespace).max_log_megabytes
        message = (
            f"its log has reached this namespace's limit of {limit:g} MB. Ask an administrator to raise "
            "maxLogMegabytes. The study then resumes. Or report less often, in a new study with warmStart"
        )
        return "Failed", "LogFull", message

    def _write(self, fields: Json, is_final: bool) -> None:
        warnings = summary.warnings(self._engine.state) | ({"EditRejected": self._rejection} if self._rejection else {})
        fields |= {"logLength": self._store.length, "results": self._context.results(self._ref)}
        phase = status.StudyPhase(*self._phase(is_final), self._waiting, warnings)
        self._writer.set(status.summarize(self._engine, self._ref) | fields, self.generation, phase)
