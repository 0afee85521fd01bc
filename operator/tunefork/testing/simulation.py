"""Runs a study on a simulated clock, with a Python function in place of the trainer."""

import heapq
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, cast

from tunefork.engine import events, limits
from tunefork.engine.edits import check as check_edit
from tunefork.engine.engine import Engine
from tunefork.engine.fold import replay
from tunefork.engine.inputs import Edit, Input
from tunefork.engine.state import StudyState
from tunefork.plugins import StudySpec
from tunefork.plugins.registry import check_algorithms
from tunefork.results.trials import TrialResult, trial_result
from tunefork.spec.manifest import parse_manifest
from tunefork.spec.model import parse
from tunefork.testing.params import SimulatedParams
from tunefork_sidecar import wire
from tunefork_sidecar.checkpoints import checkpoint_name
from tunefork_sidecar.saving import SavePolicy
from tunefork_sidecar.stopwatch import Cause, Stopwatch
from tunefork_sidecar.updates import PendingUpdate

Params = dict[str, Any]
Metrics = Mapping[str, float]
# params -> one (seconds, metrics) for each step.
Train = Callable[[Params], Iterable[tuple[float, Metrics]]]
# (params, seed, step, weights) -> one (seconds, metrics, weights) for each step after `step`.
Training = Callable[[Params, int, int, Any], Iterable[tuple[float, Metrics, Any]]]


@dataclass(frozen=True, slots=True)
class SimulatedReport:
    """One report, with the simulated time at which it came."""

    time: float
    trial: int
    step: int
    metrics: Metrics


@dataclass(frozen=True)
class SimulatedEdit:
    """Replaces these fields of the Study's spec, once `after` trials have ended or paused, or when the study ends."""

    after: int
    fields: Mapping[str, Any]
    # The program for the runs that start from then on, if it changes too.
    train: Train | None = None


@dataclass
class Simulation:
    """The result of `simulate`."""

    state: StudyState
    reports: list[SimulatedReport] = field(default_factory=list)
    log: list[events.Entry] = field(default_factory=list)

    @property
    def trials(self) -> list[TrialResult]:
        return [trial_result(trial) for trial in self.state.trials]

    @property
    def best(self) -> TrialResult | None:
        return trial_result(self.state.ranking.best) if self.state.ranking.best else None

    @property
    def front(self) -> list[TrialResult]:
        return [trial_result(trial) for trial in self.state.ranking.front()]

    @property
    def succeeded(self) -> bool:
        return self.state.outcome is not None and self.state.outcome.succeeded


def simulate(
    manifest: Mapping[str, Any],
    train: Train,
    switch_seconds: float = 0.0,
    *,
    save_seconds: float = 0.0,
    restart_every: int | None = None,
    edits: Sequence[SimulatedEdit] = (),
) -> Simulation:
    """Runs a Study, given as a dict, where `train(params)` gives one (seconds, metrics) pair a step.

    Starting or resuming a trial costs `switch_seconds`, and saving a checkpoint costs `save_seconds`.
    The simulated trainer saves at every step where it may be paused, even if it then continues.
    An exception in `train` fails its trial. For a space in code, `params` also has the `suggest_*` methods.
    `restart_every` rebuilds the engine from its log after that many entries, as an operator's restart would.
    `edits` are applied in order, and one that a real study would refuse raises SpecError.
    """
    return simulate_training(
        manifest, _resumable(train), switch_seconds, save_seconds=save_seconds, restart_every=restart_every, edits=edits
    )


def _resumable(train: Train) -> Training:
    unfinished: dict[object, tuple[int, Iterator[tuple[float, Metrics]]]] = {}

    def training(params: Params, seed: int, step: int, weights: None) -> Iterator[tuple[float, Metrics, None]]:
        # A resumed trial continues the curve that it began, since `train` may be noisy.
        key = seed, cast("SimulatedParams", params).trial
        reached, curve = unfinished.get(key, (0, None))
        if curve is None or reached > step:
            reached, curve = 0, iter(train(params))
        for seconds, metrics in curve:
            reached += 1
            if reached > step:
                unfinished[key] = reached, curve
                yield seconds, metrics, None
        unfinished.pop(key, None)

    return training


def simulate_training(
    manifest: Mapping[str, Any],
    training: Training,
    switch_seconds: float = 0.0,
    *,
    save_seconds: float = 0.0,
    restart_every: int | None = None,
    edits: Sequence[SimulatedEdit] = (),
) -> Simulation:
    """Like `simulate`, for training that depends on its seed or on the weights that it inherits.

    `training(params, seed, step, weights)` yields (seconds, metrics, weights) for each step after `step`.
    It is given None for a fresh trial, and must not change weights that it has yielded.
    """
    spec = {key: value for key, value in manifest.get("spec", {}).items() if key not in ("template", "trainer")}
    defaults = {"apiVersion": "tunefork.dev/v1alpha1", "kind": "Study", "metadata": {"name": "simulation"}}
    study = parse_manifest({**defaults, **manifest, "spec": spec})
    engine = Engine.open(study.name, study.spec, 0.0)
    return _Simulator(engine, training, switch_seconds, save_seconds, restart_every).run(edits)


class _Simulator:
    def __init__(
        self, engine: Engine, training: Training, switch_seconds: float, save_seconds: float, restart_every: int | None
    ) -> None:
        self._engine = engine
        self._training = training
        self._switch_seconds = switch_seconds
        self._save_seconds = save_seconds
        self._restart_every = restart_every
        self._result = Simulation(engine.state)
        self._weights: dict[str, Any] = {}
        self._programs: list[Iterator[float | wire.AnyMessage]] = []
        self._wakes: list[tuple[float, int]] = []
        # By trial and seed, because a resumed `train` still has the `params` of its first run.
        self._updates: dict[tuple[int, int], PendingUpdate] = {}
        self._held: set[int] = set()
        self._now = 0.0

    def run(self, edits: Sequence[SimulatedEdit]) -> Simulation:
        self._step(())
        for edit in edits:
            self._run_until(edit.after)
            spec = parse(StudySpec, self._engine.state.spec.to_json() | dict(edit.fields), "spec")
            check_edit(self._engine.state, spec)
            check_algorithms(spec)
            self._training = _resumable(edit.train) if edit.train else self._training
            self._step([Edit(spec)])
        self._run_until(math.inf)
        return self._result

    def _run_until(self, stopped_trials: float) -> None:
        while self._wakes and len(self._engine.state.trials) - len(self._engine.state.index.active) < stopped_trials:
            deadline = limits.next_deadline(self._engine.state)
            if deadline is not None and deadline < self._wakes[0][0]:
                self._now = deadline
                self._step(())
                continue
            self._now, number = heapq.heappop(self._wakes)
            for action in self._programs[number]:
                if isinstance(action, wire.Report | wire.Exited):
                    run = self._engine.state.runs[number]
                    action.update = self._updates[run.trial.number, run.replicate.seed].take()
                if isinstance(action, wire.Message):
                    self._step((action,))
                else:
                    heapq.heappush(self._wakes, (self._now + action, number))
                    break

    def _step(self, received: Sequence[Input]) -> None:
        entry = self._engine.step(self._now, received)
        if entry is None:
            return
        self._result.log.append(entry)
        if self._restart_every and len(self._result.log) % self._restart_every == 0:
            state = replay(map(events.encode, self._result.log))
            assert state is not None
            self._engine, self._result.state = Engine(state), state
        state = self._engine.state
        for event in entry.events:
            if isinstance(event, events.CheckpointsReleased):
                for name in event.names:
                    self._weights.pop(name, None)
        for run in state.runs[len(self._programs) :]:
            self._programs.append(self._program(self._engine.assignment(run)))
            heapq.heappush(self._wakes, (self._now, run.number))
        for number in self._cut_short(entry):
            self._wakes = [(self._now if each == number else time, each) for time, each in self._wakes]
            heapq.heapify(self._wakes)

    def _cut_short(self, entry: events.Entry) -> list[int]:
        """The runs that were stopped in the middle of a step, or whose hold has ended."""
        if not any(isinstance(event, events.TrialMoved | events.RunOrdered) for event in entry.events):
            return []
        released = [number for number in self._held if not self._engine.state.runs[number].is_held]
        return released + [number for time, number in self._wakes if time > self._now and self._must_stop(number)]

    def _must_stop(self, number: int) -> bool:
        run = self._engine.state.runs[number]
        return run.order == "stop" or (run.order == "halt" and self._engine.state.spec.checkpoints is None)

    def _program(self, job: wire.Assignment) -> Iterator[float | wire.AnyMessage]:
        """One trainer and its sidecar. It yields seconds to let pass, and messages to send."""
        seq, began, save_policy, step = count(1), self._now, SavePolicy.for_run(job), int(job.step)
        if job.run not in self._engine.state.live:
            return
        weights = self._weights[job.checkpoint] if job.checkpoint else None
        yield wire.Started(job.run, next(seq), 0.0)
        yield self._switch_seconds
        code, tail, interrupted, stopwatch = 0, "", False, Stopwatch(lambda: self._now)
        pending = self._updates.setdefault((job.number, job.seed), PendingUpdate())
        try:
            for seconds, metrics, reached in self._training(SimulatedParams(job, pending), job.seed, step, weights):
                if update := pending.take_early(math.inf):
                    yield wire.EarlyUpdate(job.run, 0, 0, self._engine.state.runs[job.run].seq, update)
                if not self._must_stop(job.run):
                    yield float(seconds)
                if interrupted := self._must_stop(job.run):
                    break
                step, elapsed, saved = step + 1, self._now - began, None
                finite = wire.finite(metrics)
                halting = self._engine.state.runs[job.run].order == "halt"
                is_wanted = halting or save_policy.should_save(job, step, finite, elapsed)
                save_policy.on_report(job, step, finite)
                if is_wanted:
                    saved = yield from self._save(job, save_policy, began, reached, stopwatch)
                self._result.reports.append(SimulatedReport(self._now, job.number, step, metrics))
                yield wire.Report(
                    job.run, next(seq), self._now - began, step, finite, saved, complete=True, idle=stopwatch.take()
                )
                while self._engine.state.runs[job.run].is_held:
                    self._held.add(job.run)
                    yield from _pass(wire.MAX_HOLD_SECONDS, "waiting", stopwatch)
                    self._held.remove(job.run)
                if interrupted := self._engine.state.runs[job.run].order == "stop" or halting:
                    break
            if job.saving and step > job.step and not (interrupted or save_policy.is_step_saved):
                # It ended before `resource.max`, where a trainer passes `last=True`.
                saved = yield from self._save(job, save_policy, began, reached, stopwatch)
                yield wire.Report(
                    job.run,
                    next(seq),
                    self._now - began,
                    step,
                    {},
                    saved,
                    complete=True,
                    last=True,
                    idle=stopwatch.take(),
                )
        except Exception as error:
            code, tail = 1, f"{type(error).__name__}: {error}"
        yield wire.Exited(
            job.run, next(seq), self._now - began, code, tail, interrupted, used_client=True, idle=stopwatch.take()
        )

    def _save(
        self, job: wire.Assignment, save_policy: SavePolicy, began: float, weights: Any, stopwatch: Stopwatch
    ) -> Generator[float, None, int]:
        yield from _pass(self._save_seconds, "saving", stopwatch)
        number = save_policy.on_saved(self._now - began)
        self._weights[checkpoint_name(job.run, number)] = weights
        return number


def _pass(seconds: float, cause: Cause, stopwatch: Stopwatch) -> Iterator[float]:
    """Lets time pass in which the trainer does not train."""
    stopwatch.switch(cause)
    if seconds:
        yield seconds
    stopwatch.switch(None)
