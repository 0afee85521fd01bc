"""Turns a run's event files into reports. It has the interface of OutputParser."""

import heapq
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

import msgspec

from tunefork_sidecar.output import AmbiguousLine, PrintedReport
from tunefork_sidecar.output.other_metrics import MAX_METRICS
from tunefork_sidecar.output.reports import Result
from tunefork_sidecar.tensorboard import events
from tunefork_sidecar.tensorboard.names import MAX_NAMES, Names
from tunefork_sidecar.tensorboard.steps import EventSteps
from tunefork_sidecar.tensorboard.stream import DamagedFile, EventStream

# Events wait for the end of a look at the folder, so that those of several files are read in the order of their times.
_MAX_UNSORTED = 10_000
# For how many looks an objective waits for the scalar that names its step.
_PATIENT_LOOKS = 5


@dataclass
class _State:
    steps: EventSteps
    stream: EventStream = field(default_factory=EventStream)
    names: Names = field(default_factory=Names)
    unsorted: dict[str, list[events.Event]] = field(default_factory=dict)
    # The latest objective: its event's step and file, and the Study's step for it once that is known.
    event_step: int | None = None
    path: str = ""
    step: float | None = None
    looks_waited: int = 0
    # The objectives that this step has had, and its metrics that have not been reported.
    objectives: list[str] = field(default_factory=list)
    current: dict[str, float] = field(default_factory=dict)
    # The latest values from other steps, which go with the next objective.
    ahead: dict[str, float] = field(default_factory=dict)
    # The metrics, other than the watched ones, that have been reported.
    others: list[str] = field(default_factory=list)
    has_failed: bool = False


class EventReader:
    """Reads the `objectives`, and the further metrics in `also`, from what `follow.sh` prints."""

    def __init__(self, objectives: Sequence[str], also: Sequence[str], unit: str | None, last_step: int | None) -> None:
        self._objectives, self._watched = objectives, tuple(dict.fromkeys([*objectives, *also]))
        self._state = _State(EventSteps(unit, last_step))
        self._results: list[Result] = []
        self._unsorted_count = 0

    def feed(self, stream: int, data: bytes) -> list[Result]:
        """An AmbiguousLine is returned, not raised, and nothing is read after it."""
        try:
            for item in () if self._state.has_failed else self._state.stream.feed(data):
                if item is None:
                    self._end_look()
                else:
                    self._add(*item)
        except DamagedFile as error:
            self._fail(f"the event file {error} is damaged. Check that no two processes write to one file")
        except AmbiguousLine as error:
            self._fail(str(error))
        results, self._results = self._results, []
        return results

    def close(self) -> list[Result]:
        """A metric that has been logged only after the last objective, such as a test score, goes with that one."""
        state, results = self._state, self.feed(1, b"" if self._state.stream.left else b"\n")
        if state.event_step is not None and not state.has_failed:
            late = {name: value for name, value in state.ahead.items() if name not in state.others}
            state.current = late | state.current
            self._report()
        return results + self.feed(1, b"")

    def _fail(self, problem: str) -> None:
        """Reports that have not been passed on may have come from the wrong series."""
        self._state.has_failed, self._results = True, [AmbiguousLine(problem)]

    def _add(self, path: str, record: bytes) -> None:
        state = self._state
        try:
            event = events.decode(record)
        except (ValueError, EOFError, struct.error) as error:
            raise DamagedFile(path) from error
        if event.has_hparams and path not in state.names.hparams_files:
            state.names.hparams_files.append(path)
        if event.scalars:
            state.unsorted.setdefault(path, []).append(event)
            self._unsorted_count += len(event.scalars)
        if self._unsorted_count > _MAX_UNSORTED:
            self._read_unsorted()

    def _read_unsorted(self) -> None:
        files = [[(path, event) for event in found] for path, found in self._state.unsorted.items()]
        self._state.unsorted, self._unsorted_count = {}, 0
        for path, event in heapq.merge(*files, key=lambda each: each[1].wall_time):
            for tag, value in event.scalars.items():
                # Lightning logs this filler before it trains.
                if (tag, event.step, value) != ("hp_metric", 0, -1):
                    self._on_scalar(path, tag, event.step, value)

    def _end_look(self) -> None:
        state = self._state
        self._read_unsorted()
        state.looks_waited += 1
        is_waiting = state.step is None and state.steps.may_await_scalar(state.event_step or 0)
        if not is_waiting or state.looks_waited > _PATIENT_LOOKS:
            self._report()

    def _on_scalar(self, path: str, tag: str, event_step: int, value: float) -> None:
        state = self._state
        if path == state.path and event_step != state.event_step:
            self._report()
        for name in state.names.of(path, tag, self._watched):
            if name in self._watched and not state.names.is_new_value(name, path, tag, event_step, value):
                continue
            if name in self._objectives:
                self._on_objective(name, path, event_step)
            (state.current if event_step == state.event_step else state.ahead)[name] = value
        if math.isfinite(value):
            state.steps.on_scalar(tag, event_step, value)

    def _on_objective(self, name: str, path: str, event_step: int) -> None:
        state = self._state
        if event_step != state.event_step or name in state.objectives:
            self._report()
            is_rewrite = event_step == state.event_step and state.steps.has_event_steps
            state.step = state.step if is_rewrite and state.steps.source != "scalar" else None
            state.event_step, state.path, state.looks_waited = event_step, path, 0
            state.objectives, state.current, state.ahead = [], state.ahead, {}
        state.objectives.append(name)

    def _report(self) -> None:
        state = self._state
        if state.event_step is None or not state.current:
            return
        if state.step is None:
            state.step = state.steps.assign(state.event_step)
        new = [name for name in state.current if name not in self._watched and name not in state.others]
        state.others += new[: MAX_METRICS - len(state.others)]
        kept = {*self._watched, *state.others}
        metrics, state.current = {name: value for name, value in state.current.items() if name in kept}, {}
        self._results += [PrintedReport(state.step, metrics)] if metrics else []

    def names_seen(self) -> list[str]:
        """If a watched metric was never read, the names that would work. The most similar come first."""
        names = self._state.names
        missing = next((name for name in self._watched if name not in names.series), None)
        if missing is None:
            return []
        found = [*names.series, *names.folders][:MAX_NAMES]
        return sorted(found, key=lambda name: -SequenceMatcher(None, missing, name).ratio())

    def advice(self) -> dict[str, str]:
        return {}

    def why_nothing_was_read(self, folder: str) -> str:
        stream = self._state.stream
        if stream.files:
            return f"its event files in {folder} have no scalars"
        if stream.unmarked:
            return (
                f"parallel trials share {folder}, and nothing shows which of them wrote {stream.unmarked}. Put "
                "${trial.number} in the trainer's folder and in metricsFrom.tensorboard, or set parallelism to 1"
            )
        return f"it wrote no event file in {folder}. Check that metricsFrom.tensorboard is the folder that it logs to"

    def snapshot(self) -> dict[str, Any]:
        """MessagePack inside, since JSON has no NaN."""
        snapshot: dict[str, Any] = msgspec.to_builtins({"events": msgspec.msgpack.encode(self._state)})
        return snapshot

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._state = msgspec.msgpack.decode(msgspec.convert(snapshot["events"], bytes), type=_State)
