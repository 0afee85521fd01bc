"""Ranks at an early step do not foretell the later ones, so pruning there is a lottery.

Survivors of pruning are alike, so their ranks would hardly correlate in any study. This takes the slope of the later
rank on the early rank among all trials, whose error grows when only good starters went on.
"""

import numpy as np
from scipy.stats import rankdata

from tunefork.analysis.finding import Finding, Inconclusive, ObjectiveView, require
from tunefork.engine.events import Reason
from tunefork.engine.trial import Trial
from tunefork.numerics import Floats
from tunefork.schedulers.common.comparing import report_step

NAME = "misleading early steps"
MIN_LATE, MAX_LATE = 8, 500
# A slope of 1 is a perfect forecast. It must be below this by so many standard errors.
USELESS, SURE = 0.4, 2.5
# Ranks have settled once they correlate this well with the late ones.
SETTLED = 0.7
# The schedulers that take `minSteps`.
_LADDERS = ("asha", "hyperband", "median", "freezeThaw")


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
    # Curves may cross at any time, so the furthest step that can tell is the one that counts.
    for late in sorted({steps[-count] for count in (MIN_LATE, 2 * MIN_LATE) if count <= len(steps)}, reverse=True):
        if late >= 3 * early and (finding := _examine(view, early, late, bool(stops))):
            if stops:
                view.doubt = f"trials were stopped on misleading steps, which skews their ranks by {view.metric}"
            return [finding]
    return []


def _examine(view: ObjectiveView, early: int, late: int, is_pruned: bool) -> Finding | None:
    field = np.sort(_losses(view, [each for each in view.trials if report_step(each, early)], early))
    went_on = [each for each in view.trials if report_step(each, late)][:MAX_LATE]
    if len(went_on) < MIN_LATE:
        return None
    starts, ends = _losses(view, went_on, early), _losses(view, went_on, late)
    before = (np.searchsorted(field, starts, "left") + np.searchsorted(field, starts, "right")) / (2 * len(field))
    after, spread = _shares(ends), float(((before - before.mean()) ** 2).sum())
    if not (spread and after.std()):
        return None
    slope, error = (before - before.mean()) @ after / spread, after.std(ddof=1) / np.sqrt(spread)
    if slope + SURE * error > USELESS:
        if slope < USELESS:
            raise Inconclusive(f"too few trials: only {len(went_on)} reached {view.at(late)}, and few that began badly")
        return None
    steps = np.unique(np.geomspace(early, 0.9 * late, 24).astype(int)).tolist()
    agreement = [_correlation(_losses(view, went_on, step), ends) for step in steps]
    if agreement[-1] < SETTLED:
        return None  # Even the late ranks are noise, so there is nothing to foretell.
    unsettled = max(step for step, each in zip(steps, agreement, strict=True) if each < SETTLED or step == early)
    settled = next((step for step in steps if step > unsettled), late)
    leader = int(ends.argmin())
    return Finding(
        NAME,
        f"{view.metric} at {view.at(early)} does not foretell how a trial ends",
        f"Among {len(went_on)} trials that reached {view.at(late)}, the ranks at the two have a correlation of "
        f"{agreement[0]:.2f}. The best there, trial {went_on[leader].number}, ranked "
        f"{np.searchsorted(field, starts[leader]) + 1} of {len(field)} at {view.at(early)}. "
        f"Ranks agree with those of {view.at(late)} only from {view.at(settled)} on.",
        _advice(view, settled, is_pruned),
        view.metric,
    )


def _advice(view: ObjectiveView, settled: int, is_pruned: bool) -> str:
    name = next(iter(view.spec.scheduler))
    if 2 * settled > (view.spec.last_step or max(trial.step for trial in view.trials)):
        return f"{'use' if is_pruned else 'keep'} `scheduler: {{nop: {{}}}}`, since little training is left by then."
    scheduler = f"`scheduler: {{{name if name in _LADDERS else 'asha'}: {{minSteps: {settled}}}}}`"
    return f"{'' if is_pruned else 'if you prune, '}use {scheduler}."


def _losses(view: ObjectiveView, trials: list[Trial], step: int) -> Floats:
    points = (trial.curve[report_step(trial, step) or trial.step] for trial in trials)
    return np.array([view.objective.sign * point[view.metric] for point in points], dtype=float)


def _shares(losses: Floats) -> Floats:
    shares: Floats = (rankdata(losses) - 0.5) / len(losses)
    return shares


def _correlation(one: Floats, other: Floats) -> float:
    return float(np.corrcoef(_shares(one), _shares(other))[0, 1]) if np.ptp(one) else 0.0
