"""A study in a few words, for its status and for the terminal."""

from tunefork.engine.budget import elapsed_seconds, gpu_seconds, trials_counted
from tunefork.engine.state import StudyState
from tunefork.plugins import TrialState
from tunefork.results.formatting import format_duration, pluralize
from tunefork.spec.model import seconds

SAVING_ADVICE = "pass `save` with each report of the objective"
# A trial that is interrupted this often with no save between is pointed out.
MANY_RESTARTS = 5


def progress(state: StudyState) -> str:
    """The budget that is closest to spent, like 12/100 trials."""
    budget, options = state.spec.budget, []
    if budget.trials:
        done = trials_counted(state) - sum(each.confirms is None for each in state.index.active.values())
        options.append((done / budget.trials, f"{done}/{budget.trials} trials"))
    if budget.steps:
        options.append((state.usage.steps / budget.steps, f"{state.usage.steps}/{budget.steps} steps"))
    if budget.gpu_hours:
        hours = gpu_seconds(state) / 3600
        options.append((hours / budget.gpu_hours, f"{hours:.2f}/{budget.gpu_hours:g} GPU hours"))
    if budget.duration:
        elapsed = elapsed_seconds(state)
        options.append((elapsed / seconds(budget.duration), f"{format_duration(elapsed)}/{budget.duration}"))
    return max(options)[1] if options else f"{len(state.index.ended)} trials"


def warnings(state: StudyState) -> dict[str, str]:
    """What went wrong without stopping the study, by reason."""
    found = {
        reason: message + (f" ({count} times)" if count > 1 else "")
        for reason, (count, message) in state.warnings.items()
    }
    if (
        state.outcome
        and state.outcome.succeeded
        and state.failures.last
        and not state.index.counts[TrialState.COMPLETED]
    ):
        failure = state.failures.last
        found["NoneCompleted"] = f"no trial ran to its end, and trial {failure.number} failed: {failure.message}"
    if (
        state.outcome
        and state.spec.checkpoints
        and (best := state.ranking.best)
        and not best.replicates[0].score_checkpoint
    ):
        last = best.replicates[0].resume_from
        kept = f", so that of {state.spec.unit} {last.step:g} is kept as {last.name}" if last else ""
        found["BestNotSaved"] = (
            f"the best trial ({best.number}) has no checkpoint at the step that earned its score{kept}; {SAVING_ADVICE}"
        )
    end_reason = "PastLastStep" if state.trainer.furthest > (state.spec.last_step or 0) else "ShortOfLastStep"
    others = {end_reason: _ends_elsewhere, "Restarting": _restarting, "PointsNotRun": _points_not_run}
    return found | {reason: message for reason, check in others.items() if (message := check(state))}


def _ends_elsewhere(state: StudyState) -> str | None:
    """A step or so short of `resource.max` is usual, and so are ends that differ from trial to trial."""
    spec, habits = state.spec, state.trainer
    if spec.last_step is None or state.trainer.last_step(state.spec) == spec.last_step:
        return None
    end, advice = habits.observed_end(spec), "resource.max should be the step of a full training's last report"
    if end is None:
        return f"trials have reached {spec.unit} {habits.furthest:g}, past resource.max ({spec.last_step}); {advice}"
    agree = habits.first_end == end and (habits.ends > 1 or state.outcome is not None)
    if end > spec.last_step or (agree and end < min(spec.last_step - 1, 0.9 * spec.last_step)):
        return (
            f"trials end at {spec.unit} {end:g}, not at resource.max ({spec.last_step}), so the study takes {end:g} "
            f"as the last step; {advice}, since schedulers place their decisions by it"
        )
    return None


def _restarting(state: StudyState) -> str | None:
    for trial in state.index.active.values():
        if (restarts := max(replicate.restarts for replicate in trial.replicates)) >= MANY_RESTARTS:
            remedy = "lower checkpoints.interval" if state.spec.checkpoints else "add spec.checkpoints"
            return (
                f"trial {trial.number} has been interrupted {restarts} times with no checkpoint between, and so "
                f"keeps losing its work; `tunefork why` has the causes; {remedy}"
            )
    return None


def _points_not_run(state: StudyState) -> str | None:
    """Points that the user asked for by name, in `enqueue` or as part of a grid."""
    if state.outcome is None or not state.outcome.succeeded:
        return None
    if state.outcome.reason != "BudgetSpent":
        twice = sum(trial.retries is not None and trial.state is TrialState.FAILED for trial in state.trials)
        return f"{pluralize(twice, 'point')} failed twice, and so gave no result" if twice else None
    left = {"enqueued and not run": len(state.sampling.queue)}
    if "grid" in state.spec.sampler:
        left["of the grid that failed and had no second try"] = len(state.failures.retryable)
    parts = [f"{pluralize(count, 'point')} {what}" for what, count in left.items() if count]
    return f"the budget was spent with {' and '.join(parts)}; raise it to run them" if parts else None
