"""What a run is told when it starts."""

from msgspec import UNSET

from tunefork.engine.scoring import score_step
from tunefork.engine.trial import Run
from tunefork.seams import Scheduler, Steps, StudySpec
from tunefork.spec.metrics_from import MetricsFrom
from tunefork.spec.model import seconds
from tunefork.spec.template import fill, run_placeholders
from tunefork_sidecar import wire


def assignment(study: str, spec: StudySpec, scheduler: Scheduler, run: Run) -> wire.Assignment:
    trial, waits = run.trial, scheduler.decision_steps
    if trial.step_budget:
        waits = Steps(tuple(sorted({*waits.at, trial.step_budget})), waits.every)
    placeholders = run_placeholders(study, trial.number, run.replicate.seed)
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
        constrained=[constraint.metric for constraint in spec.constraints],
        unit=spec.resource.unit if spec.resource else None,
        last_step=spec.last_step,
        decision_steps=waits,
        saving=_saving(spec, scheduler, run),
        reuse=spec.reuse_pods,
        argv=argv,
        env=env,
        forked_from=dict(run.source.trial.params) if run.source and run.source.trial is not trial else {},
        metrics_file=source.file_of(placeholders) or UNSET,
        patterns=source.patterns or UNSET,
    )


def _saving(spec: StudySpec, scheduler: Scheduler, run: Run) -> wire.Saving | None:
    if spec.checkpoints is None:
        return None
    curve = run.replicate.curve
    by_best = [objective for objective in spec.objectives if objective.score == "best"][:1]
    return wire.Saving(
        steps=scheduler.checkpoint_steps,
        interval=seconds(spec.checkpoints.interval),
        signs={each.metric: each.sign for each in by_best},
        records={each.metric: each.sign * curve[score_step(each, curve)][each.metric] for each in by_best if curve},
    )
