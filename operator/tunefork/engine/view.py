"""What samplers and schedulers see of a study's state."""

from tunefork.engine import budget, scoring
from tunefork.engine.state import StudyState
from tunefork.plugins import Losses, Params, Space, StudySpec, Values
from tunefork.plugins.views import Row


class AlgorithmView:
    """Implements `StudyView`, which documents the members. It copies nothing, so it is always up to date."""

    def __init__(self, state: StudyState) -> None:
        self._state = state
        self.trials, self.priors = state.trials, state.priors
        self.active, self.paused, self.ended = state.index.active, state.index.paused, state.index.ended

    @property
    def spec(self) -> StudySpec:
        return self._state.spec

    @property
    def space(self) -> Space:
        return self._state.space

    @property
    def last_step(self) -> int | None:
        return self._state.trainer.last_step(self._state.spec)

    @property
    def draws(self) -> int:
        return self._state.sampling.draws

    @property
    def trials_left(self) -> int | None:
        return budget.trials_left(self._state)

    @property
    def can_sample(self) -> bool:
        return budget.can_sample(self._state)

    @property
    def work_left(self) -> float | None:
        return budget.work_left(self._state)

    @property
    def steps_done(self) -> int:
        return self._state.usage.steps

    @property
    def seconds_trained(self) -> float:
        return self._state.usage.seconds_trained

    @property
    def step_seconds(self) -> float | None:
        return self._state.usage.step_seconds

    @property
    def switch_seconds(self) -> float | None:
        return self._state.usage.switch_seconds

    def losses(self, values: Values) -> Losses:
        return scoring.to_losses(self._state.spec, values)

    def violation(self, values: Values) -> float:
        return scoring.violation(self._state.spec, values)

    def has_tried(self, params: Params) -> bool:
        return self._state.space.key(params) in self._state.index.tried

    def standing(self, step: int, *, completed: bool = False, constrained: bool = False) -> list[Row]:
        return self._state.standings.at(step, completed, constrained)
