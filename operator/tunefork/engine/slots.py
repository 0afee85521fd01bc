"""Filling free slots: with trials that wait, then paused ones, then fresh ones."""

from itertools import islice

import numpy as np

from tunefork.engine import events as e
from tunefork.engine.context import MAX_MESSAGE, Context
from tunefork.engine.decisions import decide_population
from tunefork.engine.lifecycle import COMPLETED
from tunefork.spec.model import FieldError


def fill(context: Context) -> None:
    state = context.state
    while len(state.live) < state.spec.parallelism and launch_next(context):
        pass


def launch_next(context: Context) -> bool:
    """Launches one run, if there is any work."""
    while not _launch_waiting(context):
        if not (_resume(context) or _create(context) or _retry(context) or _when_idle(context)):
            return False
    return True


def _launch_waiting(context: Context) -> bool:
    for trial in context.state.active.values():
        for index, replicate in enumerate(trial.replicates):
            if replicate.run is None and not replicate.finished:
                worker = context.idle_workers.pop() if context.idle_workers else None
                context.emit(e.RunLaunched(trial.number, index, worker, e.RULES))
                return True
    return False


def _resume(context: Context) -> bool:
    state = context.state
    if state.held:
        return context.resume(min(state.held))

    def first_candidate() -> int | None:
        candidates = context.scheduler.resume_candidates(state)
        return next((each for each in candidates if each in state.paused and each not in state.at_barrier), None)

    number = context.ask(first_candidate)
    return number is not None and context.resume(number)


def _create(context: Context) -> bool:
    state = context.state
    if not state.can_sample:
        return False
    is_busy = state.active or state.at_barrier
    if is_busy and context.ask(lambda: bool(context.scheduler.admits_trial(state))) is False:
        return False
    if state.queue:
        context.emit(e.TrialCreated(state.queue[0], _seeds(context), "enqueued"))
        return True
    return _sample(context)


def _sample(context: Context) -> bool:
    state = context.state
    try:
        suggestion = context.sampler.suggest(state, np.random.default_rng([state.spec.seed, state.draws]))
        if suggestion is None:
            context.emit(e.SamplerStopped())
            return _resume(context)  # With no fresh point to wait for, the scheduler may now finish a paused trial.
        params, steps = state.space.check(suggestion.params), suggestion.steps and int(suggestion.steps)
        context.save_state("sampler")
    except Exception as error:
        cause = f"it suggested a bad {error.path}" if isinstance(error, FieldError) else type(error).__name__
        context.emit(e.SamplerStopped(f"{cause}: {error}"[:MAX_MESSAGE]))
        return False
    context.emit(e.TrialCreated(params, _seeds(context), step_budget=steps))
    return True


def _retry(context: Context) -> bool:
    """Once a finite space has no fresh point, each that failed gets a second try, if the trainer works at all."""
    state = context.state
    is_exhausted = state.sampler_stopped and not state.sampler_error
    if not (is_exhausted and state.failed_points and state.trials_left != 0 and state.ranking.ordered):
        return False
    failed = next(iter(state.failed_points.values()))
    context.emit(e.TrialCreated(dict(failed.params), _seeds(context), retries=failed.number))
    return True


def _seeds(context: Context) -> list[int]:
    state = context.state
    if state.spec.seeds == 1:
        return [context.seed("trial", len(state.trials))]
    return [context.seed("replicate", index) for index in range(state.spec.seeds)]


def _when_idle(context: Context) -> bool:
    """What has to wait until no trial is running."""
    searching = any(trial.confirms is None for trial in context.state.active.values())
    return not searching and (decide_population(context) or _confirm(context))


def _confirm(context: Context) -> bool:
    state, spec = context.state, context.state.spec
    searched = (trial for trial in state.ranking.ordered if trial.confirms is None and trial.state is COMPLETED)
    for trial in islice(searched, spec.confirm_top):
        if trial.number not in state.confirmed:
            seeds = [context.seed("confirmation", index) for index in range(spec.seeds)]
            context.emit(e.TrialCreated(dict(trial.params), seeds, "confirmation", confirms=trial.number))
            return True
    return False
