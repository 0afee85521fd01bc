"""Handles a run's messages and its end, and decides what they mean for its trial."""

import re

from tunefork.engine import crashes, discovery, folders, holding, limits, reports, updates
from tunefork.engine import events as e
from tunefork.engine.budget import work_left
from tunefork.engine.context import MAX_MESSAGE, Context
from tunefork.engine.decisions import judge
from tunefork.engine.events import Reason
from tunefork.engine.lifecycle import COMPLETED, FAILED, PENDING, PRUNED, RUNNING
from tunefork.engine.missing import missing_metric
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Run, Trial
from tunefork_sidecar import wire
from tunefork_sidecar.checkpoints import checkpoint_name

# How much output stays in the log, in characters. A failure gets room for a whole traceback.
TAIL, FAILURE_TAIL = 4 * 1024, 16 * 1024
# The ranks other than 0 share this much, except for the one that failed first.
OTHER_RANKS_TAIL = 32 * 1024
# A trial fails after this many evictions for using too much of its node, with no checkpoint between them.
MAX_EVICTIONS = 3
# torchrun ends with a long summary of its own, which would hide the error.
_TORCHRUN_SUMMARY = re.compile(r"^[WE]\d{4} \S+ \d+ \S*torch/distributed/elastic/", re.M)
_SIGNALS = {134: " (SIGABRT)", 137: " (SIGKILL)", 139: " (SIGSEGV)", 143: " (SIGTERM)"}
_CRASH_CODES = (134, 139)


def receive(context: Context, message: wire.AnyMessage) -> None:
    state = context.state
    if not 0 <= message.run < len(state.runs):
        return
    run = state.runs[message.run]
    if isinstance(message, wire.Exited):
        stop_if_held(context, run)
    if isinstance(message, wire.Output):
        _keep_output(context, run, message.rank, message.tail, is_cause=False)
    elif isinstance(message, wire.StoreProblem):
        _on_store_problem(context, run, message)
    elif isinstance(message, wire.EarlyUpdate):
        if run.number in state.live and run.started_at is not None and message.after == run.seq:
            updates.receive(context, run, message.update)
    elif run.is_held and isinstance(message, wire.Report):
        if not holding.defer(context, run, message):
            stop_if_held(context, run)
    elif run.number not in state.live or message.seq != run.seq + 1:
        return  # It is a duplicate, or it overtook a message that the sidecar will send again.
    elif run.started_at is None:
        if isinstance(message, wire.Started):
            context.emit(e.RunStarted(run.number, message.seq))
            folders.on_start(context, run)
    elif isinstance(message, wire.Report):
        updates.receive(context, run, message.update)
        is_first = not run.trial.has_reported
        reports.receive(context, run, message)
        if is_first and run.trial.has_reported:
            discovery.on_first_report(context, run.trial)
    elif isinstance(message, wire.Exited):
        updates.receive(context, run, message.update)
        folders.on_exit(context, run, message)
        _exit(context, run, message)
        if run.trial.state is COMPLETED:
            discovery.check_completed(context, run.trial, used_client=message.used_client)
        _keep_output(context, run, message.failed_rank or 0, message.tail, is_cause=True)
        is_reusable = not _has_failed(run) and run.worker >= state.first_current_worker
        if message.reusable and state.spec.reuses_workers and is_reusable:
            context.idle_workers.append(run.worker)


def _on_store_problem(context: Context, run: Run, problem: wire.StoreProblem) -> None:
    """A refusal stops the study and fails no trial, so each keeps its checkpoint until the user has fixed the cause."""
    if run.number not in context.state.live:
        return
    if problem.is_refusal:
        context.emit(e.StoreRefused(problem.message[:1000]))
        interrupt(context, run, "the checkpoint store refused it")
    else:
        context.warn("StoreUnavailable", f"trial {run.trial.number} waits for the checkpoint store: {problem.message}")


def _has_failed(run: Run) -> bool:
    return run.trial.state is FAILED or run.trial.reason is Reason.RETRYING


def stop_if_held(context: Context, run: Run) -> None:
    if run.is_held:
        context.emit(e.RunOrdered(run.number, "stop"))
        receive_deferred(context)


def receive_deferred(context: Context) -> None:
    """Handles the reports that were put aside for runs that are no longer held."""
    for number in [number for number in context.deferred if not context.state.runs[number].is_held]:
        for _, report in sorted(context.deferred.pop(number, {}).items()):
            receive(context, report)


def _exit(context: Context, run: Run, exited: wire.Exited) -> None:
    if exited.idle:
        context.emit(e.RunIdled(run.number, exited.idle))
    if exited.unanswered:
        message = f"trial {run.trial.number} kept training without a decision, because none arrived in time"
        context.emit(e.Warned("DecisionLate", message, exited.unanswered))
    if exited.preload_notice:
        context.warn("NotPreloaded", f"trial {run.trial.number}: {exited.preload_notice}")
    not_passed = _check_parameters(context, run, exited)
    if run.order == "stop":
        _end_stopped(context, run, exited.elapsed)
    elif exited.checkpoint_missing and run.source:
        _restart_from_scratch(context, run, exited.elapsed)
    elif exited.problem:
        fail(context, run, exited.elapsed, Reason.BAD_REPORT, exited.problem)
    elif exited.outcome:
        _end_as_told(context, run, exited.elapsed, *exited.outcome)
    elif exited.interrupted:
        interrupt(context, run, "it was told to stop", exited.elapsed)
    elif exited.code:
        # With any other code, the program itself says that it failed, perhaps while writing its model.
        is_crash = exited.code in _CRASH_CODES
        output = _own_output(exited)
        crash(context, run, exited.elapsed, Reason.EXIT_CODE, _exit_message(exited), output, needs_save=not is_crash)
    elif not_passed:
        fail(context, run, exited.elapsed, Reason.NOT_PASSED, not_passed)
    elif _was_forked_at_its_end(run):
        context.emit(e.RunEnded(run.number, exited.elapsed, "stopped"))
        context.move(run.trial, PRUNED, Reason.SCHEDULER, "it was forked at the last step, with nothing left to train")
    elif problem := exited.unread or missing_metric(context.state.spec, run.replicate, exited):
        fail(context, run, exited.elapsed, Reason.NO_METRIC, problem)
    elif run.owes_result:
        fail(context, run, exited.elapsed, Reason.NO_METRIC, "it reported intermediate values, but no result")
    elif exited.can_save and _lacks_needed_weights(context.state, run, exited.elapsed):
        _repeat_last_steps(context, run, exited.elapsed)
    else:
        _finish(context, run, exited.elapsed)


def _end_as_told(context: Context, run: Run, seconds: float, outcome: wire.Outcome, message: str) -> None:
    if outcome != "pruned":
        fail(context, run, seconds, Reason.FATAL if outcome == "fatal" else Reason.SELF_FAILED, message)
        return
    if (advice := run.trial.prune_advice) is None:
        context.move(run.trial, PRUNED, Reason.SELF_PRUNED, message or "the program pruned it")
    else:
        context.move(run.trial, PRUNED, Reason.SCHEDULER, advice)
    _end_stopped(context, run, seconds)


def _check_parameters(context: Context, run: Run, exited: wire.Exited) -> str | None:
    """Why the trial's result would be wrong, if its trainer only prints and was not given some of its parameters."""
    state = context.state
    unused = [name for name in state.spec.unused_parameters if name in run.trial.params]
    only_prints = run.seq > 1 and not exited.used_client  # Message 1 is Started.
    is_current = run.worker >= state.first_current_worker
    if not (unused and only_prints and is_current) or Reason.NOT_PASSED in state.warnings:
        return None
    problem = (
        f"the trainer is never given {', '.join(unused)}, so the values tried have no effect; "
        f"put ${{params.{unused[0]}}} in its command, args or env"
    )
    # A command with no parameter at all is a test of the set-up, or is repeated on purpose. One value is only a label.
    varies = any(name in state.space.by_name and state.space.by_name[name].size != 1 for name in unused)
    if varies and len(state.spec.unused_parameters) < len(state.space):
        return problem
    context.warn(Reason.NOT_PASSED.value, problem)
    return None


def _own_output(exited: wire.Exited) -> str:
    return _TORCHRUN_SUMMARY.split(exited.tail, maxsplit=1)[0] or exited.tail


def _exit_message(exited: wire.Exited) -> str:
    last_lines = "\n".join(_own_output(exited).strip().splitlines()[-6:])[-800:]
    message = f"exit code {exited.code}{_SIGNALS.get(exited.code, '')}"
    if exited.failed_rank is not None:
        message += f" on rank {exited.failed_rank}, which failed first"
    return message + (f"; last lines:\n{last_lines}" if last_lines else "")


def _was_forked_at_its_end(run: Run) -> bool:
    """A population is forked at its last step if the study does not yet know where that is."""
    if run.source is None or run.source.trial is run.trial or run.replicate.reports:
        return False
    return run.source.step >= run.source.trial.reached and run.source.trial.reached > 0


def _lacks_needed_weights(state: StudyState, run: Run, seconds: float) -> bool:
    """Whether a trial that may be the best ended with its weights unsaved, and the budget can pay to retrain them."""
    trial, replicate = run.trial, run.replicate
    last = replicate.series.last
    if replicate.saves_every_step or replicate.weights_at(last) or run.order or limits.reached(state):
        return False
    if len(trial.replicates) == 1 and not (trial.score_step == last and state.ranking.would_join_front(trial)):
        return False
    unsaved = run.seconds_trained(seconds) - (replicate.resume_from.seconds if replicate.resume_from else 0)
    left = work_left(state)
    return left is None or unsaved * (1 - left) < state.usage.seconds_trained * left


def _repeat_last_steps(context: Context, run: Run, seconds: float) -> None:
    where = f"{context.state.spec.unit} {run.replicate.series.last:g}"
    context.warn(
        "EndNotSaved",
        f"trial {run.trial.number} ended at {where}, before resource.max, so its last steps were trained again to "
        "save its weights; pass `last=True` with the final report to avoid that",
    )
    context.emit(e.RunEnded(run.number, seconds, "interrupted", cause="unsaved end"))
    _requeue_if_idle(context, run.trial, Reason.INTERRUPTED, f"it ended at {where} with its weights unsaved")


def _restart_from_scratch(context: Context, run: Run, seconds: float) -> None:
    assert run.source is not None
    lost = f"the checkpoint {run.source.name} is gone from the store"
    context.warn("CheckpointMissing", f"{lost}, so trial {run.trial.number} starts again from the beginning")
    context.emit(e.RunEnded(run.number, seconds, "interrupted", cause="missing checkpoint"))
    context.emit(e.CheckpointsReleased([run.source.name]))
    _requeue_if_idle(context, run.trial, Reason.INTERRUPTED, lost)


def _finish(context: Context, run: Run, seconds: float) -> None:
    state, trial = context.state, run.trial
    known_end = state.trainer.observed_end(state.spec)
    context.emit(e.RunEnded(run.number, seconds, "finished"))
    judge(context, run)
    if not trial.has_ended:  # Judging may have pruned it, at the step of a seed that is further behind.
        _complete_or_wait(context, trial)
    if (end := state.trainer.observed_end(state.spec)) not in (None, known_end):
        # These were paused at what turns out to be the end. Once resumed, they have only to exit.
        for paused in [each for each in state.index.paused.values() if each.reached >= end]:
            context.resume(paused.number)


def _complete_or_wait(context: Context, trial: Trial) -> None:
    if problem := _misalignment(trial, context.state.spec.unit):
        context.move(trial, FAILED, Reason.MISALIGNED, problem)
    elif all(replicate.finished for replicate in trial.replicates):
        context.move(trial, COMPLETED)
    else:
        _requeue_if_idle(context, trial, Reason.NONE, "")


def _misalignment(trial: Trial, unit: str) -> str | None:
    for short in trial.replicates:
        for other in trial.replicates if short.finished else ():
            if extra := other.series.scored.keys() - short.series.scored.keys():
                return (
                    f"its seeds must report the same steps, but seed {other.seed} reported {unit} "
                    f"{min(extra):g} and seed {short.seed} did not"
                )
    return None


def crash(
    context: Context,
    run: Run,
    seconds: float,
    reason: Reason,
    message: str,
    output: str = "",
    *,
    needs_save: bool = True,
) -> None:
    """Handles an unclean exit. It fails the trial, unless its work was already done or it can be resumed."""
    stop_if_held(context, run)
    if run.order != "stop" and context.state.trainer.is_work_done(run, needs_save=needs_save):
        warn_of_unclean_exit(context, run, message)
        _release_partial_checkpoint(context, run)
        _finish(context, run, seconds)
    elif crashes.is_out_of_memory(output or message):
        fail(context, run, seconds, Reason.OUT_OF_MEMORY, message)
    elif run.order != "stop" and crashes.may_resume(run, message, context.state.spec.trial_retries):
        _release_partial_checkpoint(context, run)
        context.emit(e.RunCrashed(run.number, crashes.signature(run, message), message[:MAX_MESSAGE]))
        context.emit(e.RunEnded(run.number, seconds, "interrupted", cause="crash"))
        _requeue_if_idle(context, run.trial, Reason.RETRYING, f"it resumes after {message}")
    else:
        fail(context, run, seconds, reason, message)


def warn_of_unclean_exit(context: Context, run: Run, what: str) -> None:
    trial = run.trial.number
    context.warn(
        "UncleanExit", f"trial {trial} counts as completed, though something went wrong after its last step: {what}"
    )


def fail(context: Context, run: Run, seconds: float, reason: Reason, message: str) -> None:
    if run.order != "stop":
        context.fail(run, reason, message)
    _end_stopped(context, run, seconds)
    _release_partial_checkpoint(context, run)


def _end_stopped(context: Context, run: Run, seconds: float) -> None:
    """If the trial is still Running, the run was stopped only because it had done its work and was slow to exit."""
    if run.trial.state is RUNNING:
        _finish(context, run, seconds)
    else:
        context.emit(e.RunEnded(run.number, seconds, "stopped"))


def interrupt(context: Context, run: Run, message: str, seconds: float | None = None) -> None:
    """Ends a run whose trial is not at fault. The trial resumes from its last checkpoint."""
    state, trial = context.state, run.trial
    stop_if_held(context, run)
    seconds = run.seconds_at(state.now) if seconds is None else seconds
    _release_partial_checkpoint(context, run)
    if run.order == "stop":
        _end_stopped(context, run, seconds)
    # A trainer may write its model to ${trial.dir} only as it exits, and the folder may be uploaded only after that.
    elif state.trainer.is_work_done(run, for_certain=True) and not state.spec.uses_trial_dir:
        _finish(context, run, seconds)
    elif not (trial.can_resume or trial.is_outside_budget) and (ending := limits.reached(state)):
        context.move(trial, PRUNED, Reason.STUDY_ENDED, ending.message)
        context.emit(e.RunEnded(run.number, seconds, "stopped"))
    else:
        context.emit(e.RunEnded(run.number, seconds, "interrupted"))
        _requeue_if_idle(context, trial, Reason.INTERRUPTED, message)


def evicted(context: Context, run: Run, message: str) -> None:
    """Handles a run that was evicted for using more than it requested. It may already be logged as interrupted."""
    trial = run.trial
    if run.number in context.state.live:
        interrupt(context, run, message)
    if trial.number not in context.state.index.active or run.replicate.finished:
        return
    advice = "Request what the trainer needs in the template's `resources`."
    context.emit(e.Warned("NodeExhausted", f"trial {trial.number} was evicted: {message:.700} {advice}", 1, run.number))
    if run.replicate.evictions >= MAX_EVICTIONS:
        why = f"it was evicted {MAX_EVICTIONS} times with no checkpoint between: {message:.700} {advice}"
        context.fail(run, Reason.KILLED, why)


def _requeue_if_idle(context: Context, trial: Trial, reason: Reason, message: str) -> None:
    if trial.state is RUNNING and not any(each.run and each.run.started_at is not None for each in trial.replicates):
        context.move(trial, PENDING, reason, message)


def _release_partial_checkpoint(context: Context, run: Run) -> None:
    """A run that ends abruptly may have been in the middle of a save."""
    if context.state.spec.checkpoints and run.started_at is not None:
        context.emit(e.CheckpointsReleased([checkpoint_name(run.number, run.saves + 1)]))


def _keep_output(context: Context, run: Run, rank: int, tail: str, *, is_cause: bool) -> None:
    nodes, most = context.state.spec.nodes, FAILURE_TAIL if _has_failed(run) else TAIL
    tail = tail[-(most if is_cause or not rank else min(most, OTHER_RANKS_TAIL // nodes)) :]
    if tail and rank < nodes and tail != run.tails.get(rank):
        context.emit(e.OutputKept(run.number, tail, rank))
