"""One execution of the trainer, as its sidecar sees it. There is no I/O here."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from msgspec import Struct, field, to_builtins
from msgspec.structs import replace

from tunefork_sidecar import requests, wire
from tunefork_sidecar.checkpoints import Found, checkpoint_name
from tunefork_sidecar.host import FILE_STREAM, Signal
from tunefork_sidecar.output import AmbiguousLine, OutputParser, PrintedReport
from tunefork_sidecar.preload import find_notice
from tunefork_sidecar.requests import Answer
from tunefork_sidecar.saving import SavePolicy
from tunefork_sidecar.updates import PendingUpdate

if TYPE_CHECKING:
    from tunefork_sidecar.tensorboard.reader import EventReader

# In seconds: how long a trainer gets to reach its next report, where it is told to save, or only to stop.
SAVE_GRACE, STOP_GRACE = 300, 2
# In seconds: how long it then gets to exit before SIGTERM, and the time from SIGTERM to SIGKILL.
EXIT_GRACE, TERM_GRACE = 30, 10
# A client may report for this long without waiting for an answer, which bounds how late it learns of a stop.
QUIET_SECONDS = 0.5


class RunState(Struct):
    """What a restarted sidecar needs in order to continue the run."""

    assignment: wire.Assignment
    started_at: float
    save_policy: SavePolicy
    seq: int = 0
    last_serial: int | None = None
    parser: dict[str, Any] | None = None
    uses_client: bool = False
    can_save: bool = False
    # Its latest objective came with no way to save, or the save failed.
    declined_save: bool = False
    has_failed_to_save: bool = False
    # The report at which the trainer waits to hear whether it must save, or is making that save.
    offer: requests.Report | None = None
    order: wire.Order | None = None
    # When the trainer will get SIGTERM, and whether it has been interrupted, by a signal or by the answer "stop".
    term_at: float | None = None
    interrupted: bool = False
    # The time from SIGTERM to SIGKILL.
    term_grace: float = TERM_GRACE
    problem: str | None = None
    unanswered: int = 0
    # What the store had of the checkpoint to resume from, or None while it is being fetched.
    fetched: Found | None = None
    checkpoint_missing: bool = False
    # Once the trial's folder is in place, the run whose name it has.
    folder_of: int | None = None
    preload_notice: str | None = None
    is_prune_advised: bool = False
    outcome: tuple[wire.Outcome, str] | None = None
    # How many runs the program has begun in each tracker.
    tracker_runs: dict[str, int] = {}
    ended: bool = False
    pending: PendingUpdate = field(default_factory=PendingUpdate)


def _new_parser(assignment: wire.Assignment) -> OutputParser | EventReader:
    metrics = assignment.objectives, assignment.constrained
    if not assignment.tensorboard:
        return OutputParser(*metrics, assignment.unit, assignment.patterns or ())
    from tunefork_sidecar.tensorboard.reader import EventReader  # Other studies do without its libraries.

    return EventReader(*metrics, assignment.unit, assignment.last_step)


class Run:
    """Turns a trainer's reports into messages, and the engine's orders into answers and signals."""

    def __init__(self, state: RunState, clock: Callable[[], float], send: Callable[[wire.AnyMessage], None]) -> None:
        self.state = state
        self.assignment = assignment = state.assignment
        self._clock = clock
        self._send = send
        self._signalled: Signal | None = None
        self._parser = _new_parser(assignment)
        # With a metrics file, stdout and stderr are not parsed. Only their tail is kept.
        self._output = OutputParser([], [], None) if assignment.metrics_file else cast(OutputParser, self._parser)
        if state.parser:
            self._parser.restore(state.parser)
        if state.seq == 0:
            send(wire.Started(*self._header()))

    def snapshot(self) -> RunState:
        self.state.parser = None if self.state.uses_client else self._parser.snapshot()
        return self.state

    @property
    def elapsed(self) -> float:
        return self._clock() - self.state.started_at

    def _header(self) -> tuple[int, int, float]:
        self.state.seq += 1
        return self.assignment.run, self.state.seq, round(self.elapsed, 6)

    def on_output(self, stream: int, data: bytes) -> None:
        if self.assignment.preload and not self.state.preload_notice:
            self.state.preload_notice = find_notice(data)
        if stream != FILE_STREAM:
            self._on_printed(self._output.feed(stream, data))
        elif self.assignment.metrics_file:
            self._on_printed(self._parser.feed(1, data))

    def _on_printed(self, found: list[PrintedReport | AmbiguousLine]) -> None:
        state = self.state
        for item in () if state.uses_client or state.ended else found:
            if state.problem or state.order == "stop":
                return
            if isinstance(item, AmbiguousLine):
                self.fail(str(item))
            elif not 0 <= item.step <= wire.MAX_STEP:
                self.fail(f"it printed {self.assignment.unit} {item.step:g}, but steps must be 0 to {wire.MAX_STEP:g}")
            else:
                self._send(self._new_report(item.step, wire.finite(item.metrics), counted=item.counted))

    def describe(self, request: requests.Describe) -> Answer:
        state, begun = self.state, self.state.tracker_runs
        if request.begins_run:
            state.tracker_runs = begun | {request.begins_run: begun.get(request.begins_run, 0) + 1}
        facts = {"order": state.order, "trackerRuns": begun, "eventsMark": self.assignment.events_mark}
        return {**to_builtins(self.assignment.place), **facts}

    def fail(self, problem: str) -> None:
        """Fails the run because of something that the trainer printed or sent."""
        self.state.problem = self.state.problem or problem
        self._terminate_in(0)

    def _new_report(self, step: float, metrics: wire.Metrics, **details: Any) -> wire.Report:
        self.state.save_policy.on_report(self.assignment, step, metrics)
        return wire.Report(*self._header(), step, metrics, **details)

    def on_note(self, note: requests.Note) -> None:
        if not (self.state.ended or self._is_repeat(note)):
            self.state.last_serial = note.serial
            self._send(
                self._new_report(note.step, note.metrics, complete=note.complete, intermediate=note.intermediate)
            )

    def on_update(self, line: requests.Update) -> None:
        is_over = self.state.ended or line.run not in (None, self.assignment.run)
        if not is_over and (problem := self.state.pending.add(line, self._clock())):
            self.fail(problem)

    def send_early_update(self) -> None:
        if update := self.state.pending.take_early(self._clock()):
            self._send(wire.EarlyUpdate(self.assignment.run, 0, 0, self.state.seq, update))

    def _is_repeat(self, line: requests.StepMetrics) -> bool:
        last = self.state.last_serial
        return line.serial is not None and last is not None and line.serial <= last

    def should_save(self, report: requests.Report) -> bool:
        state = self.state
        has_tried = report.saved or report.save_error or self._is_repeat(report)
        if has_tried or state.order == "stop" or not (state.can_save and report.can_save):
            return False
        if any(name in report.metrics and report.metrics[name] is None for name in self.assignment.objectives):
            return False  # Diverged weights are of no use.
        is_due = state.save_policy.should_save(self.assignment, report.step, report.metrics, self.elapsed)
        is_halting = state.order == "halt" and state.save_policy.ends_step(self.assignment, report.step, report.metrics)
        return is_due or report.last or is_halting

    def may_offer_save(self, report: requests.Report) -> bool:
        """Whether a save that is due can wait for the decision. After a failed save, no offer could be relied on."""
        state = self.state
        if state.order or state.has_failed_to_save or self._is_last(report):
            return False
        return state.save_policy.may_offer(self.assignment, report.step, report.metrics, self.elapsed)

    def repeats_offer(self, report: requests.Report) -> bool:
        """Whether the trainer has sent its offered report again, because the sidecar has restarted."""
        offer = self.state.offer
        return offer is not None and replace(report, terminating=offer.terminating) == offer

    @property
    def next_checkpoint(self) -> str:
        return checkpoint_name(self.assignment.run, self.state.save_policy.count + 1)

    def on_report(self, report: requests.Report, *, offers_save: bool = False) -> bool:
        """Forwards the report, and returns whether the trainer should wait for a decision."""
        state = self.state
        waits = self._needs_decision(report)
        # The engine has the metrics of an offer already. The trainer may send them again with the same serial.
        is_offered = state.offer and (state.offer.step, state.offer.metrics) == (report.step, report.metrics)
        follows_offer = is_offered and (report.saved or report.save_error)
        is_new = follows_offer or not self._is_repeat(report)
        # A report that names any checkpoint but the next one is also a repeat.
        if is_new and (report.saved is None or report.saved.endswith(f"/{self.next_checkpoint}")):
            state.last_serial = report.serial
            if self.assignment.has_objective(report.metrics) and report.step >= state.save_policy.pace.step:
                state.declined_save = not report.can_save or bool(report.save_error)
            state.has_failed_to_save |= bool(report.save_error)
            message = self._new_report(report.step, {} if follows_offer else report.metrics, complete=report.complete)
            message.offers_save, state.offer = offers_save, report if offers_save else None
            message.saved = None if report.saved is None else state.save_policy.on_saved(self.elapsed)
            message.save_error, message.last = report.save_error and report.save_error[:1000], report.last
            message.intermediate = report.intermediate
            self._send(message)
        return waits and state.order != "stop"

    def _needs_decision(self, report: requests.Report) -> bool:
        assignment, before = self.assignment, self.state.save_policy.pace
        if self._is_last(report) or not assignment.has_objective(report.metrics):
            return False
        paces = [before.after(report.step), *([before] if assignment.decides_late and not report.complete else [])]
        return any(assignment.decision_steps.crossed(pace.previous, pace.step) for pace in paces)

    def _is_last(self, report: requests.Report) -> bool:
        return report.last or report.step == self.assignment.last_step

    def answer(self, report: requests.Report) -> Answer:
        state = self.state
        # A halt that came during the wait has no checkpoint yet, so it takes effect at the end of a later step.
        has_saved = state.save_policy.has_saved_whole_step or report.save_error or not state.can_save
        if state.order == "stop" or (state.order == "halt" and has_saved and not self._is_last(report)):
            if not state.interrupted:
                state.interrupted, state.term_at = True, self._clock() + EXIT_GRACE
            return {"do": "stop"}
        return {"do": "continue", **self.quiet_period(), **({"prune": True} if state.is_prune_advised else {})}

    def quiet_period(self) -> Answer:
        """Tells the client which reports need no answer: those below a step, for a limited time."""
        assignment, save_policy = self.assignment, self.state.save_policy
        decided = save_policy.pace.previous if assignment.decides_late else save_policy.pace.step
        until = min(assignment.decision_steps.first_after(decided), save_policy.first_step_to_save(assignment))
        return {"quietBelow": 0 if self.state.order else until, "quietSeconds": QUIET_SECONDS}

    def on_order(self, order: wire.Order) -> None:
        state = self.state
        if state.order in (order, "stop"):
            return
        state.order = order
        if state.ended or state.interrupted:
            self._terminate_in(EXIT_GRACE)
        elif order == "stop":
            self._terminate_in(STOP_GRACE if state.uses_client else 0)
        else:
            self._terminate_in(max(SAVE_GRACE, self.assignment.grace_seconds or 0) if state.can_save else 0)

    def kill(self) -> None:
        """For a trainer that has trained nothing, and is waiting for a checkpoint that it will not get."""
        self.state.term_grace = 0
        self._terminate_in(0)

    def _terminate_in(self, seconds: float) -> None:
        due = self._clock() + seconds
        self.state.term_at = due if self.state.term_at is None else min(self.state.term_at, due)

    def signal_due(self) -> Signal | None:
        state = self.state
        if state.term_at is None or self._clock() < state.term_at:
            return None
        signal: Signal = "KILL" if self._clock() >= state.term_at + state.term_grace else "TERM"
        if signal == self._signalled:
            return None
        self._signalled, state.interrupted = signal, True
        return signal

    def end(self, code: int, *, reusable: bool, tail: str | None = None) -> None:
        """Sends Exited. Give `tail` if the process is still running, so that its output has not ended."""
        state = self.state
        if tail is None:
            self._on_printed(self._parser.close())
            tail = self._output.tail()
        state.ended = True
        skip_advice = state.uses_client or code != 0
        names_seen = [] if skip_advice else self._parser.names_seen()
        read_nothing = state.seq == 1 and not (skip_advice or names_seen or state.order)
        exited = wire.Exited(
            *self._header(),
            code=code,
            tail=tail[-wire.MAX_TEXT :],
            interrupted=state.interrupted or (state.order == "halt" and code != 0),
            problem=state.problem and state.problem[: wire.MAX_TEXT],
            names_seen=names_seen,
            advice={} if skip_advice else self._parser.advice(),
            used_client=state.uses_client,
            reusable=reusable,
            unanswered=state.unanswered,
            unread=self._why_nothing_was_read() if read_nothing else None,
            can_save=state.can_save and not state.declined_save,
            folder_of=state.folder_of,
            checkpoint_missing=state.checkpoint_missing,
            preload_notice=state.preload_notice,
            outcome=state.outcome,
        )
        self._send(exited)

    def _why_nothing_was_read(self) -> str | None:
        file, patterns = self.assignment.metrics_file, self.assignment.patterns
        source = file or "its output"
        if not isinstance(self._parser, OutputParser):
            return self._parser.why_nothing_was_read(source)
        last_lines = "\n".join(self._parser.tail().strip().splitlines()[-6:])[-800:]
        if (file or patterns) and not last_lines:
            return f"it wrote nothing to {source}. Check that metricsFrom matches where the trainer writes its metrics"
        if patterns:
            return f"metricsFrom.patterns found no number in {source}; last lines:\n{last_lines}"
        return None  # The engine says what to print.

    def send_output(self) -> None:
        if tail := self._output.tail():
            self._send(wire.Output(self.assignment.run, 0, 0, tail[-wire.MAX_TEXT :]))
