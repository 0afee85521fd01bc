"""Records a trainer's reports, and asks the scheduler about each step once it is complete."""

from msgspec.structs import replace

from tunefork.engine import events as e
from tunefork.engine import holding
from tunefork.engine.context import Context
from tunefork.engine.decisions import answer_offer, finish_pause, judge, judge_diverged
from tunefork.engine.events import Reason
from tunefork.engine.intermediate import INTERMEDIATE
from tunefork.engine.trial import Run
from tunefork_sidecar import wire
from tunefork_sidecar.checkpoints import checkpoint_name

_FOLD_ADVICE = (
    "For cross-validation, report the fold's number as the step, with `resource: {unit: fold, max: FOLDS}` and "
    "`score: mean`."
)


def receive(context: Context, run: Run, report: wire.Report) -> None:
    state, replicate, received = context.state, run.replicate, report
    known = state.trainer.repeats_steps, state.trainer.step_constraints
    if report.intermediate:
        report = _as_intermediate(context, report)
    if run.order != "stop" and _returns_to_earlier_step(run, report):
        report = _check_repeat(context, run, report)
    if run.order != "stop":
        _check_fold(context, run, report)
    ends_step = replicate.pending_step is not None and replicate.ends_current_step(report.step, report.metrics)
    if run.order != "stop" and ends_step and (report.counted or not run.may_be_baseline):
        _complete(context, run)
    saved = report.saved if state.spec.checkpoints and report.saved and report.saved > run.saves else None
    if received.idle and not run.is_held:
        context.emit(e.RunIdled(run.number, received.idle))
    if run.is_held:
        holding.defer(context, run, received)
    elif run.order == "stop":
        rewrites = replicate.rewrites_current_step(report.step, report.metrics)
        context.emit(e.ReportIgnored(run.number, report.seq, report.elapsed, report.step, rewrites))
        if saved:
            context.emit(e.CheckpointsReleased([checkpoint_name(run.number, saved)]))
    else:
        _record(context, run, report, saved)
    if known != (state.trainer.repeats_steps, state.trainer.step_constraints):
        _complete_waiting_steps(context)


def _as_intermediate(context: Context, report: wire.Report) -> wire.Report:
    """Records the objective's value as an intermediate one. It stays an objective only if the two agree."""
    state, metrics = context.state, report.metrics
    objective, value = state.spec.metrics[0], metrics.get(state.spec.metrics[0])
    if state.agreement.is_refuted and "IntermediateDisagrees" not in state.warnings:
        context.warn(
            "IntermediateDisagrees",
            f"no trial is pruned, because those with higher intermediate values have ended with a lower {objective}; "
            f"report a value that moves in the same direction as {objective}, such as the negative of a loss",
        )
    metrics = {name: each for name, each in metrics.items() if name not in state.spec.metrics}
    if value is not None and (scaled := state.agreement.as_objective(value)) is not None:
        metrics[objective] = scaled
    return replace(report, metrics={**metrics, INTERMEDIATE: value})


def _record(context: Context, run: Run, report: wire.Report, saved: int | None) -> None:
    spec, step, trainer = context.state.spec, report.step, context.state.trainer
    has_objective = run.replicate.has_objective(report.metrics)
    may_be_baseline = has_objective and report.counted and step == 1
    follows_baseline = _follows_baseline(run, report)
    is_likely_baseline = trainer.has_baseline and (may_be_baseline or (run.may_be_baseline and not has_objective))
    may_change = is_likely_baseline or _may_change(context, run, step, report.metrics, is_fresh=follows_baseline)
    pause = run.pause_once_saved if step == run.offered_step else None
    context.emit(
        e.Reported(
            *(run.number, report.seq, report.elapsed, step, report.metrics, saved),
            pending=may_change and not (report.complete or report.last),
            last=report.last,
            may_be_baseline=may_be_baseline,
            follows_baseline=follows_baseline,
            size=report.size,
            offers_save=report.offers_save and spec.checkpoints is not None and spec.seeds == 1,
            intermediate=report.intermediate,
        )
    )
    if report.save_error:
        context.warn("CheckpointFailed", f"trial {run.trial.number} could not save: {report.save_error}")
    diverged = [name for name in spec.metrics if report.metrics.get(name, 0) is None]
    # Step 0 may be an evaluation of untrained weights, unless it is a fold that counts toward a mean.
    if diverged and (step > 0 or spec.mean_metrics):
        context.fail(run, Reason.DIVERGED, f"diverged: {diverged[0]} was NaN or infinite at {spec.unit} {step:.15g}")
    elif report.intermediate and report.metrics[INTERMEDIATE] is None:
        judge_diverged(context, run.trial, step)
    elif pause is not None:
        finish_pause(context, run, int(step), pause)
    else:
        judge(context, run)
        answer_offer(context, run)


def _follows_baseline(run: Run, report: wire.Report) -> bool:
    return run.may_be_baseline and not report.counted and run.replicate.has_objective(report.metrics)


def _may_change(context: Context, run: Run, step: float, metrics: wire.Metrics, *, is_fresh: bool = False) -> bool:
    """Whether the step has every objective with these metrics, and should still wait for more reports."""
    state, replicate = context.state, run.replicate
    names = {*replicate.series.points.get(step, ()), *metrics}
    was_complete = not is_fresh and step in replicate.series.scored and step != replicate.pending_step
    # The caller of `tell` waits for an answer, so its reports are final until it is seen to repeat a step.
    if was_complete or not names.issuperset(state.spec.metrics) or (state.scripted and not state.trainer.repeats_steps):
        return False
    return state.trainer.expects_more(state.spec, step, names)


def _complete(context: Context, run: Run) -> None:
    step = run.replicate.pending_step
    assert step is not None
    context.emit(e.Reported(run.number, run.seq, run.seconds, step, {}))
    judge(context, run)


def _complete_waiting_steps(context: Context) -> None:
    """Completes the pending steps that need not wait, now that more is known about how the trainer reports."""
    waiting = [(step, run) for run in context.state.live.values() if (step := run.replicate.pending_step) is not None]
    for step, run in sorted(waiting, key=lambda each: each[0]):
        if run.may_be_baseline and context.state.trainer.has_baseline:
            continue
        if run.started_at is not None and run.order != "stop" and not _may_change(context, run, step, {}):
            _complete(context, run)


def _returns_to_earlier_step(run: Run, report: wire.Report) -> bool:
    """Whether the run reports an objective again at a step that it has already passed."""
    replicate = run.replicate
    if report.step == replicate.pace.step or (run.source and report.step <= run.source.step):
        return False
    earlier = replicate.series.points.get(report.step, {})
    return any(name in earlier and name in report.metrics for name in replicate.spec.metrics)


def _check_repeat(context: Context, run: Run, report: wire.Report) -> wire.Report:
    """A summary that repeats an earlier step is harmless. A new value fails the trial, since either may be right."""
    spec, step = context.state.spec, report.step
    earlier = run.replicate.series.points[step]
    for name in spec.metrics:
        if name in earlier and name in report.metrics and not _is_same(earlier[name], report.metrics[name]):
            context.fail(
                run,
                Reason.BAD_REPORT,
                f"its {spec.unit} went back from {run.replicate.pace.step:.15g} to {step:.15g}, where {name} was "
                f"{earlier[name]:g} and is now {report.metrics[name]}. {_FOLD_ADVICE} If the training has several "
                "stages, keep counting steps across them. If several processes print the metric, print it from one.",
            )
            break
    others = {name: value for name, value in report.metrics.items() if name not in spec.metrics}
    return wire.Report(
        report.run, report.seq, report.elapsed, step, others, report.saved, report.save_error, size=report.size
    )


def _check_fold(context: Context, run: Run, report: wire.Report) -> None:
    """Fails a trial in which a fold's result would replace that of the fold before."""
    spec, replicate = context.state.spec, run.replicate
    fold = report.metrics.get("fold")
    if fold is None or spec.unit == "fold" or not (run.has_objective and replicate.has_objective(report.metrics)):
        return
    is_averaged = spec.mean_metrics and report.step != replicate.pace.step
    if replicate.series.points.get(replicate.pace.step, {}).get("fold", fold) != fold and not is_averaged:
        context.fail(
            run,
            Reason.BAD_REPORT,
            f"it reported fold {fold:g}, whose result would replace the previous fold's. {_FOLD_ADVICE}",
        )


def _is_same(one: float, other: float | None) -> bool:
    """Whether two values are equal, allowing for one being printed with fewer digits."""
    if other is None:
        return False
    fewest = 0 if abs(one) >= 100 else 1 if abs(one) >= 10 else 2
    return one == other or any(other == round(one, n) or one == round(other, n) for n in range(fewest, 9))
