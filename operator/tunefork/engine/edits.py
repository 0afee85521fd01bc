"""Checks an edit of a study that has begun, and applies it."""

from tunefork.engine import events as e
from tunefork.engine import revision, runs
from tunefork.engine.context import Context
from tunefork.engine.lifecycle import PAUSED, PENDING, PRUNED
from tunefork.engine.state import StudyState
from tunefork.errors import SpecError
from tunefork.plugins import StudySpec
from tunefork.spec.changes import Changes, refusal
from tunefork.spec.space import is_active


def check(state: StudyState, edited: StudySpec) -> None:
    """Raises SpecError if the trials so far would lose their meaning."""
    if changed := forbidden_changes(state, edited):
        raise SpecError(f"spec.{changed[0]}: {refusal(changed[0], state.name)}")
    check_defaults(state, edited)


def forbidden_changes(state: StudyState, edited: StudySpec) -> list[str]:
    """The changed fields that may not change. The scoring fields are fixed only once a trial has a result."""
    changes = Changes(state.spec, edited)
    if revision.lengthens(state, changes):
        return [field for field in changes.fixed if field != "resource"]
    if not changes.fixed or state.priors or not changes.scoring.issuperset(changes.fixed):
        return changes.fixed
    scored = (trial for trial in state.trials if trial.losses)
    # New constraints leave a curve valid. So a trial has a result only if it has reported the old ones' metrics.
    has_results = any(changes.fixed != ["constraints"] or trial.has_reported_constraints for trial in scored)
    return changes.fixed if has_results else []


def check_defaults(state: StudyState, edited: StudySpec) -> None:
    """A parameter needs a default if it applies to a trial that has a score and ran without it."""
    if edited.parameters == state.spec.parameters:
        return
    space = edited.space
    for index, parameter in enumerate(edited.parameters):
        dimension = space.by_name[parameter.name]
        for trial in () if dimension.has_default else state.trials:
            lacks_it = parameter.name not in (*trial.params, *trial.outside)
            if lacks_it and trial.losses and is_active(dimension, space.with_defaults(trial.params)):
                raise SpecError(
                    f"spec.parameters[{index}].default: is required, because trial {trial.number} ran without "
                    f"{parameter.name}; give the value that the program used then"
                )


def apply(context: Context, edited: StudySpec, *, by_command: bool = False) -> None:
    state, changes = context.state, Changes(context.state.spec, edited)
    if not changes.fields:
        return
    if changes.scoring and forbidden_changes(state, edited):
        context.warn("EditRefused", "the last edit was not applied, because a trial has since had a result")
        return
    is_correction = bool(changes.scoring) and not revision.lengthens(state, changes)
    for run in list(state.live.values()):
        if is_correction or (changes.needs_new_workers and run.started_at is None):
            runs.interrupt(context, run, "the Study was edited")
        elif changes.needs_new_algorithms:
            runs.stop_if_held(context, run)  # Its trial may no longer be a member of the population.
    context.emit(e.SpecEdited(edited.to_json(), by_command))
    if is_correction:
        context.build_algorithms()
    elif changes.needs_new_algorithms:
        context.carry_over_algorithms()
    if changes.needs_new_workers:
        context.emit(e.Retried())
        context.idle_workers.clear()


def set_aside_waiting_trials(context: Context) -> None:
    """A trial that an edit has left behind may finish its run, but gets no other."""
    state = context.state
    for trial in list(state.index.active.values()) if state.trials_before_edit else ():
        if trial.state is PENDING and not trial.is_current:
            context.move(trial, PAUSED if trial.can_resume else PRUNED, e.Reason.EDITED, "the Study was edited")
