"""The metric gets worse as the good trials train: they overfit, or `direction` is the wrong way round.

Any noisy curve ends below its own peak, so each is smoothed, and its fall is held against its own noise.
"""

from dataclasses import dataclass
from statistics import median, median_low

import numpy as np

from tunefork.analysis.finding import Finding, ObjectiveView, require
from tunefork.engine.trial import Trial
from tunefork.plugins import TrialState

NAME = "a metric that worsens"
MIN_STEPS, MIN_TRIALS, MAX_TRIALS = 5, 3, 10
# A fall counts at this many standard errors, if it gives back this share of what the trial had gained.
SURE, MIN_SHARE = 3.0, 0.02
MAJORITY = 0.7
# Curves are averaged over an eighth of their reports, up to this many.
MAX_WIDTH = 200


@dataclass(frozen=True)
class _Arc:
    """Smoothed losses."""

    peak: float
    last: float
    peak_step: float
    falls: bool
    from_start: bool


def check(view: ObjectiveView) -> list[Finding] | None:
    if view.objective.score == "mean" or 0 < max((len(each.curve) for each in view.trials), default=0) < MIN_STEPS:
        return None
    ended = [each for each in view.state.trials if each.state is TrialState.COMPLETED and len(each.curve) >= MIN_STEPS]
    require(len(ended), MIN_TRIALS, f"ran to their end with {MIN_STEPS} reports")
    sign, metric = view.objective.sign, view.metric
    ended.sort(key=lambda trial: min(sign * point[metric] for point in trial.curve.values()))
    best = ended[: min(max(len(ended) // 2, MIN_TRIALS), MAX_TRIALS)]
    falling = [arc for trial in best if (arc := _arc(view, trial)).falls]
    if len(falling) < max(MAJORITY * len(best), MIN_TRIALS) or all(_is_running_total(view, each) for each in best):
        return []
    step, who = median_low(arc.peak_step for arc in falling), f"{len(falling)} of the best {len(best)} finished trials"
    peak, last = (f"{sign * median(each):.4g}" for each in zip(*((arc.peak, arc.last) for arc in falling), strict=True))
    evidence = f"{who} end worse than they had been, by more than their noise: typically {peak} near {view.at(step)}, "
    evidence += f"and {last} at the end."
    if sum(arc.from_start for arc in falling) >= MAJORITY * len(falling):
        change = (
            f"check that `direction: {view.objective.direction}` is right for {metric}. If it is, training does harm "
            "from the first report on, so report sooner or train more gently."
        )
        return [Finding(NAME, f"{metric} worsens from the start of training", evidence, change, metric)]
    if view.objective.score == "best":
        return []
    change = f"give the objective `score: best`, which keeps each trial's peak, or stop training near {view.at(step)}."
    return [Finding(NAME, f"{metric} worsens after about {view.at(step)}", evidence, change, metric)]


def _arc(view: ObjectiveView, trial: Trial) -> _Arc:
    steps = sorted(trial.curve)
    losses = view.objective.sign * np.array([trial.curve[step][view.metric] for step in steps])
    width = min(max(len(steps) // 8, 1), MAX_WIDTH)
    smooth = np.convolve(losses, np.ones(width) / width, "valid")
    # Second differences leave out the trend, and their median the bends.
    noise = 1.48 * np.median(np.abs(np.diff(losses, 2))) / np.sqrt(6)
    top = int(smooth.argmin())
    fall = smooth[-1] - smooth[top]
    falls = fall > max(
        SURE * noise * np.sqrt(2 / width), MIN_SHARE * (losses[0] - smooth[top]), 1e-9 * abs(smooth[top])
    )
    return _Arc(smooth[top], smooth[-1], steps[top + (width - 1) // 2], bool(falls), top == 0 and trial.parent is None)


def _is_running_total(view: ObjectiveView, trial: Trial) -> bool:
    """Like the seconds spent, which one of several objectives may well count."""
    first, last = min(step for step in trial.curve if step > 0), max(trial.curve)
    start, end = (trial.curve[step][view.metric] for step in (first, last))
    return len(view.spec.objectives) > 1 and start > 0 and end / start > last / first / 3
