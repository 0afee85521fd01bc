"""Stops the runs that the scheduler did not stop: on a timeout, on suspension, and at the end of the study."""

import math

from tunefork.engine import events as e
from tunefork.engine import holding, limits, runs
from tunefork.engine.context import Context
from tunefork.engine.events import Reason
from tunefork.engine.lifecycle import PAUSED, PRUNED
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Run, Trial
from tunefork.spec.model import seconds

# A run that ignores an order for this long counts as lost. The sidecar acts well before then.
ORDER_TIMEOUT_SECONDS = {"stop": 120, "halt": 420}
# A run with a ${trial.dir} gets this much longer, since it ends only once that is uploaded.
FOLDER_UPLOAD_SECONDS = 1800
FINISH_GRACE_SECONDS = 60


def enforce_timeouts(context: Context) -> None:
    state, timeout = context.state, context.state.spec.trial_timeout
    limit = seconds(timeout) if timeout else math.inf
    for run in list(state.live.values()):
        if run.order == "stop" or run.is_held:
            continue
        if run.seconds_trained(run.seconds_at(state.now)) >= limit:
            what = f"it ran past trialTimeout ({timeout})"
        elif limits.time_to_exit(state, run) <= 0:
            what = "it did not exit"
        else:
            continue
        if state.trainer.is_work_done(run, needs_save=False):
            runs.warn_of_unclean_exit(context, run, what)
            context.emit(e.RunOrdered(run.number, "stop"))
        else:
            context.fail(run, Reason.TIMED_OUT, what)


def stop_all_runs(context: Context, ending: e.StudyEnded | None) -> None:
    """Stops the runs because the study is suspended, or has reached `ending`. Trials that can resume are paused."""
    state = context.state
    for run in holding.held_runs(state):
        runs.stop_if_held(context, run)
    for trial in list(state.index.active.values()):
        live = [replicate.run for replicate in trial.replicates if replicate.run]
        if trial.is_outside_budget:
            if not context.is_suspended:
                continue
        elif ending and ending.succeeded and (_is_finishing(state, trial, live) or _may_finish(state, trial, ending)):
            continue
        elif ending and state.spec.checkpoints is None and trial.series.scored:
            context.move(trial, PRUNED, Reason.STUDY_ENDED, ending.message)
        for run in live:
            if run.order is None:
                context.emit(e.RunOrdered(run.number, "halt"))
    end_unresponsive_runs(context)
    for trial in list(state.index.active.values()):
        if trial.is_outside_budget or any(replicate.run for replicate in trial.replicates):
            continue
        if trial.can_resume:
            context.move(trial, PAUSED, Reason.STUDY_ENDED if ending else Reason.SUSPENDED)
        elif ending:
            context.move(trial, PRUNED, Reason.STUDY_ENDED, ending.message)


def _may_finish(state: StudyState, trial: Trial, ending: e.StudyEnded) -> bool:
    """Seeds that still wait for a worker will get none, so only a trial whose seeds have all begun can finish."""
    has_begun = all(each.finished or (each.run and each.run.started_at is not None) for each in trial.replicates)
    return state.spec.budget.finish_trials and ending.reason == "BudgetSpent" and has_begun


def _is_finishing(state: StudyState, trial: Trial, live: list[Run]) -> bool:
    """Whether the trial has made its last report and may be writing its model. A program with no steps reports once."""
    has_no_steps = state.spec.resource is None and len(trial.series.scored) == 1
    is_trained = has_no_steps or all(map(state.trainer.may_be_at_end, trial.replicates))
    return is_trained and any(run.seconds_at(state.now) - run.seconds < FINISH_GRACE_SECONDS for run in live)


def end_unresponsive_runs(context: Context) -> None:
    """Ends the runs that have an order and never started, or do not obey it. Ask and tell is never waited for."""
    state = context.state
    for run in [run for run in state.live.values() if run.order]:
        assert run.order is not None
        timeout = ORDER_TIMEOUT_SECONDS[run.order] + (FOLDER_UPLOAD_SECONDS if run.replicate.folder else 0)
        if run.started_at is None or state.scripted or state.now - run.ordered_at > timeout:
            runs.interrupt(context, run, "it did not stop when told to")
