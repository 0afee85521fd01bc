"""Gradient boosting of small symmetric trees, over questions about a point that are answered yes or no."""

import numpy as np
from numpy.random import Generator

from tunefork.numerics import Flags, Floats, Indices

ROUNDS, DEPTH, RATE = 80, 3, 0.12
# A leaf is drawn toward zero as if it held this many more points.
SHRINKAGE = 3.0
# Each tree sees this share of the points.
SAMPLED = 0.7


class Boosted:
    def __init__(self, answers: Flags, targets: Floats, rng: Generator) -> None:
        """`answers` has a row for each point, and a column for each question."""
        self._mean = float(targets.mean())
        self._asked = np.zeros((ROUNDS, DEPTH), dtype=np.intp)
        self._leaves = np.zeros((ROUNDS, 2**DEPTH))
        residuals, matrix = targets - self._mean, answers.astype(np.float32)
        for tree in range(ROUNDS):
            weights = (rng.random(len(targets)) < SAMPLED).astype(float)
            leaf = np.zeros(len(targets), dtype=np.intp)
            for level in range(DEPTH):
                question = self._asked[tree, level] = _best_question(matrix, leaf, 2**level, weights, residuals)
                leaf += answers[:, question] << level
            sums, counts = (np.bincount(leaf, each, 2**DEPTH) for each in (weights * residuals, weights))
            self._leaves[tree] = RATE * sums / (counts + SHRINKAGE)
            residuals = residuals - self._leaves[tree, leaf]

    def predict(self, answers: Flags) -> Floats:
        leaves = answers[:, self._asked] @ (1 << np.arange(DEPTH))
        predictions: Floats = self._mean + self._leaves[np.arange(ROUNDS), leaves].sum(axis=1)
        return predictions


def _best_question(matrix: np.ndarray, leaf: Indices, width: int, weights: Floats, residuals: Floats) -> int:
    members = (leaf == np.arange(width)[:, None]) * weights
    stacked = np.concatenate([members, members * residuals]).astype(np.float32)
    yes = stacked @ matrix
    no = stacked.sum(axis=1, keepdims=True) - yes
    gains = yes[width:] ** 2 / (yes[:width] + SHRINKAGE) + no[width:] ** 2 / (no[:width] + SHRINKAGE)
    return int(gains.sum(axis=0).argmax())
