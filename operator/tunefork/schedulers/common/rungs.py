"""The rungs of successive halving, and the rule at each one."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from math import ceil
from typing import Annotated

from pydantic import Field

from tunefork.plugins import Options, StudySpec, StudyView, TrialView
from tunefork.plugins.views import Row
from tunefork.schedulers.common.comparing import format_objectives, rank_keys, report_step
from tunefork.spec.model import Count
from tunefork_sidecar.wire import MAX_STEP


class RungOptions(Options):
    """The options that place the rungs of `asha` and `hyperband`."""

    reduction: Annotated[int, Field(ge=2, le=100)] = 3
    """One trial in this many continues from each rung. Each rung has this many times the steps of the one below."""
    min_steps: Count | None = None
    """The step of the first rung. If unset, it is 1, or later if that would give more than five rungs below
    `resource.max`."""


def rungs_for(options: RungOptions, spec: StudySpec) -> tuple[int, ...]:
    rung = options.min_steps or max((spec.last_step or 0) // options.reduction**4, 1)
    if options.min_steps and spec.last_step and rung >= spec.last_step:
        raise ValueError(f"minSteps ({rung}) leaves no rung below resource.max ({spec.last_step}); lower it")
    rungs = []
    while rung < (spec.last_step or MAX_STEP):
        rungs.append(rung)
        rung *= options.reduction
    return tuple(rungs)


def crossed(rungs: tuple[int, ...], trial: TrialView, step: int) -> tuple[int, ...]:
    """The rungs that the trial's report at `step` is the first to reach."""
    return rungs[bisect_right(rungs, trial.previous_step) : bisect_right(rungs, step)]


def ranks_by_loss_alone(spec: StudySpec) -> bool:
    """Whether the order of a rung's rows is already their rank."""
    return len(spec.objectives) == 1 and not spec.constraints


def rank_among(study: StudyView, rows: Sequence[Row], rung: int, trial: TrialView, step: int) -> int:
    """The rank, from 1, of the trial's report at `step`. Equal trials share the better rank."""
    if ranks_by_loss_alone(study.spec):
        return bisect_left(rows, (study.losses(trial.curve[step]),)) + 1
    ranked = rank_keys(study, rows, rung)
    return bisect_left(list(ranked.values()), ranked[trial.number]) + 1


def reason_to_prune(
    study: StudyView, rung: int, trial: TrialView, step: int, reduction: int, rows: Sequence[Row] | None = None
) -> str | None:
    """Why the trial does not continue from this rung, or None if it does."""
    rank, count = _rank(study, rung, trial, step, rows)
    quota = ceil(count / reduction)
    return explain_rank(study, trial, step, rank, count, quota) if rank > quota else None


def _rank(study: StudyView, rung: int, trial: TrialView, step: int, rows: Sequence[Row] | None) -> tuple[int, int]:
    """The trial's rank, and among how many: in `rows`, or else among all that have reached the rung.

    Trials that have not reported the constraints yet are left out, since they may turn out to be infeasible.
    """
    if rows is None and study.spec.constraints and len(study.spec.objectives) == 1:
        known, violation = study.standing(rung, constrained=True), trial.violation_at(step)
        ahead = bisect_left(known, ((violation or 0.0, *study.losses(trial.curve[step])),))
        return ahead + 1, len(known) + (violation is None)
    rows = study.standing(rung) if rows is None else rows
    if study.spec.constraints:
        rows = [row for row in rows if row[1] == trial.number or _is_known(study.trials[row[1]], rung)]
    return rank_among(study, rows, rung, trial, step), len(rows)


def _is_known(trial: TrialView, rung: int) -> bool:
    return trial.violation_at(report_step(trial, rung) or rung) is not None


def explain_rank(study: StudyView, trial: TrialView, step: int, rank: int, count: int, quota: int) -> str:
    by = "" if len(study.spec.objectives) == 1 else " by non-dominated sorting"
    by += ", feasible trials first" if study.spec.constraints else ""
    where = f"{study.spec.unit} {step}"
    cut = "only the best trial continues" if quota == 1 else f"only the best {quota} trials continue"
    cut = cut if quota else "too few trials have reached this step to choose one"
    return f"its result {format_objectives(study, trial, step)} at {where} ranked {rank} of {count}{by}, and {cut}"
