"""Works out when each run used a worker, and how much GPU time the study had spent by then."""

import heapq
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from tunefork.analysis.history import TrialHistory
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Run


class Bar(Struct):
    """One run. Times are seconds since the study's first launch."""

    trial: int
    lane: int
    launched: float
    started: float
    ended: float
    # A trial's state, or Interrupted.
    outcome: str


def bars(history: TrialHistory) -> list[Bar]:
    """One for each run, in order. Workers that never ran at the same time share a lane."""
    state = history.state
    found = [_bar(history, run) for run in state.runs]
    last_ends = {run.worker: bar.ended for run, bar in zip(state.runs, found, strict=True)}
    lanes: dict[int, int] = {}
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    for run, bar in zip(state.runs, found, strict=True):
        if run.worker not in lanes:
            while busy and busy[0][0] <= bar.launched:
                heapq.heappush(free, heapq.heappop(busy)[1])
            lanes[run.worker] = heapq.heappop(free) if free else len(busy)
            heapq.heappush(busy, (last_ends[run.worker], lanes[run.worker]))
        bar.lane = lanes[run.worker]
    return found


def _bar(history: TrialHistory, run: Run) -> Bar:
    state = history.state
    ended, how = history.run_ends.get(run.number, (state.now, "live"))
    started = ended if run.started_at is None else run.started_at
    if run.number not in state.live:
        # A run's start or end may be logged late. So use the earlier of the logged end and the run's own timing.
        ended = min(ended, started + run.seconds)
    zero = state.runs[0].launched_at
    launched, started, ended = (round(time - zero, 3) for time in (run.launched_at, started, ended))
    return Bar(run.trial.number, 0, launched, started, ended, _outcome(run, how))


def _outcome(run: Run, how: str) -> str:
    if how == "interrupted" and run.order is None:
        return "Interrupted"
    is_last = run is next(each for each in reversed(run.trial.runs) if each.replicate is run.replicate)
    if is_last and (run.trial.has_ended or how == "live"):
        return run.trial.state.value
    return "Completed" if how == "finished" else "Paused"


def gpu_seconds_at_ends(state: StudyState, runs: Sequence[Bar]) -> list[float]:
    """For each trial, what the whole study had spent when that trial last ran."""
    if not runs:
        return [0.0] * len(state.trials)
    ends = np.zeros(len(state.trials))
    np.maximum.at(ends, [run.trial for run in runs], [run.ended for run in runs])

    def seconds_since(times: list[float]) -> np.ndarray:
        ordered = np.sort(times)
        passed = np.searchsorted(ordered, ends)
        return np.asarray(passed * ends - np.append(0, ordered.cumsum())[passed])

    spent = seconds_since([run.started for run in runs]) - seconds_since([run.ended for run in runs])
    return list((spent * state.spec.gpus).round(3).tolist())
