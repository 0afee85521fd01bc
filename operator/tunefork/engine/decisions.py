"""Asks the scheduler about a report, and applies its decision."""

from types import MappingProxyType

from tunefork.engine import events as e
from tunefork.engine import holding
from tunefork.engine.budget import trials_left
from tunefork.engine.context import MAX_MESSAGE, Context
from tunefork.engine.events import Reason
from tunefork.engine.lifecycle import FAILED, PAUSED, PENDING, PRUNED, RUNNING
from tunefork.engine.trial import Run, Trial
from tunefork.plugins import Continue, Decision, Fork, Params, Pause, Prune, Range, Space
from tunefork.spec.model import FieldError
from tunefork_sidecar.wire import Value


def judge(context: Context, run: Run) -> None:
    """Asks the scheduler about the step that the run's latest event has completed, if it has completed one."""
    state, scheduler, trial = context.state, context.scheduler, run.trial
    if trial.just_completed is None or trial.confirms is not None:
        return
    step, is_new = trial.just_completed
    values = MappingProxyType(trial.curve[step])
    decision = None
    if trial.is_current:
        decision = context.call_scheduler(lambda: _checked(scheduler.on_report(context.view, trial, step, values)))
    if state.trainer.is_at_end(trial, step):
        return
    if trial.step_budget and step >= trial.step_budget:
        _prune(context, trial, Reason.STEP_BUDGET, f"it used the {trial.step_budget} steps that its sampler gave it")
    elif is_new and trial.is_current:
        if isinstance(decision, Continue) and decision.why:
            context.explain_report(str(decision.why))
        elif decision is not None:
            _apply(context, trial, step, decision)
        at_boundary = scheduler.synchronous and scheduler.checkpoint_steps.crossed(trial.previous_step, step)
        if at_boundary and trial.state is RUNNING and _require_checkpoint(context, trial, step, "pause"):
            holding.hold(context, trial)
            context.move(trial, PAUSED, Reason.BARRIER)


def answer_offer(context: Context, run: Run) -> None:
    """Asks for an offered save if the step is still to be judged, or if it turns out to be the trial's last."""
    trial, step = run.trial, run.offered_step
    if step is None or run.is_save_requested or run.order == "stop":
        return
    if (
        step not in trial.curve
        or step == run.replicate.pending_step
        or context.state.trainer.is_at_end(trial, int(step))
    ):
        context.emit(e.SaveRequested(run.number))


def finish_pause(context: Context, run: Run, step: int, why: str) -> None:
    """Call at the report that follows a request to save and pause. If the save failed, the trial continues."""
    trial = run.trial
    if trial.state is RUNNING and trial.checkpoint_at(step) and not context.state.trainer.is_at_end(trial, step):
        context.move(trial, PAUSED, Reason.SCHEDULER, why)


def decide_population(context: Context) -> bool:
    """Decides the members that wait at the lowest step. Returns False if none is waiting."""
    state = context.state
    if not state.index.at_barrier:
        return False
    step = int(min(trial.step for trial in state.index.at_barrier.values()))
    members = [trial for _, trial in sorted(state.index.at_barrier.items()) if int(trial.step) == step]

    def decide_all() -> list[tuple[Trial, Decision]]:
        answers = context.scheduler.on_population_report(context.view, members, step)
        return list(zip(members, map(_checked, answers), strict=True))

    decisions = context.call_scheduler(decide_all) or [(member, Continue()) for member in members]
    for member in members:
        context.move(member, PENDING)
    for member, decision in decisions:
        _apply(context, member, step, decision)
        holding.release(context, member)
    return True


def _checked(decision: object) -> Decision:
    if not isinstance(decision, Decision):
        raise TypeError(f"{decision!r} is not Continue(), Prune(), Pause() or Fork()")
    return decision


def _apply(context: Context, trial: Trial, step: int, decision: Decision) -> None:
    match decision:
        case Prune(why):
            _prune(context, trial, Reason.SCHEDULER, str(why))
        case Pause(why) if (run := trial.replicates[0].run) and run.offered_step == step:
            context.emit(e.SaveRequested(run.number, str(why)[:MAX_MESSAGE]))
        case Pause(why) if _require_checkpoint(context, trial, step, "pause"):
            context.move(trial, PAUSED, Reason.SCHEDULER, str(why))
        case Fork() if trials_left(context.state) != 0:
            fork = context.call_scheduler(lambda: _fork_event(context, trial, decision))
            if fork is not None:
                context.emit(fork)
                if fork.replace:
                    context.notify_scheduler(trial)


def judge_diverged(context: Context, trial: Trial, step: float) -> None:
    """A scheduler sees no intermediate value that is NaN. If it ever prunes, it would prune that trial."""
    if context.state.agreement.is_shown and context.scheduler.decision_steps and step > 0:
        why = f"its intermediate value was NaN or infinite at {context.state.spec.unit} {step:.15g}"
        _prune(context, trial, Reason.SCHEDULER, why)


def _prune(context: Context, trial: Trial, reason: Reason, why: str) -> None:
    """At an intermediate value, the program is only advised. It may still go on, or give a result."""
    if not any(each.run and each.run.owes_result for each in trial.replicates):
        context.move(trial, PRUNED, reason, why)
    elif trial.prune_advice is None:
        context.emit(e.PruneAdvised(trial.number, why[:MAX_MESSAGE]))


def _require_checkpoint(context: Context, trial: Trial, step: int, purpose: str) -> bool:
    """Whether the trial has a checkpoint at the step. If not, it warns that the pause or fork cannot happen."""
    if len(trial.replicates) == 1 and trial.checkpoint_at(step):
        return True
    where = f"{context.state.spec.unit} {step}"
    context.warn(
        "NoCheckpoint",
        f"could not {purpose} trial {trial.number}, which has no checkpoint at {where}; "
        "the trainer must import tunefork_trial and pass `save` to report()",
    )
    return False


def _fork_event(context: Context, reporter: Trial, fork: Fork) -> e.TrialForked | None:
    state = context.state
    if not 0 <= fork.parent < len(state.trials):
        raise ValueError(f"cannot fork trial {fork.parent}, which does not exist")
    parent = state.trials[fork.parent]
    if parent.state is FAILED or parent.violation:
        raise ValueError(f"cannot fork trial {fork.parent}, which has failed or breaks a constraint")
    if not parent.is_current:
        return None
    if (last_step := context.view.last_step) and fork.step >= last_step:
        return None
    params = _mutated(state.space, parent.params, fork.mutation)
    if not _require_checkpoint(context, parent, fork.step, "fork"):
        return None
    checkpoint = parent.checkpoint_at(fork.step)
    assert checkpoint is not None
    seed, why = context.seed("trial", len(state.trials)), str(fork.why)[:MAX_MESSAGE]
    return e.TrialForked(reporter.number, checkpoint.name, params, seed, bool(fork.replace), why)


def _mutated(space: Space, params: Params, mutation: Params) -> dict[str, Value]:
    for name, value in mutation.items():
        dimension = space.by_name.get(name)
        if value != params.get(name) and not (isinstance(dimension, Range) and dimension.mutable):
            raise ValueError(f"a fork may not change {name}: only floats, and ints that say `mutable: true`")
    try:
        return space.check({**params, **mutation})
    except FieldError as error:
        raise ValueError(f"a fork's {error.path}: {error}") from None
