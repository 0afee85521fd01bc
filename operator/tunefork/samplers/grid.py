"""The `grid` sampler."""

from collections import Counter
from collections.abc import Iterator

from numpy.random import Generator

from tunefork.plugins import Options, Params, Space, StudySpec, StudyView, Suggestion, TrialState
from tunefork.samplers.common.predetermined import Predetermined

CANDIDATES = 100


class Grid(Predetermined):
    """Tries every point once, with the last parameter changing fastest. The study succeeds when no point is left.

    Every float needs a `step`. Pre-determined, with one exception: while every trial so far has failed, it first tries
    points that are unlike those. That separates one bad value from a broken program. It has no options.
    """

    follows_open_bounds = False

    def __init__(self, options: Options, spec: StudySpec) -> None:
        super().__init__(options, spec)
        if spec.space.is_in_code:
            raise ValueError("needs the whole space beforehand; declare every parameter in `parameters`, or use auto")
        for dimension in spec.space.dimensions:
            if dimension.size is None:
                raise ValueError(f"{dimension.name} is a continuous range; give it a step, or make it a choice")

    def suggest(self, study: StudyView, rng: Generator) -> Suggestion | None:
        if not study.ended or any(trial.state is not TrialState.FAILED for trial in study.ended):
            return super().suggest(study, rng)
        drawn = map(study.space.decode, rng.random((CANDIDATES, len(study.space))).tolist())
        untried = [params for params in drawn if not study.has_tried(params)]
        failures = Counter(pair for trial in study.ended for pair in trial.params.items())
        if not untried:
            return super().suggest(study, rng)
        return Suggestion(min(untried, key=lambda params: sum(failures[pair] for pair in params.items())))

    def sequence(self, space: Space) -> Iterator[Params]:
        return space.points()
