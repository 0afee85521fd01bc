"""Turns an Optuna study's trials into a Study's `warmStart`."""

import math
from typing import Any

import optuna
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from tunefork.errors import SpecError
from tunefork.functions.manifest import metric_names
from tunefork.spec.study import MAX_GIVEN_TRIALS
from tunefork.spec.values import choice_value

# Of a larger study, this many of the best trials are kept for each objective, and then the latest.
BEST_KEPT = 50


def load(study: optuna.Study | str) -> optuna.Study:
    """The study itself, or the only study in the storage at that URL."""
    if isinstance(study, optuna.Study):
        return study
    if len(names := optuna.get_all_study_names(study)) != 1:
        raise SpecError(
            f"warm_start: the storage should hold one study, but has {', '.join(map(repr, names)) or 'none'}; "
            "check its URL, or pass `optuna.load_study(study_name=NAME, storage=URL)`"
        )
    return optuna.load_study(study_name=names[0], storage=study)


def warm_start_from(study: optuna.Study | str, metrics: list[str] | None = None) -> dict[str, Any]:
    """A Study's `warmStart` field, with the completed trials of an Optuna study, or of the one at a storage's URL.

    `metrics` names the values that its objective returned, if they are not `value`, or `value_0` and so on.
    """
    study = load(study)
    names = metrics or metric_names(len(study.directions))
    if len(names) != len(study.directions):
        raise SpecError(f"metrics: should name {len(study.directions)}, one for each direction, but is {metrics}")
    # A pruned trial's value is an intermediate one, which may be another metric.
    trials = [trial for trial in study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]) if _is_usable(trial)]
    if not trials:
        raise SpecError(f"warm_start: {study.study_name!r} has no completed, feasible trial to learn from")
    kept: dict[int, FrozenTrial] = {}
    for index, direction in enumerate(study.directions):
        ranked = sorted(trials, key=lambda trial: trial.values[index], reverse=direction is StudyDirection.MAXIMIZE)
        kept |= {trial.number: trial for trial in ranked[:BEST_KEPT]}
    kept |= {trial.number: trial for trial in reversed(trials)}
    return {"trials": [_given(kept[number], names) for number in sorted(list(kept)[:MAX_GIVEN_TRIALS])]}


def _is_usable(trial: FrozenTrial) -> bool:
    return all(map(math.isfinite, trial.values)) and all(value <= 0 for value in trial.constraints.values())


def _given(trial: FrozenTrial, metrics: list[str] | tuple[str, ...]) -> dict[str, Any]:
    params = {}
    for name, value in trial.params.items():
        try:
            # `suggest_categorical` records a class or a function by its name.
            params[name] = choice_value(
                value.tolist() if hasattr(value, "dtype") else getattr(value, "__name__", value)
            )
        except ValueError as error:
            raise SpecError(f"warm_start: {name} of trial {trial.number} {error}") from None
    return {"params": params, "values": {**trial.constraints, **dict(zip(metrics, trial.values, strict=True))}}
