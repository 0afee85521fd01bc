"""Represents points as arrays: one row for each point, and one column in [0, 1] for each dimension."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
from numpy.random import Generator

from tunefork.numerics import Flags, Floats
from tunefork.plugins import Choice, Params, Range, Space, StudyView

# After this many random points that have all been tried, what is left of the space is listed instead.
MAX_REPEATS = 200


class Cube:
    """A space mapped to the unit cube. An inactive parameter is NaN."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.width = len(space)
        dimensions = space.dimensions
        self.is_choice: Flags = np.array([isinstance(each, Choice) for each in dimensions])
        # How many values each dimension has: infinite for a continuous range.
        self.sizes: Floats = np.array([each.size or math.inf for each in dimensions], dtype=float)
        # The dimension that each column of `features` belongs to.
        self.groups = np.repeat(np.arange(self.width), np.where(self.is_choice, self.sizes, 1).astype(int))
        self._discrete = [(column, each) for column, each in enumerate(dimensions) if each.size is not None]
        columns = {name: column for column, name in enumerate(space.by_name)}
        self._conditions = [
            (column, columns[name], np.array([space.by_name[name].encode(value) for value in values]))
            for column, each in enumerate(dimensions)
            for name, values in each.when.items()
        ]

    def encode(self, points: Iterable[Params]) -> Floats:
        return np.array([self.space.encode(params) for params in points], dtype=float).reshape(-1, self.width)

    def decode(self, row: Floats) -> Params:
        return self.space.decode(np.where(np.isnan(row), 0.5, row).tolist())

    def random(self, rng: Generator, count: int) -> Floats:
        return self.snap(rng.random((count, self.width)))

    def snap(self, units: Floats) -> Floats:
        """The nearest points that the space has. A NaN whose parameter turns out to be active takes the middle."""
        snapped = np.where(np.isnan(units), 0.5, units).clip(0, 1)
        for column, dimension in self._discrete:
            if isinstance(dimension, Range) and dimension.log and dimension.step:
                snapped[:, column] = _snap_logarithmic(dimension, dimension.step, snapped[:, column])
            else:
                size = self.sizes[column]
                snapped[:, column] = (np.minimum(np.floor(snapped[:, column] * size), size - 1) + 0.5) / size
        for column, parent, allowed in self._conditions:
            is_met = (np.abs(snapped[:, parent, None] - allowed) < 1e-12).any(axis=1)
            snapped[~is_met, column] = np.nan
        return snapped

    def features(self, units: Floats) -> Floats:
        """Inputs for a kernel. Any two values of a choice are 1 apart, and an inactive parameter is in the middle."""
        features = np.where(np.isnan(units), 0.5, units)
        if not self.is_choice.any():
            return features
        features = features[:, self.groups]
        for column in np.flatnonzero(self.is_choice):
            size, values = self.sizes[column], units[:, column, None]
            one_hot = np.where(np.isnan(values), 1 / size, np.floor(values * size) == np.arange(size))
            features[:, self.groups == column] = one_hot * math.sqrt(0.5)
        return features

    def best_untried(self, study: StudyView, candidates: Floats, scores: Floats, rng: Generator) -> Params | None:
        """The untried candidate with the highest score, else any untried point, else None."""
        ranked = (self.decode(candidates[index]) for index in np.argsort(-scores, kind="stable"))
        params = _first_untried(study, ranked)
        return self.any_untried(study, rng) if params is None else params

    def any_untried(self, study: StudyView, rng: Generator) -> Params | None:
        """A random untried point. None only when a finite space has no more."""
        drawn = (self.space.decode(rng.random(self.width).tolist()) for _ in range(MAX_REPEATS))
        return _first_untried(study, chain(drawn, self.space.points()))


def positions(ranges: Sequence[Range], points: Sequence[Params]) -> Floats:
    """Where each point is in each of these ranges. An inactive parameter is in the middle."""
    rows: Floats = np.array(list(map(Space(ranges).encode, points))).reshape(len(points), len(ranges))
    return np.nan_to_num(rows, nan=0.5)


def rescaled(losses: Floats) -> Floats:
    """Each column scaled to [0, 1]."""
    gaps = losses / 2 - losses.min(axis=0) / 2  # Halved, so that the widest range cannot overflow.
    return np.asarray(gaps / np.maximum(gaps.max(axis=0), np.finfo(float).tiny))


def _first_untried(study: StudyView, points: Iterable[Params]) -> Params | None:
    return next((params for params in points if not study.has_tried(params)), None)


def _snap_logarithmic(dimension: Range, step: float, units: Floats) -> Floats:
    low, high = dimension.edges
    indices = np.rint((np.exp(low + (high - low) * units) - dimension.low) / step).clip(0, (dimension.size or 1) - 1)
    snapped: Floats = (np.log(dimension.low + indices * step) - low) / (high - low)
    return snapped
