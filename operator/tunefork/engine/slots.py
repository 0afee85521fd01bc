"""Fills free slots: first with pending trials, then with paused ones, then with new ones."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from tunefork.engine import events as e
from tunefork.engine import holding, runs
from tunefork.engine.budget import can_sample, trials_left
from tunefork.engine.context import MAX_MESSAGE, Context
from tunefork.engine.decisions import decide_population
from tunefork.engine.lifecycle import COMPLETED
from tunefork.engine.trial import Trial
from tunefork.spec.model import FieldError


def fill(context: Context) -> None:
    state = context.state
    for run, deadline in holding.deadlines(state).items():
        if state.now >= deadline:
            runs.stop_if_held(context, run)
    if _has_only_begun_a_pause(context):
        return
    while launch_next(context) if len(state.live) < state.spec.parallelism else _make_room(context):
        pass


def _has_only_begun_a_pause(context: Context) -> bool:
    """The scheduler would still see that trial as running, so it is asked for work at the next input."""
    news = [event for event in context.events if not isinstance(event, e.Reported | e.RunIdled)]
    return bool(news) and all(isinstance(event, e.SaveRequested) and event.pause is not None for event in news)


def fill_outside_budget(context: Context) -> None:
    """Launches the retries that a user asked for, in a study that has reached a limit."""
    state = context.state
    retries = [trial for trial in state.index.active.values() if trial.is_outside_budget]
    while len(state.live) < state.spec.parallelism and _launch_waiting(context, retries):
        pass


def launch_next(context: Context) -> bool:
    """Launches one run, if there is any work."""
    while not _launch_waiting(context, context.state.index.active.values()):
        if not _find_work(context):
            return False
    return True


def _make_room(context: Context) -> bool:
    """A held run keeps its slot only if no other work needs it. Returns whether anything changed."""
    if not (held := holding.held_runs(context.state)):
        return False
    if not holding.is_short_of_workers(context.state):
        return _find_work(context)
    runs.stop_if_held(context, held[0])
    return True


def _find_work(context: Context) -> bool:
    return _resume(context) or _create(context) or _retry(context) or _run_deferred_work(context)


def _launch_waiting(context: Context, trials: Iterable[Trial]) -> bool:
    for trial in trials:
        for index, replicate in enumerate(trial.replicates):
            if replicate.run is None and not replicate.finished and trial.is_current:
                context.emit(e.RunLaunched(trial.number, index, _take_idle_worker(context, trial), e.RULES))
                return True
    return False


def _take_idle_worker(context: Context, trial: Trial) -> int | None:
    """A worker has the code of its first run, and is never given other code."""
    state = context.state
    code = state.versions.code_for(trial.code, state.spec)
    for worker in reversed(context.idle_workers):
        if state.runs[worker].code == code:
            context.idle_workers.remove(worker)
            return worker
    return None


def _resume(context: Context) -> bool:
    state = context.state
    if state.index.suspended:
        return context.resume(min(state.index.suspended))

    def first_candidate() -> int | None:
        return next(filter(state.index.is_resumable, context.scheduler.resume_candidates(context.view)), None)

    number = context.call_scheduler(first_candidate)
    return number is not None and context.resume(number)


def _create(context: Context) -> bool:
    state = context.state
    if not can_sample(state):
        return False
    is_busy = state.index.active or state.index.at_barrier
    if is_busy and context.call_scheduler(lambda: bool(context.scheduler.admits_trial(context.view))) is False:
        return False
    if state.sampling.queue:
        context.emit(e.TrialCreated(state.sampling.queue[0], _seeds(context), "enqueued"))
        return True
    return _sample(context)


def _sample(context: Context) -> bool:
    state = context.state
    if context.sampler_refusal:
        context.emit(e.SamplerStopped(context.sampler_refusal[:MAX_MESSAGE]))
        return False
    draw_share = float(context.sampler.draw_share)
    if not state.space:  # The trial draws each value that it asks for.
        context.emit(e.TrialCreated({}, _seeds(context), draw_share=draw_share))
        return True
    try:
        suggestion = context.sampler.suggest(
            context.sampler_view, np.random.default_rng([state.spec.seed, state.sampling.draws])
        )
        if suggestion is None:
            context.emit(e.SamplerStopped())
            return _resume(context)  # No new trial will come, so the scheduler may now finish a paused one.
        params, steps = state.space.check(suggestion.params), suggestion.steps and int(suggestion.steps)
        context.save_state("sampler")
    except Exception as error:
        cause = f"it suggested a bad {error.path}" if isinstance(error, FieldError) else type(error).__name__
        context.emit(e.SamplerStopped(f"{cause}: {error}"[:MAX_MESSAGE]))
        return False
    context.emit(e.TrialCreated(params, _seeds(context), step_budget=steps, draw_share=draw_share))
    return True


def _retry(context: Context) -> bool:
    """Once a finite space has no untried point, gives each failed point a second try, if any trial has a result."""
    state = context.state
    is_exhausted = state.sampling.stopped and not state.sampling.error
    if not (is_exhausted and state.failures.retryable and trials_left(state) != 0 and state.ranking.ended):
        return False
    failed = next(iter(state.failures.retryable.values()))
    context.emit(e.TrialCreated(dict(failed.params), _seeds(context), retries=failed.number))
    return True


def _seeds(context: Context) -> list[int]:
    state = context.state
    if state.spec.seeds == 1:
        return [context.seed("trial", len(state.trials))]
    return [context.seed("replicate", index) for index in range(state.spec.seeds)]


def _run_deferred_work(context: Context) -> bool:
    """Does the work that must wait until no trial of the search is active."""
    searching = any(trial.confirms is None for trial in context.state.index.active.values())
    if searching:
        return False
    if decide_population(context):
        runs.receive_deferred(context)
        return True
    return _confirm(context)


def _confirm(context: Context) -> bool:
    state, spec = context.state, context.state.spec
    current = (trial for trial in state.ranking.ended if trial.is_current)
    searched = (trial for trial in current if trial.confirms is None and trial.state is COMPLETED)
    for trial in islice(searched, spec.confirm_top):
        if trial.number not in state.index.confirmed:
            seeds = [context.seed("confirmation", index) for index in range(spec.seeds)]
            context.emit(e.TrialCreated(dict(trial.params), seeds, "confirmation", confirms=trial.number))
            return True
    return False
