"""Finds that ranks at an early step do not predict later ranks, so that pruning there is close to random.

Trials that survive pruning are alike, so their ranks would hardly correlate in any study. The check therefore uses
the slope of the later rank on the early rank among all trials. Its error grows when only good trials continued.
"""

import numpy as np
from scipy.stats import percentileofscore, rankdata, spearmanr

from tunefork.analysis.finding import Finding, Inconclusive, ObjectiveView, require
from tunefork.engine.events import Reason
from tunefork.engine.trial import Trial
from tunefork.numerics import Floats
from tunefork.schedulers.common.comparing import report_step

NAME = "misleading early steps"
MIN_LATE, MAX_LATE = 8, 500
# A slope of 1 is a perfect forecast. It must be below this by so many standard errors.
MIN_SLOPE, MIN_Z_SCORE = 0.4, 2.5
# Ranks have settled once they correlate this well with the late ones.
SETTLED = 0.7
# The schedulers that take `minSteps`.
_HAVE_MIN_STEPS = ("asha", "hyperband", "median", "freezeThaw")


def check(view: ObjectiveView) -> list[Finding] | None:
    furthest = max((int(trial.step) for trial in view.trials), default=view.spec.last_step or 0)
    has_forks = any(trial.parent is not None for trial in view.state.trials)
    if furthest < 4 or view.objective.score == "mean" or has_forks:
        return None
    stops = [int(each.step) for each in view.trials if each.reason is Reason.SCHEDULER]
    steps = sorted(int(each.step) for each in view.trials)
    first_report = min((each.judged_steps[0] for each in view.trials if each.judged_steps), default=1)
    early = min(stops, default=max(furthest // 9, first_report))
    if 3 * early > (view.spec.last_step or 3 * early):
        return None
    require(sum(step >= 3 * early for step in steps), MIN_LATE, f"reached {view.at(3 * early)}")
    # Curves may cross at any time, so start with the latest step that enough trials reached.
    for late in sorted({steps[-count] for count in (MIN_LATE, 2 * MIN_LATE) if count <= len(steps)}, reverse=True):
        if late >= 3 * early and (finding := _examine(view, early, late, bool(stops))):
            if stops:
                view.why_unreliable = (
                    f"trials were pruned at misleading steps, which skews their ranks by {view.metric}"
                )
            return [finding]
    return []


def _examine(view: ObjectiveView, early: int, late: int, is_pruned: bool) -> Finding | None:
    all_starts = np.sort(_losses(view, [each for each in view.trials if report_step(each, early)], early))
    continued = [each for each in view.trials if report_step(each, late)][:MAX_LATE]
    if len(continued) < MIN_LATE:
        return None
    starts, ends = _losses(view, continued, early), _losses(view, continued, late)
    # Both are shares from 0 to 1. The early rank is among all trials, and the late one among those that continued.
    before, after = percentileofscore(all_starts, starts, kind="mean") / 100, (rankdata(ends) - 0.5) / len(ends)
    spread = float(((before - before.mean()) ** 2).sum())
    if not (spread and after.std()):
        return None
    slope, error = (before - before.mean()) @ after / spread, after.std(ddof=1) / np.sqrt(spread)
    if slope + MIN_Z_SCORE * error > MIN_SLOPE:
        if slope < MIN_SLOPE:
            raise Inconclusive(
                f"too few trials: only {len(continued)} reached {view.at(late)}, and few of them began badly"
            )
        return None
    steps = np.unique(np.geomspace(early, 0.9 * late, 24).astype(int)).tolist()
    agreement = [_correlation(_losses(view, continued, step), ends) for step in steps]
    if agreement[-1] < SETTLED:
        return None  # Even the late ranks are noise, so there is nothing to predict.
    unsettled = max(step for step, each in zip(steps, agreement, strict=True) if each < SETTLED or step == early)
    settled = next((step for step in steps if step > unsettled), late)
    leader = int(ends.argmin())
    return Finding(
        NAME,
        f"{view.metric} at {view.at(early)} does not predict how a trial ends",
        f"Among {len(continued)} trials that reached {view.at(late)}, the early and late ranks have a correlation of "
        f"{agreement[0]:.2f}. The best of them, trial {continued[leader].number}, ranked "
        f"{np.searchsorted(all_starts, starts[leader]) + 1} of {len(all_starts)} at {view.at(early)}. "
        f"Ranks agree with those of {view.at(late)} only from {view.at(settled)} on.",
        _advice(view, settled, is_pruned),
        view.metric,
    )


def _advice(view: ObjectiveView, settled: int, is_pruned: bool) -> str:
    name = next(iter(view.spec.scheduler))
    if 2 * settled > (view.spec.last_step or max(trial.step for trial in view.trials)):
        return f"{'use' if is_pruned else 'keep'} `scheduler: {{nop: {{}}}}`, because ranks settle too late to prune."
    scheduler = f"`scheduler: {{{name if name in _HAVE_MIN_STEPS else 'asha'}: {{minSteps: {settled}}}}}`"
    return f"{'' if is_pruned else 'if you prune, '}use {scheduler}."


def _losses(view: ObjectiveView, trials: list[Trial], step: int) -> Floats:
    points = (trial.curve[report_step(trial, step) or trial.step] for trial in trials)
    return np.array([view.objective.sign * point[view.metric] for point in points], dtype=float)


def _correlation(one: Floats, other: Floats) -> float:
    return float(spearmanr(one, other).statistic) if np.ptp(one) else 0.0
