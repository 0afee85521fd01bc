"""The base of the samplers that fit a model to the results so far."""

from abc import abstractmethod
from typing import Annotated

from numpy.random import Generator
from pydantic import Field

from tunefork.numerics import Floats
from tunefork.numerics.history import History, Table
from tunefork.plugins import Options, Params, Sampler, StudySpec, StudyView, Suggestion
from tunefork.samplers.qmc import Qmc


class ModelOptions(Options):
    """The options of every sampler that fits a model."""

    startup_trials: Annotated[int, Field(ge=1, le=100_000)] = 10
    """How many results to gather before the model is used. Those of a `warmStart` count."""


class ModelBased[O: ModelOptions](Sampler):
    """Explores with a Sobol sequence, then uses `propose`. Each point depends on the view alone, so it has no state."""

    def __init__(self, options: O, spec: StudySpec) -> None:
        super().__init__(options, spec)
        self._options = options
        self._history = History(spec)
        self._sobol = Qmc(Options(), spec)

    @abstractmethod
    def propose(self, table: Table, pending: Floats, rng: Generator) -> tuple[Floats, Floats]:
        """Candidates, and a score for each where higher is better. Some row of the table has not failed."""

    def explore(self, study: StudyView, table: Table, rng: Generator) -> Params | None:
        """A point for when there is too little to learn from."""
        suggestion = self._sobol.suggest(study, rng)
        if suggestion is None or study.has_tried(suggestion.params):
            return table.cube.any_untried(study, rng)
        return suggestion.params

    def suggest(self, study: StudyView, rng: Generator) -> Suggestion | None:
        table = self._history.table(study)
        if len(table) < self._options.startup_trials or table.failed.all():
            params = self.explore(study, table, rng)
        else:
            candidates, scores = self.propose(table, self._history.pending(study), rng)
            params = table.cube.best_untried(study, candidates, scores, rng)
        return None if params is None else Suggestion(params)
