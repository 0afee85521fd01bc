"""The sidecar's core: one worker, running one run or several. Its clock, its processes and its link are given."""

from collections import deque
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Protocol

from msgspec import Struct

from tunefork_sidecar import requests, wire
from tunefork_sidecar.attempt import Attempt, AttemptState, Signal
from tunefork_sidecar.requests import Answer
from tunefork_sidecar.saving import Saver

Respond = Callable[[Answer], None]

# With no decision in this many seconds the trainer goes on, and does not wait again until a reply comes.
DECISION_TIMEOUT = 10
# A reused Pod takes no new run after this many seconds, so that it gives its quota back.
MAX_LIFE = 3600
# With this many messages unacknowledged, the trainer is made to wait rather than have one dropped.
MAX_BACKLOG = 20_000
LINGER_SECONDS = 0.02


class Host(Protocol):
    """Where the trainer runs. It reports back through `Worker.on_output` and `Worker.on_exit`."""

    checkpoints: str

    def begin(self, assignment: wire.Assignment) -> None:
        """Output belongs to this run from now on."""

    def start(self, assignment: wire.Assignment) -> None: ...

    def drain(self) -> None:
        """Passes on all the output that there is so far."""

    def signal(self, name: Signal) -> None: ...

    def discard(self, name: str) -> None: ...


class WorkerState(Struct):
    born: float
    attempt: AttemptState
    # The assignment that the living process was started with.
    process: wire.Assignment | None = None
    # The process is on its way out, and the current run needs a new one.
    replacing: bool = False
    terminating: bool = False
    leaving: bool = False


def _count_files(folder: str) -> int | None:
    """None if the folder has gone. A folder that the sidecar's user may not list is taken to have a file."""
    try:
        return sum(1 for _ in Path(folder).iterdir())
    except OSError as error:
        return None if isinstance(error, FileNotFoundError) else 1


class Worker:
    def __init__(
        self,
        host: Host,
        clock: Callable[[], float],
        first: wire.Assignment | WorkerState,
        send: Callable[[wire.AnyMessage], None],
        count_files: Callable[[str], int | None] = _count_files,
    ) -> None:
        self._host = host
        self._count_files = count_files
        self._clock = clock
        self._send = send
        self._acked = 0
        self._link_is_slow = False
        self._waiting: deque[tuple[int, float, requests.Report, Respond]] = deque()
        self._wants_next: Respond | None = None
        self.state = first if isinstance(first, WorkerState) else WorkerState(clock(), self._fresh(first))
        self._attempt = Attempt(self.state.attempt, clock, send)
        if not isinstance(first, WorkerState):
            host.begin(first)
            if self._can_resume():
                self._start()

    def _fresh(self, assignment: wire.Assignment) -> AttemptState:
        return AttemptState(assignment, self._clock(), Saver.of(assignment))

    def _can_resume(self) -> bool:
        """Ends the run if its checkpoint has gone. A trainer would fail, or worse, go on from untrained weights."""
        attempt = self._attempt
        if self._files_to_resume_from() is None:
            attempt.state.checkpoint_missing = True
            self._end(0, tail="")
        return not attempt.state.checkpoint_missing

    def _files_to_resume_from(self) -> int | None:
        name = self._attempt.job.checkpoint
        return self._count_files(f"{self._host.checkpoints}/{name}") if name else 1

    def _start(self) -> None:
        self.state.process, self.state.replacing = self._attempt.job, False
        self._host.start(self._attempt.job)

    def snapshot(self) -> WorkerState:
        self.state.attempt = self._attempt.snapshot()
        return self.state

    @property
    def is_done(self) -> bool:
        return self.state.leaving and self.state.process is None

    @property
    def is_waiting(self) -> bool:
        """Whether the trainer is idle until a reply comes. If not, its messages may linger and share an fsync."""
        return bool(self._waiting) or self._attempt.state.ended

    @property
    def is_backed_up(self) -> bool:
        return self._attempt.state.seq - self._acked > MAX_BACKLOG and not self.state.leaving

    def on_output(self, stream: int, data: bytes) -> None:
        if not self.state.replacing:
            self._attempt.on_output(stream, data)

    def on_exit(self, code: int) -> None:
        state, attempt = self.state, self._attempt
        state.process, self._wants_next = None, None
        self._waiting.clear()
        if state.replacing and not state.leaving:
            attempt.state.term_at = None
            self._start()
        elif attempt.state.ended:
            attempt.send_output()
        else:
            attempt.state.cut_short |= state.replacing
            self._end(code)

    def _end(self, code: int, tail: str | None = None) -> None:
        state, attempt = self.state, self._attempt
        if code and attempt.state.seq == 1 and not attempt.state.cut_short:
            # Only a failure shows that an empty folder has lost its files, since a trainer may save nothing.
            attempt.state.checkpoint_missing = not self._files_to_resume_from()
        is_sound = code == 0 or attempt.state.cut_short
        is_young = self._clock() - state.born < MAX_LIFE
        reusable = attempt.job.reuse and is_sound and is_young and not (state.terminating or state.leaving)
        attempt.end(code, reusable=reusable, tail=tail)
        if not reusable:
            self._leave()

    def _leave(self) -> None:
        self.state.leaving = True
        self._attempt.obey("stop")
        self._answer_next({"do": "exit"})
        self._answer_reports()

    def terminate(self) -> None:
        """The Pod is going away."""
        self.state.terminating = True
        if self._attempt.state.ended:
            self._leave()
        else:
            self._attempt.obey("halt")

    def last_words(self) -> None:
        """The trainer's container was killed whole. The Pod's status will say why."""
        if not self._attempt.state.ended:
            self._attempt.send_output()

    def on_reply(self, reply: wire.Reply) -> None:
        self._link_is_slow = False
        for name in reply.discard:
            self._host.discard(name)
        if reply.dismissed:
            self._leave()
        elif reply.run == self._attempt.job.run:
            self._acked = max(self._acked, reply.ack)
            if reply.order:
                self._attempt.obey(reply.order)
            self._answer_reports()
        elif reply.assignment and reply.run > self._attempt.job.run and not self.state.leaving:
            self._begin(reply.assignment)

    def _begin(self, job: wire.Assignment) -> None:
        process = self.state.process
        if process:
            self._host.drain()
            self._attempt.send_output()
        self._attempt, self._acked = Attempt(self._fresh(job), self._clock, self._send), 0
        self._host.begin(job)
        if not self._can_resume():
            return
        if process is None:
            self._start()
        elif (process.argv, process.env) == (job.argv, job.env):
            self._attempt.state.uses_client = True
            self._answer_next(self._describe())
        else:
            self.state.replacing = True  # Its arguments would be another trial's.
            self._answer_next({"do": "exit"})

    def on_request(self, request: requests.Request, respond: Respond) -> None:
        attempt = self._attempt
        if isinstance(request, requests.Next):
            self._on_next(request, respond)
        elif isinstance(request, requests.Hello):
            attempt.state.uses_client = True
            respond(self._describe())
        elif not attempt.state.uses_client:
            respond({"do": "error", "message": "say hello first"})
        elif isinstance(request, requests.Note):
            attempt.on_note(request)
        elif attempt.state.ended:
            respond({"do": "stop"})
        elif request.saved and PurePosixPath(request.saved).parent != PurePosixPath(self._host.checkpoints):
            self.refuse(f"`saved` should be the folder that it was told, but is {request.saved:.200}", respond)
        else:
            self._on_report(request, respond)

    def refuse(self, problem: str, respond: Respond) -> None:
        respond({"do": "error", "message": problem})
        self._attempt.abandon(problem)

    def _on_report(self, report: requests.Report, respond: Respond) -> None:
        attempt = self._attempt
        attempt.state.can_save |= report.can_save and attempt.job.saving is not None
        if report.terminating:
            self.terminate()
        if attempt.wants_save(report):
            respond({"do": "save", "folder": f"{self._host.checkpoints}/{attempt.next_checkpoint}"})
        elif attempt.on_report(report):
            deadline = self._clock() + (0 if self._link_is_slow else DECISION_TIMEOUT)
            self._waiting.append((attempt.state.seq, deadline, report, respond))
        else:
            respond(attempt.verdict(report))

    def _on_next(self, request: requests.Next, respond: Respond) -> None:
        attempt = self._attempt
        if request.after < attempt.job.run:  # The answer was lost in our restart.
            respond({"do": "exit"} if self.state.replacing else self._describe())
            return
        self._wants_next = respond
        if not attempt.state.ended and (request.error or attempt.job.reuse):
            self._end(1 if request.error else 0, request.error or "")
        elif self.state.leaving or not attempt.state.ended:
            self._answer_next({"do": "exit"})

    def _describe(self) -> Answer:
        job = self._attempt.job
        return {
            "do": "train",
            "run": job.run,
            "number": job.number,
            "seed": job.seed,
            "params": job.params,
            "step": int(job.step) if job.step == int(job.step) else job.step,
            "checkpoint": job.checkpoint and f"{self._host.checkpoints}/{job.checkpoint}",
            "checkpointParams": job.forked_from or job.params,
            "saving": job.saving is not None,
            **self._attempt.quiet(),
        }

    def _answer_next(self, answer: Answer) -> None:
        respond, self._wants_next = self._wants_next, None
        if respond:
            respond(answer)

    def _answer_reports(self) -> None:
        while self._waiting and (self._waiting[0][0] <= self._acked or self._link_is_slow or self.state.leaving):
            _, _, report, respond = self._waiting.popleft()
            respond(self._attempt.verdict(report))

    def tick(self) -> None:
        """Call after every input, and a few times a second."""
        if self._waiting and self._clock() >= self._waiting[0][1]:
            self._link_is_slow = True
            self._attempt.state.unanswered += len(self._waiting)
            self._answer_reports()
        if self.state.process and (signal := self._attempt.signal_due()):
            self._host.signal(signal)
