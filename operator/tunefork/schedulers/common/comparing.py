"""Compares trials at one step, with any number of objectives and constraints."""

from collections.abc import Iterable, Iterator, Sequence

from tunefork.plugins import StudyView, TrialState, TrialView
from tunefork.plugins.views import Row

# Lower is better: how far outside the constraints, then the loss or, with several objectives, the front.
StepRank = tuple[float, float]


def report_step(trial: TrialView, step: int) -> int | None:
    """The step of the trial's first report at or after `step`, since a trainer may skip steps."""
    if step in trial.curve:
        return step
    if not trial.first_step < step <= trial.step:
        return None
    return min((int(each) for each in trial.curve if each >= step), default=None)


def boundary_reports(trial: TrialView, interval: int) -> Iterator[int]:
    """The steps of the trial's reports that crossed a multiple of `interval`, latest first."""
    boundary = int(trial.step) // interval * interval
    while boundary > trial.first_step:
        if step := report_step(trial, boundary):
            yield step
        if boundary - interval in trial.curve:
            boundary -= interval
        else:  # One report may have crossed any number of them.
            earlier = max((int(each) for each in trial.curve if each < boundary), default=0)
            boundary = earlier // interval * interval


def rows_at(study: StudyView, trials: Iterable[TrialView], step: int) -> list[Row]:
    """Like `study.standing`, for those of `trials` that reported this very step."""
    scored = (trial for trial in trials if step in trial.curve and trial.state is not TrialState.FAILED)
    return sorted((study.losses(trial.curve[step]), trial.number) for trial in scored)


def rank_keys(study: StudyView, rows: Sequence[Row], step: int) -> dict[int, StepRank]:
    """Each row's `StepRank` by trial number, best first. Constraints are read at `step`, as the losses were."""
    violations = [violation_at(study, study.trials[number], step) for _, number in rows]
    grades = [losses[0] for losses, _ in rows] if len(study.spec.objectives) == 1 else _fronts(rows, violations)
    ranked = sorted(zip(zip(violations, grades, strict=True), rows, strict=True))
    return {number: key for key, (_, number) in ranked}


def violation_at(study: StudyView, trial: TrialView, step: int) -> float:
    """The trial's violation at a step. It is 0 while the trial has not reported the constraints."""
    return trial.violation_at(report_step(trial, step) or int(trial.step)) or 0.0 if study.spec.constraints else 0.0


def _fronts(rows: Sequence[Row], violations: Sequence[float]) -> list[float]:
    """Non-dominated ranks. An infeasible trial dominates no feasible one."""
    import moocore

    fronts = [0.0] * len(rows)
    for feasible in (True, False):
        if places := [place for place, each in enumerate(violations) if (each == 0) == feasible]:
            ranks = moocore.pareto_rank([rows[place][0] for place in places])
            for place, rank in zip(places, ranks.tolist(), strict=True):
                fronts[place] = rank
    return fronts


def format_objectives(study: StudyView, trial: TrialView, step: int) -> str:
    """The trial's objectives at a step, for a decision's `why`."""
    return ", ".join(f"{trial.curve[step][metric]:.4g}" for metric in study.spec.metrics)
