"""Explores a parameter that an edit has added, for the samplers that search near earlier trials.

All those trials have the parameter's default, so breeding or smoothing them would hardly ever vary it.
"""

import math
from itertools import islice

from numpy.random import Generator

from tunefork.plugins import Params, StudyView
from tunefork.spec.space import Dimension

# A parameter is drawn at random until this many trials have had another value than its default.
EXPLORING_TRIALS = 5


def vary_new_parameters(study: StudyView, params: Params, rng: Generator) -> Params:
    """The point with each new parameter drawn at random, unless that gives a point that has been tried."""
    space = study.space
    is_new = [_is_new(study, each) for each in space.dimensions]
    if not any(is_new):
        return params
    units = zip(space.encode(params), is_new, strict=True)
    varied = space.decode(rng.random() if redrawn or math.isnan(unit) else unit for unit, redrawn in units)
    return params if study.has_tried(varied) else varied


def _is_new(study: StudyView, dimension: Dimension) -> bool:
    if not dimension.has_default or dimension.size == 1:
        return False
    default = study.space.nearest({dimension.name: dimension.default}).get(dimension.name, dimension.default)
    others = (trial for trial in reversed(study.trials) if trial.params.get(dimension.name, default) != default)
    return len(list(islice(others, EXPLORING_TRIALS))) < EXPLORING_TRIALS
