"""What algorithms see once an edit has left some trials outside the space, or with a lower `resource.max`.

They see a study that could have happened in the present space, so no algorithm needs code for edits.
In a space in code, a sampler also sees each trial at the point that it offered.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from tunefork.engine.lifecycle import COMPLETED, FAILED, PRUNED
from tunefork.engine.state import StudyState
from tunefork.engine.trial import RAN_TO_END, Trial
from tunefork.engine.view import AlgorithmView
from tunefork.plugins import Params, Space, TrialState, TrialView
from tunefork.plugins.registry import Role


class _Hint:
    """A trial that a sampler can still learn from. It ranks behind the current ones that ran to their end."""

    def __init__(self, trial: Trial, params: Params) -> None:
        self._trial, self.params = trial, params

    def __getattr__(self, name: str) -> Any:
        return getattr(self._trial, name)

    @property
    def state(self) -> TrialState:
        return PRUNED if self._trial.state is COMPLETED else self._trial.state

    @property
    def tier(self) -> tuple[int, float]:
        tier, detail = self._trial.tier
        return (RAN_TO_END, 1 + detail) if tier <= RAN_TO_END else (tier, detail)


class _Offered:
    """A trial in a space in code, at the values that its sampler offered.

    Its program may have fitted those to narrower bounds. A sampler that saw only the fitted values would learn nothing
    about its offers, and keep making them. Once the trial has reported, what it has not asked for is left out.
    """

    def __init__(self, trial: Trial, space: Space) -> None:
        self._trial, self._space = trial, space
        self._read: tuple[Params, bool] | None = None
        self._params: Params = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._trial, name)

    @property
    def params(self) -> Params:
        trial = self._trial
        if self._read != (trial.params, trial.has_reported):
            self._read = trial.params, trial.has_reported
            self._params = self._point()
        return self._params

    def _point(self) -> Params:
        trial, point = self._trial, {}
        for name, dimension in self._space.by_name.items():
            is_offered = name in trial.offers and name not in self._space.declared.by_name
            if is_offered and (name in trial.params or not trial.has_reported) and trial.offers[name] in dimension:
                point[name] = dimension.snap(trial.offers[name])
            elif name in trial.params:
                point[name] = dimension.snap(trial.params[name])
        return point


def _placeholder(trial: Trial, params: Params) -> Trial:
    """It holds a hidden trial's place in `trials`. Every algorithm expects a failed trial to have no result."""
    empty = Trial(trial.spec, trial.number, params, [each.seed for each in trial.replicates], FAILED)
    empty.parent, empty.outside, empty.earlier_max = trial.parent, trial.outside, trial.earlier_max
    return empty


class EditedView(AlgorithmView):
    """Hides the trials that are not current. A sampler still sees those that it can learn from."""

    def __init__(self, state: StudyState, role: Role) -> None:
        super().__init__(state)
        self._shows_offers = role == "sampler"
        self._stand_ins: dict[Trial, TrialView] = {}
        self._hidden: set[Trial] = set()
        for trial in (*state.priors, *state.trials):
            params = trial.nearest if trial.outside else trial.params
            if trial.is_current:
                continue
            if role == "sampler" and params is not None:
                self._stand_ins[trial] = cast("TrialView", _Hint(trial, params))
            else:
                self._stand_ins[trial] = _placeholder(trial, state.space.nearest(trial.params))
                self._hidden.add(trial)
        self._priors = self._visible(state.priors)
        self._trials: list[TrialView] = []
        self._ended: list[TrialView] = []
        self._ended_seen = 0
        self._groups: dict[str, tuple[int, Mapping[int, TrialView]]] = {}

    @property
    def priors(self) -> Sequence[TrialView]:
        return self._priors

    @property
    def trials(self) -> Sequence[TrialView]:
        self._trials += map(self._stand_in, self._state.trials[len(self._trials) :])
        return self._trials

    @property
    def ended(self) -> Sequence[TrialView]:
        ended = self._state.index.ended
        self._ended += self._visible(ended[self._ended_seen :])
        self._ended_seen = len(ended)
        return self._ended

    @property
    def active(self) -> Mapping[int, TrialView]:
        return self._group("active", self._state.index.active)

    @property
    def paused(self) -> Mapping[int, TrialView]:
        return self._group("paused", self._state.index.paused)

    def _group(self, name: str, trials: Mapping[int, Trial]) -> Mapping[int, TrialView]:
        if name not in self._groups or self._groups[name][0] != self._state.event_count:
            visible = {trial.number: trial for trial in self._visible(trials.values())}
            self._groups[name] = self._state.event_count, visible
        return self._groups[name][1]

    def _visible(self, trials: Iterable[Trial]) -> list[TrialView]:
        return [self._stand_in(trial) for trial in trials if trial not in self._hidden]

    def _stand_in(self, trial: Trial) -> TrialView:
        if self._shows_offers and trial.offers and trial not in self._stand_ins:
            self._stand_ins[trial] = cast("TrialView", _Offered(trial, self._state.space))
        return self._stand_ins.get(trial, trial)


def view_for(state: StudyState, role: Role) -> AlgorithmView:
    """It is valid until the space or `resource.max` is edited, or a trial adds to the space."""
    is_whole = all(trial.is_current for trial in (*state.priors, *state.trials))
    shows_offers = role == "sampler" and state.space.is_in_code
    return AlgorithmView(state) if is_whole and not shows_offers else EditedView(state, role)
