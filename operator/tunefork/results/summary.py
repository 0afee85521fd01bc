"""Summarizes a study's progress and warnings, for its status, the terminal and the page."""

from tunefork.engine.budget import elapsed_seconds, gpu_seconds, trials_counted
from tunefork.engine.state import StudyState
from tunefork.plugins import TrialState
from tunefork.results.edits import edit_warnings
from tunefork.results.formatting import format_duration, pluralize
from tunefork.spec.model import seconds

SAVING_ADVICE = "pass `save` with each report of the objective"
# A trial gets a warning once it is interrupted this often without saving a checkpoint.
MANY_RESTARTS = 5


def progress(state: StudyState) -> str:
    """How much is spent of the budget that is closest to its limit, like 12/100 trials."""
    budget, options = state.spec.budget, []
    if budget.trials:
        active = sum(each.confirms is None and not each.is_outside_budget for each in state.index.active.values())
        done = trials_counted(state) - active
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
    """The problems that did not stop the study: a message for each reason."""
    found = {
        reason: message + (f" ({count} times)" if count > 1 else "")
        for reason, (count, message) in state.warnings.items()
    }
    outcome, failure = state.outcome, state.failures.last
    if outcome and outcome.succeeded and failure and not state.index.counts[TrialState.COMPLETED]:
        found["NoneCompleted"] = f"no trial completed, and trial {failure.number} failed: {failure.message}"
    expects_weights = state.spec.checkpoints and not state.spec.uses_trial_dir
    if state.spec.function_digest and not state.checkpoints:
        expects_weights = False  # A local function gets `checkpoints` without asking.
    if outcome and expects_weights and (best := state.ranking.best) and not best.replicates[0].score_checkpoint:
        last = best.replicates[0].resume_from
        kept = f", so its checkpoint of {state.spec.unit} {last.step:.15g} is kept as {last.name}" if last else ""
        found["BestNotSaved"] = (
            f"the best trial ({best.number}) has no checkpoint at the step of its score{kept}; {SAVING_ADVICE}"
        )
    end_reason = "PastLastStep" if state.trainer.furthest > (state.spec.last_step or 0) else "ShortOfLastStep"
    others = {end_reason: _unexpected_last_step, "Restarting": _restarting, "PointsNotRun": _points_not_run}
    found |= edit_warnings(state)
    return found | {reason: message for reason, check in others.items() if (message := check(state))}


def _unexpected_last_step(state: StudyState) -> str | None:
    """It is normal for trials to end about one step before `resource.max`, or at different steps."""
    spec, trainer = state.spec, state.trainer
    if spec.last_step is None or trainer.last_step(spec) == spec.last_step:
        return None
    end, advice = trainer.observed_end(spec), "resource.max should be the step of a full training's last report"
    if end is None:
        return f"trials have reached {spec.unit} {trainer.furthest:g}, past resource.max ({spec.last_step}); {advice}"
    agree = trainer.first_end == end and (trainer.ends > 1 or state.outcome is not None)
    if end > spec.last_step or (agree and end < min(spec.last_step - 1, 0.9 * spec.last_step)):
        return (
            f"trials end at {spec.unit} {end:g}, not at resource.max ({spec.last_step}), so the study takes {end:g} "
            f"as the last step; {advice}, because schedulers plan their decisions from it"
        )
    return None


def _restarting(state: StudyState) -> str | None:
    for trial in state.index.active.values():
        if (restarts := max(replicate.restarts for replicate in trial.replicates)) >= MANY_RESTARTS:
            remedy = "lower checkpoints.interval" if state.spec.checkpoints else "add spec.checkpoints"
            return (
                f"trial {trial.number} has been interrupted {restarts} times without saving a checkpoint, so it "
                f"keeps losing its work; {remedy}, and see `tunefork why` for the causes"
            )
    return None


def _points_not_run(state: StudyState) -> str | None:
    """Warns of points in `enqueue` or in a grid that got no result."""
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
