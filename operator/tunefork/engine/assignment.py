"""What a run is told when it starts."""

from msgspec import UNSET

from tunefork.engine.state import StudyState
from tunefork.engine.trial import Run
from tunefork.plugins import Scheduler, Steps
from tunefork.spec.metrics_from import MetricsFrom
from tunefork.spec.model import seconds
from tunefork.spec.template import fill, run_placeholders
from tunefork_sidecar import wire


def assignment(state: StudyState, scheduler: Scheduler, run: Run) -> wire.Assignment:
    spec, trial, waits = state.spec, run.trial, scheduler.decision_steps
    if trial.step_budget:
        waits = Steps(tuple(sorted({*waits.at, trial.step_budget})), waits.every)
    placeholders = run_placeholders(state.name, trial.number, run.replicate.seed)
    argv, env = fill(spec.trainer_container, trial.params, placeholders) if spec.template else ([], {})
    source = spec.metrics_from or MetricsFrom()
    return wire.Assignment(
        version=wire.VERSION,
        run=run.number,
        number=trial.number,
        seed=run.replicate.seed,
        params=dict(trial.params),
        step=run.source.step if run.source else 0,
        checkpoint=run.source.name if run.source else None,
        objectives=list(spec.metrics),
        constrained=list(spec.constrained),
        unit=spec.resource.unit if spec.resource else None,
        last_step=spec.last_step,
        decision_steps=waits,
        saving=_saving(state, scheduler, run),
        reuse=spec.reuse_pods,
        argv=argv,
        env=env,
        forked_from=dict(run.source.trial.params) if run.source and run.source.trial is not trial else {},
        metrics_file=source.file_of(placeholders) or UNSET,
        patterns=source.patterns or UNSET,
        pace=run.replicate.pace,
        decides_late=state.habits.repeats_steps is not False or bool(spec.constraints),
    )


def _saving(state: StudyState, scheduler: Scheduler, run: Run) -> wire.Saving | None:
    spec, habits, replicate = state.spec, state.habits, run.replicate
    if spec.checkpoints is None:
        return None
    objective, record = spec.best_objective, replicate.series.record()
    # No seed can tell which step will be the best of the aggregate, or whether its trial will lead.
    is_blind = spec.seeds > 1 and (objective is not None or habits.first_end != habits.last_end)
    return wire.Saving(
        steps=scheduler.checkpoint_steps,
        interval=seconds(spec.checkpoints.interval),
        signs={objective.metric: objective.sign} if objective else {},
        records={objective.metric: record} if objective and record is not None else {},
        bounds=spec.bounds,
        end=habits.last_end,
        every_step=replicate.saves_every_step or is_blind,
    )
