"""Gaussian processes of a study's results, at a cost that does not grow with their number."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tunefork.numerics import Floats
from tunefork.numerics.acquisition import log_probability_below
from tunefork.numerics.cube import Cube
from tunefork.numerics.gp import GaussianProcess, Hyperparameters, fit_hyperparameters
from tunefork.numerics.history import Table
from tunefork.numerics.selection import best_rows, evenly
from tunefork.numerics.warping import warped_excesses, warped_losses

# If the table has more rows than their sum, a model uses this many of the best, the newest and the rest.
BEST_ROWS, NEWEST_ROWS, OTHER_ROWS = 96, 64, 96
# Hyperparameters are fitted again when the table has grown by about this share, or by this many rows.
REFIT_SHARE, MAX_REFIT_GAP = 0.05, 16

# Trials gather where losses are low, so unexplored points are expected to be this many deviations worse.
PRIOR_MEAN_OFFSET = 0.7
# Failures are blamed on the parameters once their model explains this share of them.
MIN_FAILURE_SKILL = 0.3

# Given a table, a value for each row, or NaN for a row that has none.
Target = Callable[[Table], Floats]


class Surrogates:
    """Builds the models. Hyperparameters are fitted to a prefix of the table, so a restart finds the same ones."""

    def __init__(self) -> None:
        self._fitted_to: tuple[Cube, int] | None = None
        self._fits: dict[str, Hyperparameters] = {}

    def read(self, table: Table) -> Table:
        """Takes in the latest results, and returns the rows that the models are built on."""
        gap = min(max(int(len(table) * REFIT_SHARE), 1), MAX_REFIT_GAP)
        size = len(table) - len(table) % gap
        # Paused rows change, so a fit that includes any cannot be kept.
        fitted_to = (table.cube, size) if size <= table.settled else None
        if fitted_to is None or fitted_to != self._fitted_to:
            self._fitted_to, self._fits = fitted_to, {}
        self._rows = _training_rows(table)
        self._head = None if size == len(table) else table.head(size)
        self._features = table.cube.features(self._rows.units)
        return self._rows

    def model(self, name: str, target: Target, offset: float = 0.0) -> GaussianProcess:
        values = target(self._rows)
        if name not in self._fits:
            head = self._rows if self._head is None else _training_rows(self._head)
            earlier = target(head)
            known = ~np.isnan(earlier)
            features = head.cube.features(head.units[known])
            self._fits[name] = fit_hyperparameters(features, earlier[known], groups=head.cube.groups, offset=offset)
        known = ~np.isnan(values)
        return GaussianProcess(self._features[known], values[known], self._fits[name])

    def loss(self, objective: int, pending: Floats) -> GaussianProcess:
        """The model of an objective's warped loss. It has no uncertainty where trials have failed or are running."""
        unscored = np.vstack([self._features[self._rows.failed], self._rows.cube.features(pending[-NEWEST_ROWS:])])
        model = self.model(f"loss {objective}", partial(_loss_target, objective=objective), PRIOR_MEAN_OFFSET)
        return model.with_pending(unscored)

    def log_success(self) -> Callable[[Floats], Floats]:
        """From features to the log of the chance that a trial does not fail, and keeps every constraint."""
        terms = [self._log_survival()] if (_failure_target(self._rows) > 0).any() else []
        for index in np.flatnonzero((self._rows.excesses > 0).any(axis=0)).tolist():
            terms.append(partial(_log_below_zero, self.model(f"excess {index}", partial(_excess_target, index=index))))
        return lambda features: sum((term(features) for term in terms), np.zeros(len(features)))

    def _log_survival(self) -> Callable[[Floats], Floats]:
        """The log of the chance that a trial does not fail.

        Late in a search, any chance of a gain in a failing region would outweigh the small gains that are left
        elsewhere. So points that are clearly riskier than the trials that worked get a large penalty. The threshold is
        relative to those trials, because random failures would otherwise rule out every point.
        """
        model, worked = self.model("failure", _failure_target), _failure_target(self._rows) < 0
        usual = np.median(model.predict(self._features[worked])[0]) if worked.any() else 1
        # On the target's scale, where -0.5 is one failure in four.
        threshold = max(-0.5, usual + 0.2) if model.skill > MIN_FAILURE_SKILL else np.inf

        def log_chance(features: Floats) -> Floats:
            mean, variance = model.predict(features)
            risk = np.maximum(mean + np.sqrt(variance) / 2 - threshold, 0)
            chance: Floats = log_probability_below(mean, variance + model.noise_variance, 0) - 1e4 * risk**2
            return chance

        return log_chance


def likely(log_chance: Callable[[Floats], Floats], features: Floats) -> Floats:
    """The points whose chance is above a half."""
    return features[log_chance(features) > math.log(0.5)]


def _log_below_zero(model: GaussianProcess, features: Floats) -> Floats:
    return log_probability_below(*model.predict(features), 0)


def _loss_target(table: Table, objective: int) -> Floats:
    target, scored = np.full(len(table), np.nan), ~table.failed
    if scored.any():
        target[scored] = warped_losses(table.losses[scored, objective], table.ran_to_end[scored], table.steps[scored])
    return target


def _failure_target(table: Table) -> Floats:
    """A trial that ends without a constraint's metric has failed too."""
    return np.where(table.failed | (table.ran_to_end & np.isinf(table.violations)), 1.0, -1.0)


def _excess_target(table: Table, index: int) -> Floats:
    target = table.excesses[:, index].copy()
    known = ~np.isnan(target)
    if known.any():
        target[known] = warped_excesses(target[known])
    return target


def _training_rows(table: Table) -> Table:
    if len(table) <= BEST_ROWS + NEWEST_ROWS + OTHER_ROWS:
        return table
    is_kept = np.zeros(len(table), dtype=bool)
    is_kept[best_rows(table, BEST_ROWS)] = is_kept[-NEWEST_ROWS:] = True
    is_kept[evenly(np.flatnonzero(~is_kept), OTHER_ROWS)] = True
    return table.subset(np.flatnonzero(is_kept))
