"""One run, as its sidecar sees it: output and requests go in, numbered messages come out. There is no I/O here."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from tunefork_sidecar import requests, wire
from tunefork_sidecar.checkpoints import checkpoint_name
from tunefork_sidecar.output import AmbiguousLine, OutputParser, PrintedReport
from tunefork_sidecar.requests import Answer
from tunefork_sidecar.saving import Saver

Signal = Literal["TERM", "KILL"]

# In seconds, how long a program has to reach a report: to save there, or only to hear "stop".
TIME_TO_SAVE, TIME_TO_HEAR = 300, 2
# How long it then has to leave, and to die once it has had TERM.
TIME_TO_LEAVE, TIME_TO_DIE = 30, 10
# A client may go this long without asking, which bounds how late it hears of a stop.
QUIET_SECONDS = 0.5
# After stdout and stderr, the third stream is what the metrics file gains.
FILE_STREAM = 3


class AttemptState(Struct):
    """What a restarted sidecar needs in order to go on."""

    assignment: wire.Assignment
    began: float
    saver: Saver
    seq: int = 0
    last_serial: int | None = None
    parser: dict[str, Any] | None = None
    uses_client: bool = False
    can_save: bool = False
    # Its latest objective came with no way to save, or the save failed.
    declined_save: bool = False
    order: wire.Order | None = None
    # When the program is to get TERM, and whether we have cut it short, by that or by answering "stop".
    term_at: float | None = None
    cut_short: bool = False
    problem: str | None = None
    unanswered: int = 0
    checkpoint_missing: bool = False
    ended: bool = False


class Attempt:
    def __init__(
        self, state: AttemptState, clock: Callable[[], float], send: Callable[[wire.AnyMessage], None]
    ) -> None:
        self.state = state
        self.job = job = state.assignment
        self._clock = clock
        self._send = send
        self._signalled: Signal | None = None
        self._parser = OutputParser(job.objectives, job.constrained, job.unit, job.patterns or ())
        # Beside a metrics file, the output is kept only for its tail.
        self._output = OutputParser([], [], None) if job.metrics_file else self._parser
        if state.parser:
            self._parser.restore(state.parser)
        if state.seq == 0:
            send(wire.Started(*self._header()))

    def snapshot(self) -> AttemptState:
        self.state.parser = None if self.state.uses_client else self._parser.snapshot()
        return self.state

    @property
    def elapsed(self) -> float:
        return self._clock() - self.state.began

    def _header(self) -> tuple[int, int, float]:
        self.state.seq += 1
        return self.job.run, self.state.seq, round(self.elapsed, 6)

    def on_output(self, stream: int, data: bytes) -> None:
        if stream != FILE_STREAM:
            self._take(self._output.feed(stream, data))
        elif self.job.metrics_file:
            self._take(self._parser.feed(1, data))

    def _take(self, found: list[PrintedReport | AmbiguousLine]) -> None:
        state = self.state
        for item in () if state.uses_client or state.ended else found:
            if state.problem or state.order == "stop":
                return
            if isinstance(item, AmbiguousLine):
                self.abandon(str(item))
            elif not 0 <= item.step <= wire.MAX_STEP:
                self.abandon(f"it printed {self.job.unit} {item.step:g}, but steps run from 0 to {wire.MAX_STEP:g}")
            else:
                self._record(item.step, wire.finite(item.metrics), counted=item.counted)

    def abandon(self, problem: str) -> None:
        """Fails the run for something that the program said."""
        self.state.problem = self.state.problem or problem
        self._term_in(0)

    def _record(
        self,
        step: float,
        metrics: wire.Metrics,
        *,
        asked: requests.Report | None = None,
        complete: bool = False,
        counted: bool = False,
    ) -> None:
        saver = self.state.saver
        if asked and self.job.has_objective(metrics) and step >= saver.pace.step:
            self.state.declined_save = not asked.can_save or bool(asked.save_error)
        saver.note(self.job, step, metrics)
        report = wire.Report(*self._header(), step, metrics, complete=complete, counted=counted)
        if asked:
            report.saved = None if asked.saved is None else saver.saved(self.elapsed)
            report.save_error, report.last = asked.save_error and asked.save_error[:1000], asked.last
        self._send(report)

    def on_note(self, note: requests.Note) -> None:
        if not (self.state.ended or self._is_repeat(note)):
            self.state.last_serial = note.serial
            self._record(note.step, note.metrics, complete=note.complete)

    def _is_repeat(self, line: requests.Note | requests.Report) -> bool:
        last = self.state.last_serial
        return line.serial is not None and last is not None and line.serial <= last

    def wants_save(self, report: requests.Report) -> bool:
        state = self.state
        if not (state.can_save and report.can_save) or report.saved or report.save_error or state.order == "stop":
            return False
        if self._is_repeat(report):
            return False
        if any(name in report.metrics and report.metrics[name] is None for name in self.job.objectives):
            return False  # Diverged weights are of no use.
        is_due = state.saver.wants(self.job, report.step, report.metrics, self.elapsed)
        is_halting = state.order == "halt" and state.saver.ends_step(self.job, report.step, report.metrics)
        return is_due or report.last or is_halting

    @property
    def next_checkpoint(self) -> str:
        return checkpoint_name(self.job.run, self.state.saver.count + 1)

    def on_report(self, report: requests.Report) -> bool:
        """Sends it on, and returns whether the program should wait for the decision."""
        state = self.state
        waits = self._may_be_decided(report)
        # A report of any other folder than the next is a repeat too.
        if not self._is_repeat(report) and (report.saved is None or report.saved.endswith(f"/{self.next_checkpoint}")):
            state.last_serial = report.serial
            self._record(report.step, report.metrics, asked=report, complete=report.complete)
        return waits and state.order != "stop"

    def _may_be_decided(self, report: requests.Report) -> bool:
        job, before = self.job, self.state.saver.pace
        if self._is_last(report) or not job.has_objective(report.metrics):
            return False
        paces = [before.after(report.step), *([before] if job.decides_late and not report.complete else [])]
        return any(job.decision_steps.crossed(pace.previous, pace.step) for pace in paces)

    def _is_last(self, report: requests.Report) -> bool:
        return report.last or report.step == self.job.last_step

    def verdict(self, report: requests.Report) -> Answer:
        state = self.state
        # A halt that came during the wait has no checkpoint yet, so it takes effect at the end of a later step.
        has_saved = state.saver.has_saved_whole_step or report.save_error or not state.can_save
        if state.order == "stop" or (state.order == "halt" and has_saved and not self._is_last(report)):
            if not state.cut_short:
                state.cut_short, state.term_at = True, self._clock() + TIME_TO_LEAVE
            return {"do": "stop"}
        return {"do": "continue", **self.quiet()}

    def quiet(self) -> Answer:
        """The reports that need no answer: those below a step, for a time."""
        job, saver = self.job, self.state.saver
        decided = saver.pace.previous if job.decides_late else saver.pace.step
        until = min(job.decision_steps.first_after(decided), saver.first_wanted(job))
        return {"quietBelow": 0 if self.state.order else until, "quietSeconds": QUIET_SECONDS}

    def obey(self, order: wire.Order) -> None:
        state = self.state
        if state.order in (order, "stop"):
            return
        state.order = order
        if state.ended or state.cut_short:
            self._term_in(TIME_TO_LEAVE)
        elif order == "stop":
            self._term_in(TIME_TO_HEAR if state.uses_client else 0)
        else:
            self._term_in(TIME_TO_SAVE if state.can_save else 0)

    def _term_in(self, seconds: float) -> None:
        due = self._clock() + seconds
        self.state.term_at = due if self.state.term_at is None else min(self.state.term_at, due)

    def signal_due(self) -> Signal | None:
        state = self.state
        if state.term_at is None or self._clock() < state.term_at:
            return None
        signal: Signal = "KILL" if self._clock() >= state.term_at + TIME_TO_DIE else "TERM"
        if signal == self._signalled:
            return None
        self._signalled, state.cut_short = signal, True
        return signal

    def end(self, code: int, *, reusable: bool, tail: str | None = None) -> None:
        """`tail` stands in for the output of a program that is still running."""
        state = self.state
        if tail is None:
            self._take(self._parser.close())
            tail = self._output.tail()
        state.ended = True
        names_seen = [] if state.uses_client or code else self._parser.names_seen()
        read_nothing = state.seq == 1 and not (code or names_seen or state.uses_client or state.order)
        exited = wire.Exited(
            *self._header(),
            code=code,
            tail=tail[-wire.MAX_TEXT :],
            interrupted=state.cut_short or (state.order == "halt" and code != 0),
            problem=state.problem and state.problem[: wire.MAX_TEXT],
            names_seen=names_seen,
            advice={} if state.uses_client or code else self._parser.advice(),
            used_client=state.uses_client,
            reusable=reusable,
            unanswered=state.unanswered,
            unread=self._why_nothing_was_read() if read_nothing else None,
            can_save=state.can_save and not state.declined_save,
            checkpoint_missing=state.checkpoint_missing,
        )
        self._send(exited)

    def _why_nothing_was_read(self) -> str | None:
        job = self.job
        if not (job.metrics_file or job.patterns):
            return None  # The engine says what to print.
        source = job.metrics_file or "its output"
        last_lines = "\n".join(self._parser.tail().strip().splitlines()[-6:])[-800:]
        if not last_lines:
            return f"it wrote nothing to {source}"
        return f"metricsFrom.patterns found no number in {source}; last lines:\n{last_lines}" if job.patterns else None

    def send_output(self) -> None:
        if tail := self._output.tail():
            self._send(wire.Output(self.job.run, 0, 0, tail[-wire.MAX_TEXT :]))
