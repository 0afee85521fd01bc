"""A study in a few words, for its status and for the terminal."""

from tunefork.engine.state import StudyState
from tunefork.results.words import clock
from tunefork.seams import TrialState
from tunefork.spec.model import seconds

SAVING_ADVICE = "pass `save` to report(), and `last=True` if the program stops before resource.max"


def progress(state: StudyState) -> str:
    """The budget that is closest to spent, like 12/100 trials."""
    budget, options = state.spec.budget, []
    if budget.trials:
        done = len(state.trials) - len(state.confirmed) - sum(each.confirms is None for each in state.active.values())
        options.append((done / budget.trials, f"{done}/{budget.trials} trials"))
    if budget.steps:
        options.append((state.steps_done / budget.steps, f"{state.steps_done}/{budget.steps} steps"))
    if budget.gpu_hours:
        hours = state.gpu_seconds / 3600
        options.append((hours / budget.gpu_hours, f"{hours:.2f}/{budget.gpu_hours:g} GPU hours"))
    if budget.duration:
        options.append((state.duration / seconds(budget.duration), f"{clock(state.duration)}/{budget.duration}"))
    return max(options)[1] if options else f"{len(state.ended)} trials"


def warnings(state: StudyState) -> dict[str, str]:
    """What went wrong without stopping the study, by reason."""
    found = {
        reason: message + (f" ({count} times)" if count > 1 else "")
        for reason, (count, message) in state.warnings.items()
    }
    if state.outcome and state.outcome.succeeded and state.last_failure and not state.counts[TrialState.COMPLETED]:
        failure = state.last_failure
        found["NoneCompleted"] = f"no trial ran to its end, and trial {failure.number} failed: {failure.message}"
    if state.outcome and state.spec.checkpoints and (best := state.best) and not best.replicates[0].score_checkpoint:
        found["BestNotSaved"] = (
            f"the best trial ({best.number}) has no checkpoint at the step that earned its score; {SAVING_ADVICE}"
        )
    return found
