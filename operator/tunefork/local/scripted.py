"""Ask and tell: a local study whose trials run wherever the caller likes."""

import math
import os
import time
import traceback
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, SupportsFloat, SupportsIndex

import msgspec

from tunefork.engine.engine import Engine
from tunefork.engine.inputs import Ask, Input, Killed
from tunefork.engine.trial import Run
from tunefork.errors import SpecError, TuneforkError
from tunefork.local import DEFAULT_DIR
from tunefork.local.folder import StudyFolder
from tunefork.local.unlogged import has_overdue_trial
from tunefork.results.trials import TrialResult, trial_result
from tunefork.spec.manifest import Manifest, parse_manifest, read_manifest
from tunefork.storage.sqlite_log import SqliteLog
from tunefork_sidecar import wire


@dataclass(frozen=True)
class Asked:
    """A trial that `ask` has handed out."""

    number: int
    params: dict[str, wire.Value]
    seed: int
    # The step to stop at, if the study or its sampler names one.
    steps: int | None


type TrialOrNumber = Asked | TrialResult | int


class ScriptedStudy:
    """A study that you drive with `ask` and `tell`. Any number of processes and threads may use it at once."""

    def __init__(self, manifest: Manifest | Mapping[str, Any] | Path | str, dir: Path | str = DEFAULT_DIR) -> None:
        """`manifest` is a Study's file, or the Study as a dict. It needs no template."""
        if not isinstance(manifest, Manifest):
            manifest = parse_manifest(manifest) if isinstance(manifest, Mapping) else read_manifest(Path(manifest))
        if manifest.spec.seeds > 1 or manifest.spec.confirm_top:
            raise SpecError(
                "spec.seeds, confirmTop: ask and tell run each trial once; average your seeds and tell the mean"
            )
        if not manifest.spec.parameters:
            raise SpecError("spec.parameters: is required for ask and tell, which have no `suggest_*`")
        self._folder = StudyFolder(Path(dir), manifest.name)
        with self._folder.locked(wait=True):
            if not any(self._folder.entries()):
                self._folder.check()
            self._open_log()
            engine, inputs = self._folder.open(self._log, manifest, scripted=True)
            self._step(engine, inputs)
            self._engine: Engine | None = engine

    @classmethod
    def named(cls, name: str, dir: Path | str = DEFAULT_DIR) -> ScriptedStudy:
        """Opens a study that has already begun."""
        return cls(Manifest(name, StudyFolder(Path(dir), name).read().spec), dir)

    def ask(self) -> Asked | None:
        """Returns a new trial, or None when the budget or the search space is used up."""
        with self._transaction() as engine:
            state, now = engine.state, time.time()
            number = len(state.runs)
            asked = engine.step(now, [Ask()])
            if len(state.runs) == number:
                if asked:
                    self._log.append(asked)
                if state.sampling.error:
                    raise TuneforkError(f"the sampler failed: {state.sampling.error}")
                return None
            started = engine.step(now, [wire.Started(number, 1, 0)])
            assert asked is not None and started is not None
            self._log.append(msgspec.structs.replace(started, events=[*asked.events, *started.events]))
            trial = state.runs[number].trial
            steps = trial.step_budget or state.spec.last_step
            return Asked(trial.number, dict(trial.params), trial.replicates[0].seed, steps)

    def tell(
        self, trial: TrialOrNumber, metrics: Mapping[str, SupportsFloat], step: float | None = None
    ) -> TrialResult:
        """Gives a trial's result, which completes it.

        A `step` below `resource.max` makes it an intermediate report. Keep training while the state is Running.
        """
        try:
            finite = wire.finite({str(name): each for name, each in metrics.items()})
        except AttributeError, TypeError:
            raise TuneforkError(f'the metrics should be like {{"loss": 0.3}}, but are {metrics!r:.200}') from None
        with self._transaction() as engine:
            spec, run = engine.state.spec, self._run_of(engine, trial)
            if run.number not in engine.state.live:
                return trial_result(run.trial)
            is_last = step is None or (
                step >= (spec.last_step or math.inf) and run.replicate.pace.after(step).has_all_reports(step)
            )
            wanted = spec.required_metrics if is_last else spec.metrics
            given = {*metrics, *run.replicate.series.latest} if is_last else metrics
            if missing := [name for name in wanted if name not in given]:
                raise TuneforkError(f"{missing[0]} is missing; the metrics given were: {', '.join(metrics)}")
            if step is None:
                step = run.trial.step_budget or spec.last_step or int(run.step) + 1
            elapsed = run.seconds_at(time.time())
            messages: list[wire.AnyMessage] = [wire.Report(run.number, run.seq + 1, elapsed, float(step), finite)]
            if is_last:
                messages.append(wire.Exited(run.number, run.seq + 2, elapsed, 0))
            try:
                self._step(engine, list(wire.decode_messages(wire.encode(messages))))
            except msgspec.ValidationError as error:
                raise TuneforkError(f"the report is out of bounds: {error}") from None
            return trial_result(run.trial)

    def fail(self, trial: TrialOrNumber, why: str | BaseException = "the caller said so") -> TrialResult:
        with self._transaction() as engine:
            run = self._run_of(engine, trial)
            self._step(engine, [Killed(run.number, _described(why))])
            return trial_result(run.trial)

    @contextmanager
    def running(self, trial: TrialOrNumber) -> Iterator[None]:
        """Ends the trial with the block. It fails if nothing was told, or on an exception, which is raised again."""
        with self._transaction() as engine:
            number = self._run_of(engine, trial).number
        try:
            yield
        except BaseException as error:
            self._end(number, error)
            raise
        self._end(number, None)

    def _end(self, number: int, error: BaseException | None) -> None:
        """Ends a run. The engine ignores this if the run has already ended."""
        with self._transaction() as engine:
            run = engine.state.runs[number]
            if error is None and run.replicate.series.scored:
                ending: Input = wire.Exited(number, run.seq + 1, run.seconds_at(time.time()), 0, used_client=True)
            else:
                why = error or "its `with study.running(trial)` block ended with no result told"
                ending = Killed(number, _described(why))
            self._step(engine, [ending])

    def trials(self) -> list[TrialResult]:
        with self._transaction(time_out=True) as engine:
            return [trial_result(trial) for trial in engine.state.trials]

    def best(self) -> TrialResult | None:
        with self._transaction(time_out=True) as engine:
            return trial_result(best) if (best := engine.state.ranking.best) else None

    @contextmanager
    def _transaction(self, *, time_out: bool = False) -> Iterator[Engine]:
        """Holds the lock, and gives an engine that is up to date with what other processes have logged.

        No process watches the clock for this study, so a caller that only reads asks to `time_out` overdue trials.
        """
        with self._folder.locked(wait=True):
            if self._pid != os.getpid():  # A SQLite connection must not be used after a fork.
                self._open_log()
            engine, self._engine = self._engine, None  # After an exception the engine may be ahead of the log.
            saved = dict(engine.state.saved_states) if engine else None
            state = self._log.load(engine.state if engine else None)
            assert state is not None
            if engine is None or state.saved_states != saved:
                engine = Engine(state)
            if time_out and has_overdue_trial(state, time.time()):
                self._step(engine, [])
            yield engine
            self._log.keep_snapshot(state)
            self._engine = engine

    def _open_log(self) -> None:
        self._log, self._pid, self._engine = SqliteLog(self._folder.log_path), os.getpid(), None
        weakref.finalize(self, self._log.close)

    def _step(self, engine: Engine, inputs: list[Input]) -> None:
        if entry := engine.step(time.time(), inputs):
            self._log.append(entry)

    def _run_of(self, engine: Engine, given: TrialOrNumber) -> Run:
        trials, number = engine.state.trials, given.number if isinstance(given, Asked | TrialResult) else given
        if not isinstance(number, SupportsIndex):
            raise TuneforkError(f"the trial should be what `ask` returned, or its number, but is {given!r:.200}")
        if not 0 <= number < len(trials) or not trials[number].runs:
            raise TuneforkError(f"trial {number} has not been asked for")
        trial = trials[number]
        if trial.state in ("Completed", "Failed") and trial.reason != "TimedOut":
            raise TuneforkError(f"trial {number} is already {trial.state}")
        return trial.runs[-1]


def _described(why: str | BaseException) -> str:
    return "".join(traceback.format_exception_only(why)).strip() if isinstance(why, BaseException) else why
