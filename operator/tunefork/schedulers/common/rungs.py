"""The rungs of successive halving, and the rule at each one."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from tunefork.plugins import Options, StudySpec, StudyView, TrialView
from tunefork.plugins.views import Row
from tunefork.schedulers.common.comparing import format_objectives, rank_keys, report_step
from tunefork.spec.model import Count
from tunefork_sidecar.wire import MAX_STEP


class RungOptions(Options):
    reduction: Annotated[int, Field(ge=2, le=100)] = 3
    """One trial in this many goes on from each rung, and each rung is this many times further than the last."""
    min_steps: Count | None = None
    """The first rung. Unset, it is 1, or as much more as leaves at most five rungs below `resource.max`."""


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
    """From 1, for the trial's report at `step`. Equals share the better rank."""
    if ranks_by_loss_alone(study.spec):
        return bisect_left(rows, (study.losses(trial.curve[step]),)) + 1
    ranked = rank_keys(study, rows, rung)
    return bisect_left(list(ranked.values()), ranked[trial.number]) + 1


def rank_for_pruning(
    study: StudyView, rung: int, trial: TrialView, step: int, rows: Sequence[Row] | None = None
) -> tuple[int, int]:
    """The trial's rank, and among how many: in `rows`, or else among all that have reached the rung.

    Trials that have yet to report the constraints are left out, so that none is pruned for one that will not count.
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
    cut = f"the top {quota} go on" if quota else "too few have got this far to choose among"
    return f"{format_objectives(study, trial, step)} at {where} ranked {rank} of {count}{by}, and {cut}"
