"""What a run's messages, and its end, mean for its trial."""

import re

from tunefork.engine import events as e
from tunefork.engine import limits
from tunefork.engine.context import Context
from tunefork.engine.decisions import judge
from tunefork.engine.events import Reason
from tunefork.engine.lifecycle import COMPLETED, FAILED, PENDING, PRUNED, RUNNING
from tunefork.engine.missing import missing_metric
from tunefork.engine.trial import Run, Trial
from tunefork_sidecar import wire

# How much output stays in the log, in characters. A failure gets room for a whole traceback.
TAIL, FAILURE_TAIL = 4 * 1024, 16 * 1024
# torchrun ends with a long account of its own, which would hide the error.
_TORCHRUN_SUMMARY = re.compile(r"^[WE]\d{4} \S+ \d+ \S*torch/distributed/elastic/", re.M)
_SIGNALS = {134: " (SIGABRT)", 137: " (SIGKILL)", 139: " (SIGSEGV)", 143: " (SIGTERM)"}


def receive(context: Context, message: wire.AnyMessage) -> None:
    state = context.state
    if not 0 <= message.run < len(state.runs):
        return
    run = state.runs[message.run]
    if isinstance(message, wire.Output):
        _keep_output(context, run, message.tail)
    elif run.number not in state.live or message.seq != run.seq + 1:
        return  # A repeat, or it overtook one that the sidecar will send again.
    elif run.started_at is None:
        if isinstance(message, wire.Started):
            context.emit(e.RunStarted(run.number, message.seq))
    elif isinstance(message, wire.Report):
        _report(context, run, message)
    elif isinstance(message, wire.Exited):
        _exit(context, run, message)
        _keep_output(context, run, message.tail)
        is_fit = run.trial.state is not FAILED and run.worker >= state.first_current_worker
        if message.reusable and state.spec.reuse_pods and is_fit:
            context.idle_workers.append(run.worker)


def _report(context: Context, run: Run, report: wire.Report) -> None:
    spec, trial, step = context.state.spec, run.trial, report.step
    saved = report.saved if spec.checkpoints and report.saved and report.saved > run.saves else None
    if run.order == "stop":
        context.emit(e.ReportIgnored(run.number, report.seq, report.elapsed, step))
        if saved:
            context.emit(e.CheckpointsReleased([wire.checkpoint_name(run.number, saved)]))
        return
    is_new = step not in trial.decided
    context.emit(e.Reported(run.number, report.seq, report.elapsed, step, report.metrics, saved))
    if report.save_error:
        context.warn("CheckpointFailed", f"trial {trial.number} could not save: {report.save_error}")
    objectives = [name for name in spec.metrics if name in report.metrics]
    # One step over is usual: a closing line that repeats the result.
    if objectives and spec.last_step and step > spec.last_step + 1:
        context.warn_once(
            "PastLastStep",
            f"trial {trial.number} reported {spec.unit} {step:g}, but resource.max is {spec.last_step}, and no trial "
            "can be stopped after that; it should be the step of a full training's last report",
        )
    diverged = [name for name in objectives if report.metrics[name] is None]
    if diverged and step > 0:
        message = f"diverged: {diverged[0]} was NaN or infinite at {spec.unit} {step:g}"
        context.move(trial, FAILED, Reason.DIVERGED, message)
    elif objectives and wire.is_judged(step) and step in trial.curve:
        judge(context, trial, int(step), is_new)


def _exit(context: Context, run: Run, exited: wire.Exited) -> None:
    if exited.unanswered:
        message = f"trial {run.trial.number} trained on without a decision, because none came in time"
        context.emit(e.Warned("DecisionLate", message, exited.unanswered))
    only_prints = run.seq > 1 and not exited.used_client  # Message 1 is Started.
    if only_prints and (unpassed := context.state.spec.unpassed_parameters):
        context.warn_once(
            "ParameterNotPassed",
            f"the trainer is never given {', '.join(unpassed)}, so the values tried mean nothing; "
            f"put ${{params.{unpassed[0]}}} in its command, args or env",
        )
    if run.order == "stop":
        context.emit(e.RunEnded(run.number, exited.elapsed, "stopped"))
    elif exited.problem:
        fail(context, run, exited.elapsed, Reason.BAD_REPORT, exited.problem)
    elif exited.interrupted:
        interrupt(context, run, exited.elapsed, "it was told to stop")
    elif exited.code:
        own_output = _TORCHRUN_SUMMARY.split(exited.tail, maxsplit=1)[0] or exited.tail
        last_lines = "\n".join(own_output.strip().splitlines()[-6:])[-800:]
        message = f"exit code {exited.code}{_SIGNALS.get(exited.code, '')}" + (
            f"; last lines:\n{last_lines}" if last_lines else ""
        )
        fail(context, run, exited.elapsed, Reason.EXIT_CODE, message)
    elif problem := missing_metric(context.state.spec, run.replicate, exited):
        fail(context, run, exited.elapsed, Reason.NO_METRIC, problem)
    else:
        _finish(context, run, exited.elapsed)


def _finish(context: Context, run: Run, seconds: float) -> None:
    context.emit(e.RunEnded(run.number, seconds, "finished"))
    trial = run.trial
    if problem := _misalignment(trial, context.state.spec.unit):
        context.move(trial, FAILED, Reason.MISALIGNED, problem)
    elif all(replicate.finished for replicate in trial.replicates):
        context.move(trial, COMPLETED)
    else:
        _requeue_if_idle(context, trial, Reason.NONE, "")


def _misalignment(trial: Trial, unit: str) -> str | None:
    for short in trial.replicates:
        for other in trial.replicates if short.finished else ():
            if extra := other.curve.keys() - short.curve.keys():
                return (
                    f"its seeds must report the same steps, but seed {other.seed} reported {unit} "
                    f"{min(extra):g} and seed {short.seed} did not"
                )
    return None


def fail(context: Context, run: Run, seconds: float, reason: Reason, message: str) -> None:
    if run.order != "stop":
        context.move(run.trial, FAILED, reason, message)
    context.emit(e.RunEnded(run.number, seconds, "stopped"))
    _release_debris(context, run)


def interrupt(context: Context, run: Run, seconds: float, message: str) -> None:
    """The trial is not at fault, so it goes on from its last checkpoint."""
    state, trial = context.state, run.trial
    _release_debris(context, run)
    if run.order == "stop":
        context.emit(e.RunEnded(run.number, seconds, "stopped"))
    elif _has_saved_its_end(run, state.spec.last_step):
        _finish(context, run, seconds)
    elif not trial.can_resume and (ending := limits.reached(state)):
        context.move(trial, PRUNED, Reason.STUDY_ENDED, ending.message)
        context.emit(e.RunEnded(run.number, seconds, "stopped"))
    else:
        context.emit(e.RunEnded(run.number, seconds, "interrupted"))
        _requeue_if_idle(context, trial, Reason.INTERRUPTED, message)


def _has_saved_its_end(run: Run, last_step: int | None) -> bool:
    replicate, saved, spec = run.replicate, run.replicate.resume_from, run.replicate.spec
    if run.started_at is None or not (
        saved and last_step and last_step <= saved.step and saved.step in replicate.curve
    ):
        return False
    is_rescored = any(name in metrics for _, metrics in replicate.reports[saved.reports :] for name in spec.metrics)
    return not is_rescored and all(each.metric in replicate.latest for each in spec.constraints)


def _requeue_if_idle(context: Context, trial: Trial, reason: Reason, message: str) -> None:
    if trial.state is RUNNING and not any(each.run and each.run.started_at is not None for each in trial.replicates):
        context.move(trial, PENDING, reason, message)


def _release_debris(context: Context, run: Run) -> None:
    """A run that ends abruptly may have been in the middle of a save."""
    if context.state.spec.checkpoints and run.started_at is not None:
        context.emit(e.CheckpointsReleased([wire.checkpoint_name(run.number, run.saves + 1)]))


def _keep_output(context: Context, run: Run, tail: str) -> None:
    tail = tail[-(FAILURE_TAIL if run.trial.state is FAILED else TAIL) :]
    if tail and tail != run.tail:
        context.emit(e.OutputKept(run.number, tail))
