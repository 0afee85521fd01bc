"""Works out the ends of runs that a local study's log lacks, because no process was running to log them."""

from contextlib import suppress

from tunefork.engine import events
from tunefork.engine.engine import Engine
from tunefork.engine.state import StudyState
from tunefork.errors import SpecError
from tunefork.plugins import TrialState
from tunefork.spec.model import seconds

RUN_KILLED = "tunefork run was killed"


def interruptions(state: StudyState, *, rewind: bool) -> events.Entry:
    """The entry that ends the live runs of a study whose `tunefork run` was killed.

    With `rewind` the runs end as `interrupted`, which takes each trial back to its checkpoint, as resuming will.
    Without it, each trial keeps all that it reported.
    """
    ended = [
        events.RunEnded(
            run.number, run.seconds_at(state.now), "interrupted" if rewind and run.order != "stop" else "stopped"
        )
        for run in state.live.values()
    ]
    moved = [
        events.TrialMoved(trial.number, TrialState.PENDING, events.Reason.INTERRUPTED, f"interrupted: {RUN_KILLED}")
        for trial in state.index.active.values()
        if trial.state is TrialState.RUNNING
    ]
    return events.Entry(events.VERSION, state.now, [*ended, *moved])


def has_overdue_trial(state: StudyState, now: float) -> bool:
    timeout = state.spec.trial_timeout
    return timeout is not None and any(run.seconds_at(now) >= seconds(timeout) for run in state.live.values())


def timeouts(state: StudyState, now: float) -> events.Entry | None:
    """What the next `ask` would log about a study's overdue trials. It changes `state`."""
    with suppress(SpecError):  # The study's plug-in may not be installed where it is read.
        return Engine(state).step(now)
    return None
