"""How many steps a trial will take, which varies if the number of epochs is a parameter or training stops early."""

from itertools import permutations

import numpy as np

from tunefork.numerics import Floats
from tunefork.numerics.curves.table import CurveTable
from tunefork.plugins import Range, StudyView, TrialView

# A formula is fitted to between this many of the latest trials, and believed if it leaves this share of the variance.
MIN_TRIALS, MAX_TRIALS, MAX_UNEXPLAINED = 3, 32, 0.1


class Lengths:
    """Estimates each trial's number of steps from its parameters.

    It fits a ratio of two integer parameters, such as the epochs over the batch size. Either may be absent.
    If no ratio fits, each trial is assumed to be as long as the longest.
    """

    def __init__(self, table: CurveTable, study: StudyView) -> None:
        self._priors, logarithms, known = table.priors, table.rows["logarithms"], table.rows["length"]
        ended = table.priors + np.flatnonzero(known[table.priors :])[-MAX_TRIALS:]
        self.any_finished = bool((~table.rows["infeasible"][ended]).any())
        lengths = np.log(known[ended])
        # If no length is known, assume that training continues for two more rungs.
        guess = table.ladder[min(table.rows["depth"].max(initial=0) + 2, table.final - 1)]
        self.longest: float = max(known[table.priors :].max(initial=0), study.last_step or 0) or guess
        estimates = _guessed(study, logarithms, logarithms[ended], lengths)
        if estimates is None and len(ended) >= MIN_TRIALS and np.ptp(lengths):
            estimates = _fitted(logarithms, logarithms[ended], lengths)
        # A guess that no finished trial has confirmed is good enough for a forecast, but not for a budget.
        self._is_confirmed = estimates is not None and len(ended) > 0
        # For each row of the table.
        self.expected: Floats = np.where(known > 0, known, self.longest if estimates is None else np.exp(estimates))
        self.usual = float(np.exp(estimates.mean())) if self._is_confirmed and estimates is not None else self.longest

    def of(self, trial: TrialView | None) -> float:
        """What to budget for that trial, or for a fresh one."""
        if not self._is_confirmed:
            return self.longest
        return self.usual if trial is None else max(round(self.expected[self._priors + trial.number]), trial.step + 1)


def _fitted(everyone: Floats, ended: Floats, lengths: Floats) -> Floats | None:
    """The logarithm of every trial's length. The first column is all zeros, and stands for an absent parameter."""
    columns = [0, *np.flatnonzero(np.ptp(ended, axis=0)).tolist()]
    if len(columns) == 1:
        return None
    above, below = np.array(list(permutations(columns, 2))).T
    residuals = lengths[:, None] - ended[:, above] + ended[:, below]
    best = residuals.var(axis=0).argmin()
    if residuals[:, best].var() > MAX_UNEXPLAINED * lengths.var():
        return None
    estimates: Floats = everyone[:, above[best]] - everyone[:, below[best]] + residuals[:, best].max()
    return estimates


def _guessed(study: StudyView, everyone: Floats, ended: Floats, lengths: Floats) -> Floats | None:
    """A whole-number parameter that goes up to `resource.max` is the length, unless a trial has ended elsewhere."""
    for column, each in enumerate(study.space.dimensions, 1):
        is_alike = isinstance(each, Range) and each.whole and each.low > 0 and each.high == study.spec.last_step
        if is_alike and np.allclose(ended[:, column], lengths):
            return everyone[:, column]
    return None
