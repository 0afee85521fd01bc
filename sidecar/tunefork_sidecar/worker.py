"""The sidecar's core: one worker, which executes one run or several. Its clock, host and `send` are injected."""

from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from msgspec import Struct, to_builtins

from tunefork_sidecar import requests, wire
from tunefork_sidecar.checkpoints import Checkpoints
from tunefork_sidecar.decisions import Decisions
from tunefork_sidecar.host import Host
from tunefork_sidecar.requests import Answer
from tunefork_sidecar.run import STOP_GRACE, Run, RunState
from tunefork_sidecar.run_files import RunFiles
from tunefork_sidecar.saving import SavePolicy
from tunefork_sidecar.stopwatch import Cause, Stopwatch
from tunefork_sidecar.teardown import Teardown
from tunefork_sidecar.uploads import UploadQueue

Respond = Callable[[Answer], None]

# A decision needs its step's checkpoint. If the upload takes longer than this, the trainer trains on meanwhile.
UPLOAD_TIMEOUT = 2
# A reused Pod takes no new run after this many seconds, so that it gives its quota back.
MAX_REUSE_SECONDS = 3600
# With this many messages unacknowledged, the trainer has to wait. No message is ever dropped.
MAX_BACKLOG = 20_000
# A message that no trainer waits for is delayed this long, so that several share one fsync.
LINGER_SECONDS = 0.02


class WorkerState(Struct):
    """What a restarted sidecar needs in order to continue."""

    started_at: float
    run: RunState
    # The assignment that the running process was started with.
    process: wire.Assignment | None = None
    # The process has been told to exit, and the current run needs a new one.
    replacing: bool = False
    # The Pod or the trainer got SIGTERM.
    terminating: bool = False
    # The worker will take no more runs.
    exiting: bool = False


class Worker:
    """Connects a trainer to the engine. `first` is the first assignment, or the state from before a restart.

    After a restart, `held` has the messages that were waiting for an upload.
    """

    def __init__(
        self,
        host: Host,
        checkpoints: Checkpoints,
        clock: Callable[[], float],
        first: wire.Assignment | WorkerState,
        send: Callable[[wire.AnyMessage], None],
        held: Iterable[wire.AnyMessage] = (),
    ) -> None:
        self._host = host
        self._checkpoints = checkpoints
        self._files = RunFiles(checkpoints)
        self._clock = clock
        self._stopwatch = Stopwatch(clock)
        self._is_saving = False
        self._decisions = Decisions(clock)
        self._next_responder: Respond | None = None
        # Requests that are answered once the checkpoint is fetched, and a report whose save waits for an upload.
        self._hellos: list[Respond] = []
        self._delayed_save: tuple[requests.Report, Respond] | None = None
        self._upload_began = clock()
        self.uploads = UploadQueue(checkpoints, send, held)
        checkpoints.on_problem = self._on_store_problem
        self.state = first if isinstance(first, WorkerState) else WorkerState(clock(), self._new_run_state(first))
        self.teardown = Teardown(host, self.state.run.assignment, clock)
        self._run = Run(self.state.run, clock, self._send)
        if isinstance(first, WorkerState):
            if self._fetch() and first.process is None:
                self._start()
        else:
            host.begin(first)
            if self._fetch():
                self._start()

    def _new_run_state(self, assignment: wire.Assignment) -> RunState:
        return RunState(self._files.with_folder_path(assignment), self._clock(), SavePolicy.for_run(assignment))

    def _send(self, message: wire.AnyMessage) -> None:
        if isinstance(message, wire.Report | wire.Exited):
            message.idle, self._is_saving = self._stopwatch.take(), False
            message.update = self._run.state.pending.take()
        if isinstance(message, wire.Report):
            self.teardown.on_report(message)
            if message.saved:
                self._upload_began = self._clock()
        self.uploads.add(message)

    def _on_store_problem(self, message: str, is_refusal: bool) -> None:
        self._send(wire.StoreProblem(self._run.assignment.run, 0, 0, message[:1000], is_refusal))

    def _fetch(self) -> bool:
        """Starts to fetch the run's checkpoint, and returns whether the run may go on. The trainer starts meanwhile."""
        self._files.fetch_checkpoint(self._run.state, self._on_fetched)
        return not self._run.state.ended

    def _on_fetched(self) -> None:
        """Ends the run if its checkpoint is missing. The trainer would fail, or continue from untrained weights."""
        run, process = self._run, self.state.process
        if not run.state.checkpoint_missing:
            hellos, self._hellos = self._hellos, []
            for respond in hellos:
                respond(self._describe())
        elif process and (process.run == run.assignment.run or self._hellos or self.state.replacing):
            run.kill()
        else:
            self._end(0, tail="")

    def _start(self) -> None:
        self._files.fetch_folder(self._run.state, self._start_process)

    def _start_process(self) -> None:
        self.state.process, self.state.replacing = self._run.assignment, False
        self.teardown = Teardown(self._host, self._run.assignment, self._clock)
        self._host.start(self._run.assignment)

    def snapshot(self) -> WorkerState:
        self.state.run = self._run.snapshot()
        return self.state

    @property
    def is_done(self) -> bool:
        return self.state.exiting and self.state.process is None and not self.uploads.held

    @property
    def is_waiting(self) -> bool:
        """Whether the trainer is idle until a reply comes. If not, its messages can be delayed by LINGER_SECONDS."""
        return self._decisions.is_waiting or self._run.state.ended

    @property
    def is_backlog_full(self) -> bool:
        return self._run.state.seq - self._decisions.acked > MAX_BACKLOG and not self.state.exiting

    def on_output(self, stream: int, data: bytes) -> None:
        if not self.state.replacing:
            self._run.on_output(stream, data)

    def on_exit(self, code: int) -> None:
        """Call when all the trainer's processes have exited, and all their output has been passed on."""
        state, run = self.state, self._run
        if self.teardown.problem:
            run.fail(self.teardown.problem)
        state.process = self._next_responder = self._delayed_save = None
        self._decisions.clear()
        self._hellos.clear()
        if state.replacing and not (state.exiting or run.state.checkpoint_missing):
            run.state.term_at = None
            self._start()
        elif run.state.ended:
            run.send_output()
        else:
            run.state.interrupted |= state.replacing
            self._end(code)

    def _end(self, code: int, tail: str | None = None) -> None:
        state, run = self.state, self._run
        if code and run.state.seq == 1 and not run.state.interrupted:
            # A trainer may save nothing, so an empty checkpoint counts as missing only if the run fails at once.
            run.state.checkpoint_missing |= run.state.fetched == "empty"
        self._files.cancel(run.state)
        ended_cleanly = code == 0 or run.state.interrupted
        is_young = self._clock() - state.started_at < MAX_REUSE_SECONDS
        reusable = run.assignment.reuses_worker and ended_cleanly and is_young
        reusable &= not (state.terminating or state.exiting)
        run.end(code, reusable=reusable, tail=tail)
        if not reusable:
            self._exit()

    def _exit(self) -> None:
        self.state.exiting = True
        self._run.on_order("stop")
        self._answer_next({"do": "exit"})
        self._answer_reports()

    def terminate(self) -> None:
        """Call on SIGTERM. The trainer saves if it can, and then stops."""
        self.state.terminating = True
        if self._run.state.ended:
            self._exit()
        else:
            self._run.on_order("halt")
            self._answer_reports()

    def abandon_uploads(self) -> None:
        """Gives up the messages that wait for an upload. The run then counts as lost."""
        if self.uploads.held:
            self.uploads.drop()
            self._exit()

    def flush_output(self) -> None:
        """Sends the tail of the output after the trainer's whole container was killed. The Pod's status says why."""
        if not self._run.state.ended:
            self._run.send_output()

    def on_reply(self, reply: wire.Reply) -> None:
        self._decisions.replies_are_late = False
        self._checkpoints.discard(reply.discard)
        if reply.dismissed:
            self.uploads.drop()
            self.uploads.skip_uploads(self._run.assignment.run)
            self._run.state.folder_of = None
            self._exit()
        elif reply.run == self._run.assignment.run:
            if reply.order == "stop":
                self.uploads.skip_uploads(reply.run)
                if self._decisions.is_trainer_ahead:  # The step that it is in the middle of is of no use.
                    self._run.state.term_grace = STOP_GRACE
            self._decisions.acknowledge(reply)
            self._run.state.is_prune_advised |= reply.advises_prune
            if reply.order:
                self._run.on_order(reply.order)
            self._answer_reports()
        elif reply.assignment and reply.run > self._run.assignment.run and not self.state.exiting:
            self._begin(reply.assignment)

    def _begin(self, assignment: wire.Assignment) -> None:
        process = self.state.process
        if process:
            self._host.drain()
            self._run.send_output()
        self._run = Run(self._new_run_state(assignment), self._clock, self._send)
        self._decisions.begin_run()
        self._host.begin(assignment)
        if not self._fetch():
            return
        if process is None:
            self._start()
        elif (process.argv, process.env) == (assignment.argv, assignment.env) and not assignment.has_own_paths:
            self._run.state.uses_client = True
            respond, self._next_responder = self._next_responder, None
            if respond:
                self._on_hello(respond)
        else:
            self.state.replacing = True  # The process was started with another trial's arguments.
            self._answer_next({"do": "exit"})

    def on_request(self, request: requests.Request, respond: Respond) -> None:
        run = self._run
        if isinstance(request, requests.Next):
            self._on_next(request, respond)
        elif isinstance(request, requests.Hello):
            run.state.uses_client = True
            self._on_hello(respond)
        elif not run.state.uses_client:
            respond({"do": "error", "message": "the first request must be `hello`"})
        elif isinstance(request, requests.Note):
            run.on_note(request)
        elif isinstance(request, requests.End):
            run.state.outcome = request.outcome, request.message
        elif run.state.ended:
            respond({"do": "stop"})
        elif request.saved and PurePosixPath(request.saved).parent != PurePosixPath(self._checkpoints.folder):
            self.reject(f"`saved` must be the folder from the `save` answer, but is {request.saved:.200}", respond)
        else:
            self._on_report(request, respond)

    def on_update(self, line: requests.Update) -> None:
        self._run.on_update(line)

    def _on_hello(self, respond: Respond) -> None:
        if self._run.state.fetched in (None, "missing") and not self._run.state.ended:
            self._hellos.append(respond)
        else:
            respond(self._describe())

    def reject(self, problem: str, respond: Respond) -> None:
        respond({"do": "error", "message": problem})
        self._run.fail(problem)

    def _on_report(self, report: requests.Report, respond: Respond) -> None:
        run = self._run
        run.state.can_save |= report.can_save and run.assignment.saving is not None
        # If the run is already interrupted, that SIGTERM may be our own.
        if report.terminating and not run.state.interrupted:
            self.terminate()
        if run.repeats_offer(report):
            self._await_request(report, respond)
        elif (should_save := run.should_save(report)) and self.uploads.held:
            self._delayed_save = report, respond  # A slow store slows the trainer, and does not fill the node.
        elif (
            should_save
            and run.may_offer_save(report)
            and not (self._decisions.replies_are_late or self.uploads.has_failed)
        ):
            run.on_report(report, offers_save=True)
            self._await_request(report, respond)
        elif should_save:
            self._ask_to_save(respond)
        elif run.on_report(report):
            self._decisions.add(run.state.seq, lambda: respond(self._run.answer(report)))
        else:
            respond(run.answer(report))

    def _ask_to_save(self, respond: Respond) -> None:
        self._is_saving = True
        folder = self._files.path_of(self._run.next_checkpoint)
        respond({"do": "save", "folder": folder, "flush": not self._checkpoints.is_scratch})

    def _await_request(self, report: requests.Report, respond: Respond) -> None:
        """Keeps the trainer at a report that offered a save. It saves unless the engine declines that in time."""
        run, seq = self._run, self._run.state.seq

        def answer() -> None:
            if run.state.order == "stop" or (run.state.order is None and self._decisions.has_declined_save(seq)):
                run.state.offer = None
                respond(run.answer(report))
            else:
                self._ask_to_save(respond)

        self._decisions.add(seq, answer)
        self._answer_reports()

    def _on_next(self, request: requests.Next, respond: Respond) -> None:
        run = self._run
        if request.after < run.assignment.run:  # The answer was lost when the sidecar restarted.
            if self.state.replacing:
                respond({"do": "exit"})
            else:
                self._on_hello(respond)
            return
        self._next_responder = respond
        if not run.state.ended and (request.error or run.assignment.reuse):
            self._end(1 if request.error else 0, request.error or "")
        elif self.state.exiting or not run.state.ended:
            self._answer_next({"do": "exit"})

    def _describe(self) -> Answer:
        assignment = self._run.assignment
        return {
            "do": "train",
            "run": assignment.run,
            "number": assignment.number,
            "seed": assignment.seed,
            "params": assignment.params,
            "step": int(assignment.step) if assignment.step == int(assignment.step) else assignment.step,
            "checkpoint": assignment.checkpoint and self._files.path_of(assignment.checkpoint),
            "checkpointParams": assignment.forked_from or assignment.params,
            "saving": assignment.saving is not None,
            "attributes": assignment.attributes or {},
            "offers": to_builtins(assignment.offers or wire.Offers()),
            **self._run.quiet_period(),
        }

    def describe_in_study(self, request: requests.Describe) -> Answer:
        assignment = self._run.assignment
        metrics = {"objectives": assignment.objectives, "constrained": assignment.constrained}
        has_source = bool(assignment.metrics_file or assignment.patterns)
        return self._describe() | metrics | {"metricsFrom": has_source} | self._run.describe(request)

    def _answer_next(self, answer: Answer) -> None:
        respond, self._next_responder = self._next_responder, None
        if respond:
            respond(answer)

    def _answer_reports(self) -> None:
        # A trainer that is told to halt may have little time, so its save does not wait for the decision.
        if self.state.exiting or (self._run.state.offer and self._run.state.order):
            self._decisions.answer_all()
        else:
            self._decisions.answer_decided(has_order=self._run.state.order is not None)

    def tick(self) -> None:
        """Call after every input, and a few times a second."""
        if self._delayed_save and not self.uploads.held:
            (report, respond), self._delayed_save = self._delayed_save, None
            self._on_report(report, respond)
        if self._run.state.order and not (self.state.process or self._run.state.ended):  # It waits for its folder.
            self._run.state.interrupted = True
            self._end(0, tail="")
        if self._hellos and self._run.state.order:
            self._run.kill()
        if self._waits_for_upload and self._clock() >= self._upload_began + UPLOAD_TIMEOUT:
            self._decisions.let_trainer_pass()
        self._run.state.unanswered += self._decisions.answer_overdue()
        self._run.send_early_update()
        if self.is_backlog_full:
            self.teardown.postpone()
        if self.state.process and (signal := self._run.signal_due()):
            self.teardown.signal_all(signal)
        self._stopwatch.switch(self._idle_cause)

    @property
    def _waits_for_upload(self) -> bool:
        return self._decisions.is_waiting and bool(self.uploads.held)

    @property
    def _idle_cause(self) -> Cause | None:
        if self._is_saving or self._delayed_save or self._waits_for_upload:
            return "saving"
        return "waiting" if self._decisions.is_waiting else "fetching" if self._hellos else None
