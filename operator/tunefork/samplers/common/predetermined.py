"""Samplers whose n-th point depends on the seed, n and the space alone."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from itertools import islice

from numpy.random import Generator

from tunefork.plugins import Options, Params, Sampler, Space, StudySpec, StudyView, Suggestion
from tunefork.spec.space import PointKey

# After this many repeats in a row, what is left of a finite space is listed instead of drawn.
MAX_REPEATS = 1000


class Predetermined(Sampler):
    """Follows a fixed sequence. After a restart it generates the sequence again, so it saves no state."""

    def __init__(self, options: Options, spec: StudySpec) -> None:
        super().__init__(options, spec)
        self._space: Space | None = None
        self._points: Iterator[Params] = iter(())
        self._generated: list[Params] = []
        self._tried: set[PointKey] = set()
        self._seen = 0
        # The sequence has only tried points from its start to the first, and from the current draw to the second.
        self._tried_from_start = self._tried_from_draw = 0

    @abstractmethod
    def sequence(self, space: Space) -> Iterator[Params]:
        """Distinct points."""

    def suggest(self, study: StudyView, rng: Generator) -> Suggestion | None:
        """Skips the points that were enqueued. A fork's point is not skipped: it was not trained from the start."""
        fresh = (trial for trial in study.trials[self._seen :] if trial.parent is None and trial.is_current)
        self._tried.update(study.space.key(trial.params) for trial in fresh)
        self._seen = len(study.trials)
        if study.space is not self._space:
            self._space, self._points, self._generated = study.space, self.sequence(study.space), []
            self._tried_from_start = self._tried_from_draw = 0
        # The sequence of a space that has grown may repeat tried points, so its start is preferred.
        has_grown = study.space.dimensions != study.spec.space.dimensions
        start = study.draws if has_grown else max(study.draws, self._tried_from_draw)
        self._tried_from_draw, params = self._first_untried(study, start)
        if params is None or (has_grown and self._tried_from_draw != start):
            self._tried_from_start, params = self._first_untried(study, self._tried_from_start)
        return None if params is None else Suggestion(params)

    def _first_untried(self, study: StudyView, position: int) -> tuple[int, Params | None]:
        """The first untried point from that position on, and its position. At the end of the sequence it is None."""
        while True:
            self._generated += islice(self._points, max(position + 1 - len(self._generated), 0))
            if position >= len(self._generated):
                return position, None
            point, space = self._generated[position], study.space
            # In a space in code, a trial's parameters change as it runs.
            if not (study.has_tried(point) if space.is_in_code else space.key(point) in self._tried):
                return position, point
            position += 1


def distinct(space: Space, positions: Iterable[Iterable[float]]) -> Iterator[Params]:
    """Decodes an endless stream of positions in the unit cube into distinct points, until a finite space runs out."""
    seen: set[PointKey] = set()
    repeats = 0
    for params in map(space.decode, positions):
        if space.key(params) not in seen:
            seen.add(space.key(params))
            repeats = 0
            yield params
        elif (repeats := repeats + 1) > MAX_REPEATS:
            break
    yield from (params for params in space.points() if space.key(params) not in seen)
