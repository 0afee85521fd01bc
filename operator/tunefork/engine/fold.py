"""Applies each event to the state. Nothing here makes a decision, so a replay calls no algorithm."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from statistics import median

from msgspec.structs import replace

from tunefork.engine import events as e
from tunefork.engine import failures, revision
from tunefork.engine.budget import elapsed_seconds
from tunefork.engine.events import Reason
from tunefork.engine.intermediate import INTERMEDIATE
from tunefork.engine.lifecycle import COMPLETED, FAILED, PENDING, PRUNED, RUNNING, TRANSITIONS
from tunefork.engine.ranking import Ranking, best_first
from tunefork.engine.scoring import meets_target
from tunefork.engine.standings import Standings
from tunefork.engine.state import StudyState
from tunefork.engine.trainer import TrainerBehaviour
from tunefork.engine.trial import Checkpoint, Replicate, Report, Run, Trial, inherited_pace, with_nan
from tunefork.plugins import StudySpec, TrialState
from tunefork.spec.changes import Changes
from tunefork_sidecar.checkpoints import checkpoint_name, folder_name
from tunefork_sidecar.wire import Order

SECOND_REPORT = 3  # Message 1 is Started.
TIMING_SAMPLES, RELEASED_NAMES_KEPT = 64, 128


def replay(entries: Iterable[bytes], state: StudyState | None = None) -> StudyState | None:
    """The state after a whole log, or None if it is empty. Given a state, the entries are those that follow it."""
    for entry in map(e.decode, entries):
        try:
            for event in entry.events:
                if isinstance(event, e.StudyOpened):
                    state = StudyState.open(event, entry.at)
                assert state is not None
                state.now = entry.at
                apply(state, event)
        except Exception as error:
            e.refuse_if_newer(entry.written_by, error)
            raise
    return state


def apply(state: StudyState, event: e.Event) -> None:
    state.event_count += 1
    match event:  # The most frequent come first.
        case e.Reported():
            _reported(state, event)
        case e.TrialMoved():
            state.trials[event.trial].failed_run = event.run
            _move(state, state.trials[event.trial], event.state, event.reason, event.message)
        case e.RunLaunched():
            _run_launched(state, event)
        case e.RunStarted():
            run = state.runs[event.run]
            run.seq, run.started_at, state.usage.has_begun = event.seq, state.now, True
            run.trial.code = run.code
            if run.trial.state is PENDING:
                _move(state, run.trial, RUNNING, Reason.NONE, "")
        case e.RunEnded():
            _run_ended(state, event)
        case e.RunIdled():
            state.runs[event.run].timing.add(event.idle)
        case e.RunOrdered():
            _order(state, state.runs[event.run], event.order)
        case e.SaveRequested():
            state.runs[event.run].is_save_requested, state.runs[event.run].pause_once_saved = True, event.pause
        case e.PruneAdvised():
            state.trials[event.trial].prune_advice = event.why
        case e.RunHeld():
            state.runs[event.run].held_since = state.now
        case e.RunReleased():
            state.runs[event.run].end_hold(state.now)
            _move(state, state.runs[event.run].trial, RUNNING, Reason.NONE, "")
        case e.ReportIgnored():
            _report_ignored(state, event)
        case e.OutputKept():
            state.runs[event.run].tails[event.rank] = event.tail
        case e.TrialCreated():
            _trial_created(state, event)
        case e.ParametersAsked():
            state.trials[event.trial].add_params(event.params)
            state.index.tried.update(revision.tried_keys(state.space, state.trials[event.trial]))
        case e.AttributesSet():
            trial = state.trials[event.trial]
            trial.attributes_json = e.encode(trial.attributes | event.attributes)
        case e.TrialForked():
            _trial_forked(state, event)
        case e.CheckpointsReleased():
            _checkpoints_released(state, event)
        case e.StateSaved():
            state.saved_states[event.role] = event.state
        case e.StudyOpened():
            _refill_queue(state)
        case e.SpecEdited():
            _edited(state, event)
        case e.ProgramSeen():
            state.versions.observe_files(event.files)
        case e.Retried():
            _retried(state)
        case e.FolderKept():
            _folder_kept(state, event)
        case e.RunCrashed():
            state.runs[event.run].replicate.crashes.append(event.signature)
        case e.PointEnqueued():
            _point_enqueued(state, event)
        case e.ActionAnswered():
            state.answers[event.id] = event
        case e.PriorsLoaded():
            _priors_loaded(state, event)
        case e.ClockSwitched():
            state.usage.clock_seconds = elapsed_seconds(state)
            state.usage.clock_since = state.now if event.running else None
        case e.StudyEnded():
            state.outcome = event
        case e.BoundGrown():
            state.space = state.space.with_bounds(event.parameter, event.low, event.high)
            state.sampling.stopped = state.sampling.error is not None
        case e.SpaceDiscovered():
            revision.discover(state, event.parameters)
            _refill_queue(state)
        case e.SamplerStopped():
            state.sampling.stopped, state.sampling.error = True, event.error
        case e.StoreRefused():
            state.failures.store_refusal = event.message
        case e.Warned():
            count, _ = state.warnings.get(event.reason, (0, ""))
            state.warnings[event.reason] = count + event.count, event.message
            if event.evicted is not None:
                state.runs[event.evicted].replicate.evictions += 1
        case _:
            raise NotImplementedError(type(event).__name__)


def _edited(state: StudyState, event: e.SpecEdited) -> None:
    edited = StudySpec.from_log(event.spec)
    changes = Changes(state.spec, edited)
    if changes.needs_new_workers:
        state.first_current_worker = len(state.runs)
    state.versions.observe_edit(state.spec, edited, has_failed=bool(state.outcome and not state.outcome.succeeded))
    is_longer = revision.lengthens(state, changes)
    if is_longer or changes.space:
        revision.revise(state, edited, is_longer=is_longer)
    if changes.scoring - {"constraints"} and not is_longer:
        state.saved_states.clear()
        state.trainer = TrainerBehaviour()
    if changes.scoring and not is_longer:
        _rescore(state, edited)
    if "suspend" in changes.fields:
        state.suspended_by_command = edited.suspend and event.by_command
    if "budget" in changes.fields:
        written = state.manifest_budget or state.spec.to_json()["budget"]
        state.manifest_budget = written if event.by_command else None
    state.spec, state.failures.store_refusal = edited, None
    _refill_queue(state)
    if not state.spec.suspend:
        state.outcome = None


def _rescore(state: StudyState, edited: StudySpec) -> None:
    """No trial has a result yet. The failed ones were not at fault, so they no longer count toward any budget."""
    state.first_spec, state.trainer.step_constraints = edited, None
    state.standings, state.ranking, state.failures.retryable = Standings(state.trials), Ranking(), {}
    state.failures.count = 0
    state.failures.uncounted = sum(trial.state is FAILED and not trial.is_outside_budget for trial in state.trials)
    spec_for = cache(edited.with_last_step)
    for trial in state.trials:
        trial.rescore(spec_for(trial.earlier_max) if trial.earlier_max else edited)
        state.ranking.add(trial)


def _retried(state: StudyState) -> None:
    state.sampling.reruns += [dict(trial.params) for trial in failures.failures_to_retry(state)]
    _refill_queue(state)
    state.failures.streak, state.failures.window_start, state.outcome = 0, len(state.trials), None
    state.sampling.stopped, state.sampling.error, state.failures.store_refusal = False, None, None


def _point_enqueued(state: StudyState, event: e.PointEnqueued) -> None:
    """If the point has run and was then removed from `spec.enqueue`, that run must not be taken for this one."""
    waiting, state.outcome = len(state.sampling.queue), None
    for _ in range(state.sampling.dequeued.get(state.space.key(event.params), 0) + 1):
        if len(state.sampling.queue) <= waiting:
            state.sampling.reruns.append(event.params)
            _refill_queue(state)


def _priors_loaded(state: StudyState, event: e.PriorsLoaded) -> None:
    for prior in event.priors:
        trial = Trial(state.spec, -1 - len(state.priors), prior.params, [0])
        trial.record(trial.replicates[0], Report(prior.step, prior.values))
        trial.finish(trial.replicates[0])
        trial.state = prior.state
        trial.runs.append(Run(-1, trial, trial.replicates[0], None, prior.step, seconds=prior.seconds))
        state.priors.append(trial)
    if any(prior.params.keys() - state.space.declared.by_name.keys() for prior in event.priors):
        revision.locate(state.priors, state.space)
    best = sorted((trial for trial in state.priors if trial.can_be_best), key=best_first)
    count = state.spec.warm_start.rerun if state.spec.warm_start else 0
    state.sampling.reruns = [dict(trial.params) for trial in best[:count]]
    _refill_queue(state)


def _refill_queue(state: StudyState) -> None:
    taken, state.sampling.queue = Counter(state.sampling.dequeued), []
    reruns = filter(state.space.can_run, map(state.space.with_defaults, state.sampling.reruns))
    for point in [*map(state.spec.space.check, state.spec.enqueue), *reruns]:
        taken[state.space.key(point)] -= 1
        if taken[state.space.key(point)] < 0:
            state.sampling.queue.append(point)


def _trial_created(state: StudyState, event: e.TrialCreated) -> None:
    trial = _add_trial(state, _new_trial(state, event))
    trial.step_budget, trial.confirms, trial.retries = event.step_budget, event.confirms, event.retries
    key = state.space.key(event.params)
    state.failures.retryable.pop(key, None)
    if event.origin == "requested":
        trial.is_outside_budget, state.outcome = True, None
        state.failures.retries_requested += 1
        if state.failures.streak:
            state.failures.streak, state.failures.window_start = 0, trial.number
    elif event.confirms is not None:
        state.index.confirmed.add(event.confirms)
    elif event.origin == "enqueued":
        state.sampling.dequeued[key] = state.sampling.dequeued.get(key, 0) + 1
        if state.sampling.queue and state.space.key(state.sampling.queue[0]) == key:
            state.sampling.queue.pop(0)
    elif event.retries is None:
        state.sampling.draws += 1


def _new_trial(state: StudyState, event: e.TrialCreated) -> Trial:
    """A parameter that the Study does not declare is only offered to the trial, until its program asks for it."""
    source, declared = event.retries if event.confirms is None else event.confirms, state.space.declared.by_name
    own = {name: value for name, value in event.params.items() if name in declared or source is not None}
    trial = Trial(state.spec, len(state.trials), own, event.seeds, draw_share=event.draw_share)
    if source is not None:
        trial.inherit_offers(state.trials[source])
    elif offers := {name: value for name, value in event.params.items() if name not in own}:
        # The best point of a warm start may lie outside the bounds that the program now gives.
        trial.offers = offers
        trial.is_enqueued = event.origin == "enqueued" and all(each.params != event.params for each in state.priors)
    return trial


def _trial_forked(state: StudyState, event: e.TrialForked) -> None:
    source = state.checkpoints[event.checkpoint]
    child = _add_trial(state, Trial(state.spec, len(state.trials), event.params, [event.seed]))
    child.inherit_offers(source.trial)
    child.parent, child.message = source.trial.number, event.why
    changed = {name for name, value in child.params.items() if source.trial.params.get(name) != value}
    child.code = state.versions.code_of_fork(source.trial.code, changed & state.spec.space.by_name.keys())
    child.step = child.first_step = int(source.step)
    child.replicates[0].resume_from, child.replicates[0].pace = source, inherited_pace(source)
    source.children.append(child)
    if event.replace:
        message = "; ".join(filter(None, [f"replaced by trial {child.number}", event.why]))
        _move(state, state.trials[event.reporter], PRUNED, Reason.REPLACED, message)


def _add_trial(state: StudyState, trial: Trial) -> Trial:
    trial.steps_to_lead = state.earlier_max
    state.trials.append(trial)
    state.index.update(trial, None)
    state.ranking.add(trial)
    state.index.tried.update(revision.tried_keys(state.space, trial))
    return trial


def _move(state: StudyState, trial: Trial, new: TrialState, reason: Reason, message: str) -> None:
    assert (trial.state, new) in TRANSITIONS, f"trial {trial.number} cannot go from {trial.state} to {new}"
    old, trial.state, trial.reason, trial.message = trial.state, new, reason, message
    state.index.update(trial, old)
    for replicate in trial.replicates if new not in (PENDING, RUNNING) else ():
        if (run := replicate.run) and run.order != "stop" and not (run.is_held and reason is Reason.BARRIER):
            _order(state, run, "stop")
    if trial.has_ended:
        _end_trial(state, trial)


def _order(state: StudyState, run: Run, order: Order) -> None:
    run.order, run.ordered_at = order, state.now
    run.end_hold(state.now)


def _end_trial(state: StudyState, trial: Trial) -> None:
    trial.compact()
    state.ranking.add(trial)
    for replicate in trial.replicates:
        state.gc_candidates |= replicate.checkpoints
        if replicate.folder:
            state.gc_candidates[replicate.folder.name] = replicate.folder
    state.standings.update(trial)
    if trial.state is COMPLETED:
        if (intermediate := trial.runs[-1].intermediate) is not None:
            state.agreement.observe(intermediate, trial.values[state.spec.metrics[0]])
        if state.spec.has_target and meets_target(state.spec, trial.values):
            state.index.on_target.add(trial.number)
    elif trial.state is FAILED:
        state.index.on_target.discard(trial.number)
        if not failures.is_fatal(state):
            state.failures.last = trial
        if failures.counts_as_failure(trial):
            state.failures.count += trial.reason is not Reason.OUT_OF_MEMORY
            state.failures.streak = state.failures.streak or failures.fatal_streak(state, trial)
        if failures.is_retryable(trial) and trial.is_current:
            state.failures.retryable[state.space.key(trial.params)] = trial


def _run_launched(state: StudyState, event: e.RunLaunched) -> None:
    trial = state.trials[event.trial]
    replicate = trial.replicates[event.replicate]
    source = replicate.resume_from
    run = replicate.run = Run(len(state.runs), trial, replicate, source, source.step if source else 0, state.now)
    run.worker = run.number if event.worker is None else event.worker
    run.gpus = state.spec.requested_gpus
    run.code = state.versions.code_for(trial.code, state.spec)
    run.version = state.versions.use(run.code)
    trial.use_rules(event.rules)
    trial.defaulted = ()  # The run is given those values, so they are now its own.
    if not replicate.pace.expected_reports:
        replicate.pace = replace(replicate.pace, expected_reports=state.trainer.reports_a_step)
    state.runs.append(run)
    trial.runs.append(run)
    state.live[run.number] = run


def _report_ignored(state: StudyState, event: e.ReportIgnored) -> None:
    run = state.runs[event.run]
    if event.rewrites:
        state.trainer.repeats_steps = True
    elif event.step > run.replicate.pace.step:
        state.trainer.observe_step_end(run)
    _count_work(state, event)


def _count_work(state: StudyState, event: e.Reported | e.ReportIgnored) -> None:
    run, usage = state.runs[event.run], state.usage
    first_steps = run.step - (run.source.step if run.source else 0)
    if event.seq == SECOND_REPORT and event.step > run.step and run.started_at is not None:
        # The second report shows how long a step takes, and so how much of the first was start-up.
        step_cost = max(event.elapsed - run.seconds - run.held_seconds, 0) / (event.step - run.step)
        until_first = max(run.started_at - run.launched_at, 0) + run.seconds
        usage.step_samples = [*usage.step_samples, step_cost][-TIMING_SAMPLES:]
        usage.switch_samples = [*usage.switch_samples, max(until_first - step_cost * first_steps, 0)][-TIMING_SAMPLES:]
        usage.step_seconds, usage.switch_seconds = median(usage.step_samples), median(usage.switch_samples)
    if event.step > run.step or (run.timing.first_at is None and run.source is None):
        run.timing.on_step(event.elapsed, event.step)
    usage.steps += max(int(event.step) - int(run.step), 0)
    usage.seconds_trained += event.elapsed - run.seconds
    run.seq, run.seconds, run.step = event.seq, event.elapsed, max(run.step, event.step)
    # If the operator was down, the Started message arrived late.
    run.started_at = min(run.started_at or 0.0, state.now - event.elapsed)


def _reported(state: StudyState, event: e.Reported) -> None:
    run, spec = state.runs[event.run], state.spec
    trial, replicate = run.trial, run.replicate
    step = int(event.step) if event.step == int(event.step) else event.step
    report = Report(step, with_nan(event.metrics, spec.metrics), event.pending, event.last)
    if event.follows_baseline:
        state.trainer.has_baseline, run.has_objective = True, False
        trial.drop_baseline(replicate, report.metrics)
        state.standings.update(trial)
    if replicate.has_objective(report.metrics):
        run.may_be_baseline, run.owes_result = event.may_be_baseline, False
    if event.intermediate:
        run.intermediate, run.owes_result = event.metrics[INTERMEDIATE], True
    elif step < run.step:
        run.intermediate = None
    if event.seq > run.seq:
        run.offered_step, run.is_save_requested, run.pause_once_saved = step if event.offers_save else None, False, None
    state.trainer.observe_report(run, report)
    _count_work(state, event)
    run.timing.reported_at = run.timing.active(event.elapsed)
    if whole := trial.record(replicate, report):
        state.standings.update(trial, trial.previous_step, whole)
    is_final = spec.has_target and spec.scores_best
    if is_final and replicate.pending_step is None and trial.series.scored and meets_target(spec, trial.values):
        state.index.on_target.add(trial.number)
    if event.saved:
        _add_checkpoint(state, run, event.saved, step, event.size)
    if saved := replicate.mid_step_save or replicate.resume_from:
        _update_resume_point(state, replicate, saved, report, is_new=bool(event.saved))


def _add_checkpoint(state: StudyState, run: Run, number: int, step: float, size: int) -> None:
    trial, replicate, name = run.trial, run.replicate, checkpoint_name(run.number, number)
    trained = run.seconds_trained(run.seconds)
    checkpoint = Checkpoint(name, trial, step, replicate.series.points[step], len(replicate.reports), trained, size)
    for each in trial.replicates:
        state.gc_candidates.update({saved.name: saved for saved in each.saves_up_to(trial.reached)})
    state.checkpoints[name] = replicate.checkpoints[name] = replicate.mid_step_save = checkpoint
    run.saves, run.timing.saved_at = number, run.timing.reported_at


def _folder_kept(state: StudyState, event: e.FolderKept) -> None:
    replicate, name = state.runs[event.run].replicate, folder_name(event.run)
    if earlier := replicate.folder:
        state.gc_candidates[earlier.name] = earlier
    folder = Checkpoint(name, replicate.trial, 0, {}, 0, 0, event.size)
    replicate.folder = state.checkpoints[name] = state.gc_candidates[name] = folder


def _update_resume_point(
    state: StudyState, replicate: Replicate, saved: Checkpoint, report: Report, *, is_new: bool
) -> None:
    """The latest checkpoint becomes the one to resume from once its step is over."""
    is_same_step = saved.trial is replicate.trial and saved.step == report.step
    is_next = saved.reports == len(replicate.reports) - 1
    if is_same_step and is_next and not (is_new or replicate.has_objective(report.metrics)):
        saved.reports += 1  # This report describes the same weights, so an interruption must keep it.
    if replicate.mid_step_save and not (is_same_step and state.trainer.is_mid_step(replicate, report)):
        if earlier := replicate.resume_from and replicate.checkpoints.get(replicate.resume_from.name):
            state.gc_candidates[earlier.name] = earlier
        replicate.resume_from, replicate.mid_step_save = saved, None
        replicate.restarts = replicate.evictions = 0
        if replicate.run:
            replicate.run.timing.kept_at = replicate.run.timing.saved_at


def _run_ended(state: StudyState, event: e.RunEnded) -> None:
    run = state.live.pop(event.run)
    state.usage.seconds_trained += event.seconds - run.seconds
    state.usage.ended_runs_gpu_seconds += event.seconds * state.spec.gpus
    run.seconds, run.replicate.run = event.seconds, None
    trial, replicate, timing = run.trial, run.replicate, run.timing
    # A trainer may train past the step at which it is paused, and those steps are trained again.
    has_overrun = not trial.has_ended and event.how == "stopped" and timing.furthest_at > timing.reported_at
    timing.ended_at, timing.is_rolled_back = state.now, event.how == "interrupted" or has_overrun
    if (event.how == "finished" or event.cause == "unsaved end") and trial.earlier_max is None:
        state.trainer.observe_run_end(replicate.series.last)
    if event.how == "finished":
        if whole := trial.finish(replicate):
            state.standings.update(trial, trial.previous_step, whole)
    elif event.how == "interrupted":
        replicate.restarts += run.started_at is not None
        replicate.saves_every_step |= event.cause == "unsaved end"
        if event.cause == "missing checkpoint":
            replicate.resume_from, trial.first_step = None, 0
        if unfinished := replicate.mid_step_save:
            state.gc_candidates[unfinished.name] = unfinished
        if run.pause_once_saved is not None and run.offered_step is not None:
            trial.decided.discard(int(run.offered_step))  # The pause never happened, so the step is judged again.
        trial.roll_back(replicate)
        state.standings.update(trial)


def _checkpoints_released(state: StudyState, event: e.CheckpointsReleased) -> None:
    state.released_checkpoints = [*state.released_checkpoints, *event.names][-RELEASED_NAMES_KEPT:]
    for name in event.names:
        state.gc_candidates.pop(name, None)
        if checkpoint := state.checkpoints.pop(name, None):
            for replicate in checkpoint.trial.replicates:
                replicate.checkpoints.pop(name, None)
                if replicate.folder is checkpoint:
                    replicate.folder = None
