"""The `random` sampler."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from tunefork.plugins import Params, Space
from tunefork.samplers.common.predetermined import Predetermined, distinct


class Random(Predetermined):
    """Draws each parameter uniformly on its own scale (Bergstra and Bengio 2012).

    It never repeats a point, and ends the study when a finite space runs out. It has no options. Pre-determined.
    """

    def sequence(self, space: Space) -> Iterator[Params]:
        rng = np.random.default_rng(self.spec.seed)
        return distinct(space, (rng.random(len(space)).tolist() for _ in count()))
