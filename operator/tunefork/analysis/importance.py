"""Which parameters decide a trial's place.

A model predicts the places of trials that it was not fitted to. A parameter's importance is how much worse it
predicts them once that parameter is shuffled, so one that only fits noise gets none.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from tunefork.analysis.boosting import Boosted
from tunefork.analysis.outcomes import places, telling_trials
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.numerics import Flags, Floats
from tunefork.numerics.cube import Cube
from tunefork.seams import Space

MIN_TRIALS = 16
# A random sample of this many trials, or of this many parameter values in all, says as much as more would.
MAX_TRIALS, MAX_VALUES = 2000, 40_000
FOLDS, QUESTIONS = 5, 15
# A model that explains less than this, or than chance could, says nothing about the parameters.
MIN_EXPLAINED = 0.15


class Importance(Struct, frozen=True):
    metric: str
    trials: int
    # The share of the variance of unseen trials' places that the parameters explain, from 0 to 1.
    explained: float
    # Each parameter's share of that, largest first. They add up to 1.
    shares: dict[str, float]


def importance(state: StudyState) -> list[Importance]:
    """One for each objective, leaving out those for which the trials are too few or too noisy to tell."""
    trials = telling_trials(state)
    found = (weigh(state.space, trials, places(trials, each), each.metric) for each in state.spec.objectives)
    return [each for each in found if each]


def weigh(space: Space, trials: Sequence[Trial], outcomes: Floats, metric: str) -> Importance | None:
    if len(trials) < MIN_TRIALS:
        return None
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(trials))[: min(MAX_TRIALS, MAX_VALUES // len(space))]
    cube, targets = Cube(space), outcomes[rows]
    units = cube.encode(trials[row].params for row in rows)
    blocks = [_answers(column, is_choice, rng) for column, is_choice in zip(units.T, cube.is_choice, strict=True)]
    if not (np.ptp(targets) and any(block.size for block in blocks)):
        return None
    with threadpool_limits(1):
        error, harms = _cross_validated(blocks, targets, rng)
    explained, harms = 1 - error / targets.var(), harms.clip(0)
    if explained < max(MIN_EXPLAINED, 6 / len(rows)) or not harms.any():
        return None
    shares = sorted(zip(space.by_name, (harms / harms.sum()).tolist(), strict=True), key=lambda each: -each[1])
    return Importance(metric, len(trials), float(explained), dict(shares))


def _answers(units: Floats, is_choice: bool, rng: Generator) -> Flags:
    """One column for each question about a parameter: is it this value, or is it above this one?"""
    active = units[~np.isnan(units)]
    values, counts = np.unique(active, return_counts=True)
    if len(values) < 2:
        return np.zeros((len(units), 0), dtype=bool)
    # Random values where it is inactive, or it would take the credit for the parameter that it depends on.
    filled = np.where(np.isnan(units), rng.choice(active, len(units)), units)[:, None]
    if is_choice:
        return np.equal(filled, values[np.argsort(-counts, kind="stable")[: 2 * QUESTIONS]])
    shares = np.linspace(0, 1, QUESTIONS + 2)[1:-1]
    cuts = values[:-1] if len(values) <= QUESTIONS else np.unique(np.quantile(active, shares, method="lower"))
    return np.greater(filled, cuts)


def _cross_validated(blocks: list[Flags], targets: Floats, rng: Generator) -> tuple[float, Floats]:
    """The mean squared error on unseen points, and how much shuffling each block adds to it."""
    answers, ends = np.concatenate(blocks, axis=1), np.cumsum([block.shape[1] for block in blocks])
    error, harms = 0.0, np.zeros(len(blocks))
    shuffles = max(MAX_TRIALS // len(targets) // 2, 1)
    for fold in range(FOLDS):
        is_unseen = np.arange(len(targets)) % FOLDS == fold
        model = Boosted(answers[~is_unseen], targets[~is_unseen], rng)
        unseen, truth = np.tile(answers[is_unseen], (shuffles, 1)), np.tile(targets[is_unseen], shuffles)
        usual = ((model.predict(unseen) - truth) ** 2).sum()
        error += usual
        for index, (block, end) in enumerate(zip(blocks, ends, strict=True)):
            shuffled = unseen.copy()
            shuffled[:, end - block.shape[1] : end] = block[rng.integers(len(block), size=len(unseen))]
            harms[index] += ((model.predict(shuffled) - truth) ** 2).sum() - usual
    return error / shuffles / len(targets), harms
