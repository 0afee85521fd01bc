"""Works out when each run used a worker, and how much GPU time the study had spent by then."""

import heapq
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from tunefork.engine.state import StudyState
from tunefork.engine.trial import Run


class Bar(Struct, rename="camel", omit_defaults=True, gc=False):
    """One run. Times are seconds since the study's first launch."""

    trial: int
    lane: int
    launched: float
    started: float
    ended: float
    # A trial's state, or Interrupted.
    outcome: str
    is_live: bool = False


def bars(state: StudyState) -> list[Bar]:
    """One for each run, in order. Workers that never ran at the same time share a lane."""
    last_runs = {run.replicate: run for run in state.runs}
    found = [_bar(state, run, is_last=run is last_runs[run.replicate]) for run in state.runs]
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


def _bar(state: StudyState, run: Run, *, is_last: bool) -> Bar:
    is_live = run.timing.ended_at is None
    ended = state.now if run.timing.ended_at is None else run.timing.ended_at
    started = ended if run.started_at is None else run.started_at
    if not is_live:
        # A run's start or end may be logged late. So use the earlier of the logged end and the run's own timing.
        ended = min(ended, started + run.seconds)
    zero = state.runs[0].launched_at
    times = round(run.launched_at - zero, 3), round(started - zero, 3), round(ended - zero, 3)
    return Bar(run.trial.number, 0, *times, _outcome(run, is_last=is_last, is_live=is_live), is_live)


def _outcome(run: Run, *, is_last: bool, is_live: bool) -> str:
    """`is_last` says whether it is the latest run on its seed."""
    if run.timing.is_rolled_back and run.order is None:
        return "Interrupted"
    if is_last and (run.trial.has_ended or is_live):
        return run.trial.state.value
    if run.order is not None:
        return "Paused"
    return "Interrupted" if is_last and not run.replicate.finished else "Completed"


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
