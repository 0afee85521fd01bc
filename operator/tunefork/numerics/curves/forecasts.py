"""Forecasts the final score of each trial so far, and of trials that have not started."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import moocore
import numpy as np
from scipy.special import ndtr

from tunefork.numerics import Floats, Indices
from tunefork.numerics.curves.lengths import Lengths
from tunefork.numerics.curves.plateau import plateau_penalties
from tunefork.numerics.curves.process import CurveProcess, Observations
from tunefork.numerics.curves.table import CurveTable, rungs_between
from tunefork.numerics.warping import LossScale, warped_excesses
from tunefork.plugins import StudySpec, StudyView, TrialView

# The model reads about this many values at most, which bounds the time of a decision.
MAX_VALUES = 200
# Hyperparameters are first fitted at this many values, and again whenever the values have grown by this factor.
FIRST_FIT, REFIT_GROWTH = 12, 1.2
# Only a trial near a constraint's edge can show where that is, so each is put this many deviations further inside.
CONSTRAINT_SLACK = 1.0
# Its multiples spread evenly over [0, 1), however many of them are taken.
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@dataclass(frozen=True)
class Prediction:
    """Final losses on the model's scale, with a column for each objective."""

    means: Floats
    deviations: Floats
    # How many deviations inside each constraint a trial is forecast to end.
    margins: Floats
    worst: Floats

    @cached_property
    def feasibility(self) -> Floats:
        """The chance of keeping every constraint."""
        chance: Floats = ndtr(self.margins).prod(axis=1)
        return chance

    def bounds(self, optimism: float) -> Floats:
        """Each mean less that many deviations. A trial that breaks a constraint counts as the worst."""
        chance = ndtr(self.margins + optimism + CONSTRAINT_SLACK).prod(axis=1, keepdims=True)
        hoped = np.minimum(self.means - optimism * self.deviations, self.worst)
        bounds: Floats = chance * hoped + (1 - chance) * (self.worst + 1)
        return bounds

    def scalar_bounds(self, optimism: float) -> Floats:
        """Lower is better: the bound or, with several objectives, its non-dominated rank."""
        bounds = self.bounds(optimism)
        return bounds[:, 0] if bounds.shape[1] == 1 else np.asarray(moocore.pareto_rank(bounds), dtype=float)


class Forecasts:
    """Forecasts from some rows of the table, at one moment. Each array has an entry for each of those trials."""

    def __init__(self, table: CurveTable, rows: Indices, columns: Indices, times: Floats) -> None:
        chosen = table.rows[rows]
        # Those of priors are negative.
        self.numbers = rows - table.priors
        # The place in `columns` of each trial's last value, or -1.
        self.levels = np.searchsorted(columns, chosen["depth"], "right") - 1
        self.failed, self.finished = chosen["failed"], chosen["depth"] == table.final
        self.features = table.cube.features(chosen["units"])
        self._processes: list[CurveProcess | None] = []
        self._groups, self._objectives = table.cube.groups, len(table.spec.objectives)
        self._times, places = np.unique(times, return_inverse=True)
        self._places = places.reshape(times.shape)

        # Indexed by trial, level and target, on the model's scale.
        self.values: Floats = chosen["values"][:, columns]
        if self._objectives == 1:
            self.values[:, :, 0] += plateau_penalties(self.values[:, :, 0])[:, None]
        self.scales = [LossScale(self.values[:, :, each]) for each in range(self._objectives)]
        for target, values in enumerate(np.moveaxis(self.values, 2, 0)):
            if target < self._objectives:
                values[:] = self.scales[target].warp(values)
                # A trial that fails is as bad as can be, at the step that it did not reach.
                unreached = np.minimum(self.levels[self.failed] + 1, len(columns) - 1)
                values[self.failed, unreached] = self.scales[target].worst
            elif (known := ~np.isnan(values)).any():
                values[known] = warped_excesses(values[known])

    def condition(self, kernels: list[list[float]], refit: int | None) -> list[list[float]]:
        """Call it once, first. It returns each target's kernel, with that of `refit` fitted again."""
        for target, kernel in enumerate(kernels):
            values = self.values[:, :, target]
            trials, levels = np.nonzero(~np.isnan(values))
            steps = self._places[trials, levels]
            seen = Observations(self.features, self._groups, self._times, trials, steps, values[trials, levels])
            self._processes.append(CurveProcess(seen, kernel, fit=target == refit) if len(trials) else None)
        return [each.kernel.tolist() if each else [] for each in self._processes]

    @cached_property
    def of_trials(self) -> Prediction:
        """What a finished trial reached is known exactly."""
        ends = []
        for target, process in enumerate(self._processes):
            final = self.values[:, -1, target]
            mean, deviation = process.forecast() if process else _satisfied(len(final))
            is_known = ~np.isnan(final)
            ends.append((np.where(is_known, final, mean), np.where(is_known, 0, deviation)))
        return self._joined(ends)

    def of_points(self, features: Floats) -> Prediction:
        return self._joined([each.predict(features) if each else _satisfied(len(features)) for each in self._processes])

    def _joined(self, ends: list[tuple[Floats, Floats]]) -> Prediction:
        (means, deviations), split = np.stack(ends, axis=-1), self._objectives
        margins = (1e-9 - means[:, split:]) / (deviations[:, split:] + 1e-12)
        worst = np.array([scale.worst for scale in self.scales])
        return Prediction(means[:, :split], deviations[:, :split], margins, worst)


def _satisfied(count: int) -> tuple[Floats, Floats]:
    """A constraint that no trial has reported yet holds none back."""
    return np.full(count, -1.0), np.zeros(count)


def _times(steps: Indices, lengths: Floats) -> Floats:
    """For each trial and step, and then its end: the whole number of doublings from its end, or half of one."""
    doublings = np.minimum(np.round(np.log2(steps / lengths[:, None])), -0.5)
    return np.column_stack([doublings, np.zeros(len(lengths))])


class Forecaster:
    """Keeps the forecasts of a study up to date. They depend only on the view and on `state`."""

    lengths: Lengths

    def __init__(self, spec: StudySpec) -> None:
        self.table = CurveTable(spec)
        self._kernels: list[list[float]] = [[] for _ in range(self.table.targets)]
        # For each target, how many values the study had given when its kernel was fitted.
        self._fitted_at = [0] * self.table.targets
        self._cached: tuple[object, Forecasts] | None = None

    def state(self) -> list[Any]:
        return [self._fitted_at, self._kernels]

    def restore_state(self, state: list[Any]) -> None:
        self._fitted_at, self._kernels = state

    def continue_from(self, earlier: Forecaster) -> None:
        """The kernels are fitted again after an edit, starting from the lengths of the parameters that remain."""
        old, new = earlier.table.cube.space.by_name, self.table.cube.space.by_name
        for target, kernel in enumerate(earlier._kernels):
            if kernel:
                lengths = dict(zip(old, kernel, strict=False))
                self._kernels[target] = [*(lengths.get(name, 0.0) for name in new), *kernel[len(old) :]]

    def follow(self, study: StudyView) -> None:
        """Brings `table` and `lengths` up to date, as `read` does too."""
        self.table.read(study)
        self.lengths = Lengths(self.table, study)

    def read(self, study: StudyView, focus: TrialView | None = None) -> Forecasts | None:
        """None until a trial has a value. `focus` is sure to be among the trials, if it has one."""
        self.follow(study)
        table = self.table
        columns = self._columns(rungs_between(table.ladder, self.lengths.usual, self.lengths.longest))
        counts = (~np.isnan(table.rows["values"][:, columns, 0])).sum(axis=1)
        if not counts.any():
            return None
        counts += table.rows["failed"]
        rows = self._sampled_rows(counts, None if focus is None else table.priors + focus.number)
        refit = self._due_for_fit(int(counts.sum()))
        times = _times(np.array(table.ladder)[columns[:-1]], self.lengths.expected[rows])
        read = (rows, columns, times, table.rows["values"][rows[:, None], columns], table.rows["failed"][rows])
        key = table.cube, *(each.tobytes() for each in (*read, table.rows["units"][rows]))
        if refit is not None or self._cached is None or self._cached[0] != key:
            forecasts = Forecasts(table, rows, columns, times)
            self._kernels = forecasts.condition(self._kernels, refit)
            self._cached = key, forecasts
        return self._cached[1]

    def _columns(self, rungs: tuple[int, ...]) -> Indices:
        """The rungs, the end, and wherever else a trial was stopped, as another scheduler may do."""
        rows = self.table.rows
        is_read = np.zeros(self.table.final + 1, dtype=bool)
        is_read[np.searchsorted(self.table.ladder, rungs)] = is_read[-1] = True
        is_read[rows["depth"][~rows["running"] & ~rows["failed"]]] = True
        return np.flatnonzero(is_read)

    def _sampled_rows(self, counts: Indices, focus: int | None) -> Indices:
        """In a long study, the model reads the running trials, the best, the newest and a spread of the others."""
        rows = np.flatnonzero(counts)
        if counts.sum() <= MAX_VALUES:
            return rows
        table, turns = self.table.rows, np.full(len(counts), math.inf)
        best = rows[np.lexsort((table["loss"][rows], -table["depth"][rows], table["infeasible"][rows]))]
        unfinished = best[table["depth"][best] < self.table.final]
        spread = rows[(np.arange(MAX_VALUES) * GOLDEN_RATIO % 1 * len(rows)).astype(int)]
        for queue in (best, unfinished, rows[table["running"][rows]], rows[::-1], spread):
            turns[queue] = np.minimum(turns[queue], np.arange(len(queue)))
        if focus is not None:
            turns[focus] = -1
        ordered = rows[np.argsort(turns[rows], kind="stable")]
        return np.sort(ordered[counts[ordered].cumsum() <= MAX_VALUES])

    def _due_for_fit(self, count: int) -> int | None:
        """Fitting is the slow part, so it is rare, and each new value refits one target at most."""
        due = (target for target, then in enumerate(self._fitted_at) if count >= max(FIRST_FIT, REFIT_GROWTH * then))
        target = None if count in self._fitted_at else next(due, None)
        if target is not None:
            self._fitted_at[target] = count
        return target
