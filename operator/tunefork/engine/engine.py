"""The engine's one loop. A driver calls `step`, appends the entry to the log, and only then acts."""

from collections.abc import Iterable

from tunefork import __version__
from tunefork.engine import actions, edits, growth, inputs, limits, priors, retention, runs, slots, stopping
from tunefork.engine import events as e
from tunefork.engine.assignment import assignment
from tunefork.engine.budget import can_sample
from tunefork.engine.context import Context
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Run
from tunefork.plugins import StudySpec
from tunefork.spec.actions import Action
from tunefork_sidecar import wire

_AFFECT_CHECKPOINTS = (e.TrialMoved, e.TrialForked, e.StudyEnded, e.FolderKept)


class Engine:
    """Runs one study. If an entry cannot be appended, the state is ahead of the log: drop the engine and replay."""

    def __init__(self, state: StudyState) -> None:
        self.state = state
        self._context = Context(state)

    @classmethod
    def open(cls, name: str, spec: StudySpec, now: float, *, scripted: bool = False) -> Engine:
        """Starts a new study. The first `step` returns its first entry."""
        opened = e.StudyOpened(name, spec.to_json(), scripted)
        engine = cls(StudyState.open(opened, now))
        engine._context.emit(opened)
        if spec.warm_start and spec.warm_start.trials:
            engine._context.emit(priors.given_priors(spec.warm_start.trials, spec))
        return engine

    def step(self, now: float, received: Iterable[inputs.Input] = (), *, catching_up: bool = False) -> e.Entry | None:
        """Handles the inputs, and returns the entry to append, or None if nothing happened.

        While `catching_up`, some runs' messages have not arrived yet, so no run is stopped for a limit.
        """
        context, state = self._context, self.state
        state.now = max(state.now, now)
        ended_before = len(state.index.ended)

        # 1. Record what happened.
        for item in received:
            self._receive(item)
        runs.receive_deferred(context)
        if len(state.index.ended) > ended_before:
            growth.grow_bounds(context)

        # 2. Stop what must stop, or else start what can start.
        if state.outcome is None:
            edits.set_aside_waiting_trials(context)
            if not catching_up:
                stopping.enforce_timeouts(context)
                stopping.end_unresponsive_runs(context)
            limit = limits.reached(state)
            if not (limit or context.is_suspended or state.scripted):
                slots.fill(context)
            elif (limit or (context.is_suspended and not state.scripted)) and not catching_up:
                stopping.stop_all_runs(context, limit)
                if not (context.is_suspended or state.scripted):
                    slots.fill_outside_budget(context)
            has_more = context.is_suspended or (state.scripted and can_sample(state))
            if not (state.live or state.index.active) and (limit or not has_more):
                context.emit(limits.outcome(state, limit))

        # 3. Update the clock, release checkpoints, and save the scheduler's state.
        context.idle_workers.clear()
        clock_runs = state.usage.has_begun and state.outcome is None and not context.is_suspended
        if clock_runs != (state.usage.clock_since is not None):
            context.emit(e.ClockSwitched(clock_runs))
        if state.gc_candidates and any(map(_affects_checkpoints, context.events)):
            retention.release_unused_checkpoints(context)
        if not context.events:
            return None
        context.call_scheduler(lambda: context.save_state("scheduler"))
        events, context.events = context.events, []
        return e.Entry(e.VERSION, state.now, events, __version__)

    def suspend_runs(self, why: str, *received: inputs.Input) -> e.Entry | None:
        """Ends the runs and suspends the study at the time of its last entry, so that no time since then counts."""
        lost = [inputs.Lost(number, why) for number in self.state.live]
        return self.step(self.state.now, [inputs.Suspend(), *lost, *received])

    def _receive(self, item: inputs.Input) -> None:
        context, state = self._context, self.state
        match item:
            case wire.Message():
                runs.receive(context, item)
            case inputs.Lost(number, message) if run := state.live.get(number):
                runs.interrupt(context, run, message)
            case inputs.Killed(number, message) if run := state.live.get(number):
                runs.crash(context, run, run.seconds_at(state.now), e.Reason.KILLED, message)
            case inputs.Killed(number, message, True) if state.runs[number].trial.number in state.index.active:
                # It was logged as an interruption, but another run would be killed too.
                context.fail(state.runs[number], e.Reason.KILLED, message)
            case inputs.Evicted(number, message):
                runs.evicted(context, state.runs[number], message)
            case inputs.Edit(spec):
                edits.apply(context, spec)
            case Action() | inputs.SetSuspended() | inputs.RaiseBudget():
                actions.apply(context, item)
            case inputs.Suspend(suspended):
                context.suspended_by_driver = suspended
            case inputs.LimitTrials(most):
                state.max_trials = most
            case inputs.Ask() if not (state.outcome or context.is_suspended or limits.reached(state)):
                slots.launch_next(context)
            case e.PriorsLoaded():
                context.emit(item)
                context.build_algorithms()  # A prior is outside the space until its parameters are discovered.
            case e.Event():
                context.emit(item)

    @property
    def may_sample(self) -> bool:
        """Whether a step with only reports may have to find new work, which can be slow."""
        return len(self.state.live) < self.state.spec.parallelism or self._context.scheduler.synchronous

    def assignment(self, run: Run) -> wire.Assignment:
        scheduler = self._context.scheduler
        on_request = scheduler.saves_only_to_pause and not scheduler.synchronous
        return assignment(
            self.state, run, scheduler.decision_steps, scheduler.checkpoint_steps, saves_on_request=on_request
        )

    def describe(self) -> dict[str, str]:
        """The names of the sampler and the scheduler, each with its description."""
        choices = {"sampler": self.state.spec.sampler, "scheduler": self.state.spec.scheduler}
        return {
            role: ": ".join(filter(None, [*choices[role], algorithm.describe()]))
            for role, algorithm in self._context.algorithms.items()
        }


def _affects_checkpoints(event: e.Event) -> bool:
    return isinstance(event, _AFFECT_CHECKPOINTS) or (isinstance(event, e.Reported) and bool(event.saved))
