"""Applies an edit of the Study to a study that has begun."""

from tunefork.engine import events as e
from tunefork.engine import runs
from tunefork.engine.context import Context
from tunefork.engine.state import StudyState
from tunefork.plugins import StudySpec
from tunefork.spec.changes import Changes


def forbidden_changes(state: StudyState, edited: StudySpec) -> list[str]:
    """The changed fields that may not change. The scoring fields are fixed only once a trial has a result."""
    changes = Changes(state.spec, edited)
    if not changes.fixed or state.priors or not changes.scoring.issuperset(changes.fixed):
        return changes.fixed
    scored = (trial for trial in state.trials if trial.losses)
    # New constraints leave a curve valid. So a trial has a result only if it has reported the old ones' metrics.
    has_results = any(changes.fixed != ["constraints"] or trial.has_reported_constraints for trial in scored)
    return changes.fixed if has_results else []


def apply(context: Context, edited: StudySpec) -> None:
    state, changes = context.state, Changes(context.state.spec, edited)
    if not changes.fields:
        return
    if changes.scoring and forbidden_changes(state, edited):
        context.warn("EditRefused", "the last edit was not applied, because a trial has since had a result")
        return
    for run in list(state.live.values()):
        if changes.scoring or (changes.template and run.started_at is None):
            runs.interrupt(context, run, "the Study was edited")
    context.emit(e.SpecEdited(edited.to_json()))
    if changes.scoring:
        context.build_algorithms()
    if changes.needs_new_workers:
        context.emit(e.Retried())
        context.idle_workers.clear()
