"""Builds the assignment of a run: everything that its worker needs to know to start it."""

from hashlib import sha256

from msgspec import UNSET

from tunefork.engine.context import derive_seed
from tunefork.engine.events import StudyOpened
from tunefork.engine.folders import folder_of
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Run, Trial
from tunefork.plugins import Steps, StudySpec
from tunefork.spec.metrics_from import MetricsFrom
from tunefork.spec.model import seconds
from tunefork.spec.placeholders import run_values
from tunefork.spec.template import fill
from tunefork_sidecar import wire


def assignment(
    state: StudyState, run: Run, decision_steps: Steps, checkpoint_steps: Steps, *, saves_on_request: bool = False
) -> wire.Assignment:
    spec, trial = state.spec, run.trial
    if trial.step_budget:
        decision_steps = Steps(tuple(sorted({*decision_steps.at, trial.step_budget})), decision_steps.every)
    placeholders = run_values(state.name, trial.number, run.replicate.seed)
    program = spec if run.code == spec.code else state.versions.spec_for(run.code) or spec
    argv, env = fill(program.trainer_container, spec.space, trial.params, placeholders) if spec.template else ([], {})
    source = program.metrics_from or MetricsFrom()
    grace = spec.template and spec.template["spec"].get("terminationGracePeriodSeconds")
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
        decision_steps=decision_steps,
        saving=_saving(state, run, checkpoint_steps, saves_on_request),
        reuse=spec.reuse_pods,
        argv=argv,
        env=env,
        forked_from=dict(run.source.trial.params) if run.source and run.source.trial is not trial else {},
        metrics_file=source.file_of(placeholders) or UNSET,
        tensorboard=source.sharing(spec) if source.tensorboard else UNSET,
        patterns=source.patterns or UNSET,
        preload=spec.preload or UNSET,
        folder_of=folder_of(run) if program.uses_trial_dir else UNSET,
        offers=_offers(state, trial),
        attributes=trial.attributes or UNSET,
        code=run.code or UNSET,
        pace=run.replicate.pace,
        decides_late=state.trainer.repeats_steps is not False or bool(spec.constraints),
        grace_seconds=grace if type(grace) is int else UNSET,
        place=_place(state, run),
    )


def example_assignment(name: str, spec: StudySpec) -> wire.Assignment:
    """The assignment of a first run in the middle of the space, for checking a Study before it begins."""
    state = StudyState.open(StudyOpened(name, spec.to_json()), 0)
    trial = Trial(spec, 0, spec.space.decode([0.5] * len(spec.space)), [0])
    return assignment(state, Run(0, trial, trial.replicates[0], None, 0, code=spec.code), Steps(), Steps())


def _place(state: StudyState, run: Run) -> wire.Place:
    first_run, parent = next(iter(state.runs), run), run.trial.parent
    study_id = sha256(f"{state.name} {first_run.launched_at:.6f}".encode()).hexdigest()[:10]
    return wire.Place(state.name, study_id, state.spec.seeds, parent)


def _offers(state: StudyState, trial: Trial) -> wire.Offers:
    index = trial.number if trial.draws_as is None else trial.draws_as
    values = {name: value for name, value in trial.offers.items() if name not in trial.params}
    return wire.Offers(derive_seed(state.spec.seed, "draws"), index, values, trial.is_enqueued, trial.draw_share)


def _saving(state: StudyState, run: Run, steps: Steps, on_request: bool) -> wire.Saving | None:
    spec, trainer, replicate = state.spec, state.trainer, run.replicate
    if spec.checkpoints is None:
        return None
    objective, record = spec.best_objective, replicate.series.best_loss()
    # One seed cannot tell which step will be best for the aggregate, or whether its trial will lead.
    cannot_tell_best_step = spec.seeds > 1 and (objective is not None or trainer.first_end != trainer.last_end)
    return wire.Saving(
        steps=steps,
        interval=seconds(spec.checkpoints.interval),
        signs={objective.metric: objective.sign} if objective else {},
        records={objective.metric: record} if objective and record is not None else {},
        bounds=spec.bounds,
        end=trainer.last_end,
        every_step=replicate.saves_every_step or cannot_tell_best_step,
        on_request=on_request and spec.seeds == 1,
    )
