"""Keeps a study's results as a table of arrays. Each update costs only the new rows."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tunefork.numerics import Flags, Floats, Indices
from tunefork.numerics.cube import Cube
from tunefork.plugins import Params, StudySpec, StudyView, TrialState, TrialView
from tunefork.spec.study import Constraint

_TIER, _TIER_DETAIL, _RAN_TO_END, _VIOLATION, _STEP, _COST, _IS_HINT, _LOSSES = range(8)
# Hints are dropped once the current trials number this many, or this share of the hints if that is more.
MIN_CURRENT, CURRENT_SHARE = 10, 0.25


class Table:
    """One row for each trial: the priors, then the trials as they ended, then the paused ones. It is read-only."""

    def __init__(self, cube: Cube, units: Floats, data: Floats, objectives: int, settled: int) -> None:
        self.cube = cube
        self.units = units
        self._data = data
        # The rows before this one never change.
        self.settled = settled
        self.violations = data[:, _VIOLATION]
        self.steps = data[:, _STEP]
        self.costs = data[:, _COST]
        self.tiers = data[:, _TIER : _TIER_DETAIL + 1]
        # One column an objective, NaN for a failed trial.
        self.losses = data[:, _LOSSES : _LOSSES + objectives]
        # One column a constraint: how far outside it the trial is, negative inside, NaN if it did not say.
        self.excesses = data[:, _LOSSES + objectives :]
        self.failed: Flags = np.isnan(self.losses[:, 0])
        self.feasible: Flags = ~self.failed & (self.violations == 0)
        # The rows whose losses are final, whether or not they are feasible.
        self.ran_to_end: Flags = data[:, _RAN_TO_END] > 0
        # The trials from before an edit whose results are only a guide.
        self.is_hint: Flags = data[:, _IS_HINT] > 0

    def __len__(self) -> int:
        return len(self.units)

    def head(self, count: int) -> Table:
        return Table(self.cube, self.units[:count], self._data[:count], self.losses.shape[1], min(count, self.settled))

    def subset(self, rows: Indices) -> Table:
        return Table(self.cube, self.units[rows], self._data[rows], self.losses.shape[1], 0)

    @cached_property
    def order(self) -> Indices:
        """The rows from best to worst. It is `rank_key(trial, 0)` on arrays."""
        return np.lexsort((self.losses[:, 0], self.tiers[:, 1], self.tiers[:, 0]))


class History:
    """Builds a `Table` from the view alone, so a restart changes nothing."""

    def __init__(self, spec: StudySpec, cost_metric: str | None = None) -> None:
        """A trial's cost is that metric, NaN if it was not reported. With no metric, it is the seconds trained."""
        self._spec, self._cost_metric = spec, cost_metric
        self._uses_hints = True
        self._reset(Cube(spec.space))

    def _reset(self, cube: Cube) -> None:
        self._cube = cube
        self._units = np.empty((0, cube.width))
        self._data = np.empty((0, _LOSSES + len(self._spec.objectives) + len(self._spec.constraints)))
        self._size = self._priors_seen = self._ended_seen = 0
        self._positions: dict[int, tuple[Params, list[float]]] = {}

    def table(self, study: StudyView) -> Table:
        """The current table, which is valid until the next call."""
        if study.space is not self._cube.space or len(study.priors) != self._priors_seen:
            self._reset(Cube(study.space))
            self._size, self._priors_seen = self._write(study.priors), len(study.priors)
        self._size, self._ended_seen = self._write(study.ended[self._ended_seen :]), len(study.ended)
        size = self._write([study.paused[number] for number in sorted(study.paused)])
        table = Table(self._cube, self._units[:size], self._data[:size], len(self._spec.objectives), self._size)
        hints = int(table.is_hint.sum())
        if hints and int((~table.is_hint[: self._size]).sum()) >= max(MIN_CURRENT, CURRENT_SHARE * hints):
            self._uses_hints = False
            self._reset(Cube(study.space))
            return self.table(study)
        return table

    def pending(self, study: StudyView) -> Floats:
        """Where the Pending and Running trials are. Call `table` first."""
        return self._cube.encode(study.active[number].params for number in sorted(study.active))

    def _write(self, trials: Sequence[TrialView]) -> int:
        """Puts the trials after the settled rows, and returns where they end."""
        # A trial that was stopped before its first report says nothing about its parameters.
        informative = [trial for trial in trials if trial.curve or trial.is_rejected]
        informative = [trial for trial in informative if trial.is_current or self._uses_hints]
        end = self._size + len(informative)
        if end > len(self._units):
            self._units = np.resize(self._units, (2 * end, self._units.shape[1]))
            self._data = np.resize(self._data, (2 * end, self._data.shape[1]))
        if informative:
            self._units[self._size : end] = [self._position(trial) for trial in informative]
            self._data[self._size : end] = [self._row_of(trial) for trial in informative]
        return end

    def _position(self, trial: TrialView) -> list[float]:
        params, position = self._positions.pop(trial.number, ({}, []))
        if params is not trial.params:  # In a space in code, a resumed trial may ask for more parameters.
            position = self._cube.space.encode(trial.params)
        if trial.state is TrialState.PAUSED:
            self._positions[trial.number] = trial.params, position
        return position

    def _row_of(self, trial: TrialView) -> list[float]:
        losses = trial.losses
        ran_to_end = (
            losses is not None and (trial.state is TrialState.COMPLETED or self._spec.scores_best) and trial.is_current
        )
        cost = trial.values.get(self._cost_metric, math.nan) if self._cost_metric else trial.seconds
        data = [*trial.tier, ran_to_end, trial.violation, trial.step, cost, not trial.is_current]
        data += losses or [math.nan] * len(self._spec.objectives)
        reported = trial.values if losses else {}
        return data + [excess(each, reported.get(each.metric, math.nan)) for each in self._spec.constraints]


def excess(constraint: Constraint, value: float) -> float:
    """How far the value is outside the constraint: negative inside it, and NaN if the value is not finite."""
    below = -math.inf if constraint.min is None else constraint.min - value
    above = -math.inf if constraint.max is None else value - constraint.max
    return max(below, above) if math.isfinite(value) else math.nan
