"""Turns a study's trials into Optuna's."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import optuna
from msgspec import to_builtins
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial
from optuna.trial import TrialState as OptunaState

from tunefork.client.study import Study
from tunefork.engine.intermediate import INTERMEDIATE
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.functions.manifest import metric_names
from tunefork.numerics.history import excess
from tunefork.plugins import Choice, Range, StudySpec, TrialState
from tunefork.results.curves import CurveReader
from tunefork.results.source import Source
from tunefork.results.trials import trial_result

_STATES = {
    # Optuna would run a WAITING trial itself, if its study were continued.
    TrialState.PENDING: OptunaState.RUNNING,
    TrialState.RUNNING: OptunaState.RUNNING,
    TrialState.PAUSED: OptunaState.PRUNED,
    TrialState.PRUNED: OptunaState.PRUNED,
    TrialState.COMPLETED: OptunaState.COMPLETE,
    TrialState.FAILED: OptunaState.FAIL,
}


def to_optuna(
    study: Study, *, storage: str | optuna.storages.BaseStorage | None = None, study_name: str | None = None
) -> optuna.Study:
    """Copies any Tunefork study to a new Optuna study, in memory or in a storage such as `sqlite:///study.db`."""
    reader = TrialReader(study._source, is_stored=storage is not None)
    trials, spec = reader.all(), study._source.read().spec
    copy = optuna.create_study(storage=storage, study_name=study_name or study.name, directions=directions_of(spec))
    copy.add_trials(trials)
    if spec.metrics != metric_names(len(spec.metrics)):
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            copy.set_metric_names(list(spec.metrics))
    return copy


def directions_of(spec: StudySpec) -> list[StudyDirection]:
    return [StudyDirection[objective.direction.upper()] for objective in spec.objectives]


class TrialReader:
    """Reads a study's trials as Optuna's. Each call fetches only what is new in the log."""

    def __init__(self, source: Source, *, is_stored: bool = False) -> None:
        # Optuna's importances need choices that can be hashed, but its storages cannot keep a tuple.
        self._as_choice: Callable[[Any], Any] = to_builtins if is_stored else _with_tuples
        self._source, self._reports = source, CurveReader()
        self._state: StudyState | None = None

    def all(self) -> list[FrozenTrial]:
        state = self._catch_up()
        return self._frozen(state, state.trials)

    def one(self, number: int) -> FrozenTrial:
        state = self._catch_up()
        return self._frozen(state, [state.trials[number]])[0]

    def _catch_up(self) -> StudyState:
        self._source.identity()
        if (state := self._source.read()) is not self._state:
            self._state, self._reports = state, CurveReader()
        self._reports.add(state, self._source.entries(self._reports.length))
        return state

    def _frozen(self, state: StudyState, trials: Sequence[Trial]) -> list[FrozenTrial]:
        results = [trial_result(trial) for trial in trials]
        tried = defaultdict(list)
        for result in results:
            for name, value in result.params.items():
                tried[name].append(value)
        distributions = {
            name: _distribution(state.space.by_name.get(name), each, self._as_choice) for name, each in tried.items()
        }
        frozen = []
        for trial, result in zip(trials, results, strict=True):
            started = min((run.started_at for run in trial.runs if run.started_at is not None), default=state.now)
            ended = max((run.timing.ended_at or state.now for run in trial.runs), default=started)
            # A trial that ran under a lower `resource.max` ranks behind those that ran to the present one.
            optuna_state = _STATES[TrialState.PRUNED if _is_superseded(trial) else trial.state]
            intermediate = self._intermediate_values(trial)
            frozen.append(
                FrozenTrial(
                    number=trial.number,
                    trial_id=trial.number,
                    state=optuna_state,
                    value=None,
                    values=_values(trial, optuna_state, intermediate),
                    datetime_start=datetime.fromtimestamp(min(started, ended)),
                    datetime_complete=datetime.fromtimestamp(ended) if optuna_state.is_finished() else None,
                    params={name: self._as_choice(value) for name, value in result.params.items()},
                    distributions={name: distributions[name] for name in result.params},
                    user_attrs=result.attributes,
                    system_attrs={},
                    intermediate_values=intermediate,
                )
            )
            for constraint in state.spec.constraints:
                if constraint.metric in trial.values:
                    outside = excess(constraint, trial.values[constraint.metric])
                    frozen[-1].set_constraint(constraint.metric, math.inf if math.isnan(outside) else outside)
        return frozen

    def _intermediate_values(self, trial: Trial) -> dict[int, float]:
        """What an Optuna objective reported, or else the curve of the one objective."""
        points = self._reports.of(trial.replicates[0])
        if reported := {int(each.step): each.values[INTERMEDIATE] for each in points if INTERMEDIATE in each.values}:
            return {step: math.nan if value is None else value for step, value in reported.items()}
        metrics = trial.spec.metrics
        if len(metrics) > 1 or (len(trial.curve) == 1 and trial.state is TrialState.COMPLETED):
            return {}
        return {int(step): values[metrics[0]] for step, values in trial.curve.items()}


def _is_superseded(trial: Trial) -> bool:
    return trial.state is TrialState.COMPLETED and trial.earlier_max is not None


def _values(trial: Trial, state: OptunaState, intermediate: dict[int, float]) -> list[float] | None:
    """As in Optuna, a pruned trial has its last intermediate value."""
    if state is OptunaState.COMPLETE:
        return [trial.values[metric] for metric in trial.spec.metrics]
    if state is OptunaState.PRUNED and intermediate and not math.isnan(last := intermediate[max(intermediate)]):
        return [last]
    return None


def _distribution(
    dimension: Choice | Range | None, tried: list[Any], as_choice: Callable[[Any], Any]
) -> BaseDistribution:
    """Optuna needs every value to lie in its distribution, also one that an edit has left outside the space."""
    outside = [value for value in tried if dimension is None or value not in dimension]
    if isinstance(dimension, Range) and all(_fits_wider(dimension, value) for value in outside):
        low, high = min(dimension.low, *tried), max(dimension.high, *tried)
        step = None if outside or dimension.log else dimension.step
        if not dimension.whole:
            return FloatDistribution(low, dimension.snap(high) if step else high, dimension.log, step)
        return IntDistribution(int(low), int(dimension.snap(high) if step else high), dimension.log, int(step or 1))
    choices: list[Any] = list(dimension.choices) if isinstance(dimension, Choice) else []
    for value in tried:
        if value not in choices:
            choices.append(value)
    # Optuna warns of a tuple or a mapping, which its storages keep all the same.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return CategoricalDistribution(list(map(as_choice, choices)))


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return to_builtins(value)
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def _fits_wider(dimension: Range, value: object) -> bool:
    is_number = type(value) is int or (type(value) is float and not dimension.whole)
    return is_number and isinstance(value, int | float) and (value > 0 or not dimension.log)
