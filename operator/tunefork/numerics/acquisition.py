"""Acquisition functions for a normally distributed loss. They are logarithms, which do not underflow to 0."""

import math

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr

from tunefork.numerics import Floats

_LOG_ROOT_TAU = math.log(math.tau) / 2


def log_expected_improvement(mean: Floats, variance: Floats, best: Floats | float) -> Floats:
    """LogEI (Ament et al. 2023): the logarithm of how far below `best` the loss is expected to fall."""
    deviation = np.sqrt(variance)
    z = (best - mean) / deviation
    near, far = np.maximum(z, -5), np.clip(z, -1e6, -5)
    direct = np.log(near * ndtr(near) + np.exp(-near * near / 2 - _LOG_ROOT_TAU))
    # The two terms above cancel in the tail, so there the density is factored out.
    tail = np.log1p(far * math.sqrt(math.pi / 2) * erfcx(-far / math.sqrt(2))) - z * z / 2 - _LOG_ROOT_TAU
    value: Floats = np.where(z > -5, direct, tail) + np.log(deviation)
    return value


def log_probability_below(mean: Floats, variance: Floats, bound: float) -> Floats:
    value: Floats = log_ndtr((bound - mean) / np.sqrt(variance))
    return value
