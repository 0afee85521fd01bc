"""What samplers and schedulers see of a study's state."""

from collections.abc import Callable, Mapping, Sequence
from typing import cast

from tunefork.engine import budget, scoring
from tunefork.engine.state import StudyState
from tunefork.plugins import Losses, Params, TrialView, Values
from tunefork.plugins.views import Row
from tunefork.spec.code_space import UNKNOWN_SPACE


def _live[T](read: Callable[[StudyState], T]) -> T:
    """A read-only attribute that is read from the state each time."""
    return cast("T", property(lambda view: read(view._state)))


class AlgorithmView:
    """Implements `StudyView`, which documents the members. It copies nothing, so it is always up to date."""

    spec = _live(lambda state: state.spec)
    space = _live(lambda state: state.space or UNKNOWN_SPACE)
    last_step = _live(lambda state: state.trainer.last_step(state.spec))
    draws = _live(lambda state: state.sampling.draws)
    trials_left = _live(budget.trials_left)
    can_sample = _live(budget.can_sample)
    work_left = _live(budget.work_left)
    steps_done = _live(lambda state: state.usage.steps)
    seconds_trained = _live(lambda state: state.usage.seconds_trained)
    step_seconds = _live(lambda state: state.usage.step_seconds)
    switch_seconds = _live(lambda state: state.usage.switch_seconds)

    def __init__(self, state: StudyState) -> None:
        self._state = state

    @property
    def trials(self) -> Sequence[TrialView]:
        return self._state.trials

    @property
    def priors(self) -> Sequence[TrialView]:
        return self._state.priors

    @property
    def ended(self) -> Sequence[TrialView]:
        return self._state.index.ended

    @property
    def active(self) -> Mapping[int, TrialView]:
        return self._state.index.active

    @property
    def paused(self) -> Mapping[int, TrialView]:
        return self._state.index.paused

    def losses(self, values: Values) -> Losses:
        return scoring.to_losses(self._state.spec, values)

    def violation(self, values: Values) -> float:
        return scoring.violation(self._state.spec, values)

    def has_tried(self, params: Params) -> bool:
        return self._state.space.key(params) in self._state.index.tried

    def standing(self, step: int, *, completed: bool = False, constrained: bool = False) -> list[Row]:
        return self._state.standings.at(step, completed, constrained)
