"""The `qmc` sampler."""

from collections.abc import Iterator
from itertools import count

from tunefork.plugins import Params, Space
from tunefork.samplers.common.predetermined import Predetermined, distinct


class Qmc(Predetermined):
    """Follows a scrambled Sobol sequence (Owen 1998), which covers the space more evenly than random draws.

    It never repeats a point, and ends the study when a finite space runs out. It has no options. Pre-determined.
    """

    def sequence(self, space: Space) -> Iterator[Params]:
        from scipy.stats.qmc import Sobol  # Imported late, to keep validation fast.

        sobol = Sobol(len(space), rng=self.spec.seed)
        return distinct(space, (row for _ in count() for row in sobol.random(64).tolist()))
