"""Translates the arguments of Optuna's `create_study`, and says what to use in place of those that cannot be."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.study import StudyDirection

from tunefork.errors import SpecError

Direction = str | StudyDirection

# For each of Optuna's samplers and pruners, the nearest of Tunefork's.
_NEAREST = {
    "CmaEsSampler": "cmaes",
    "GPSampler": "gpEi",
    "NSGAIISampler": "nsga2",
    "NSGAIIISampler": "nsga3",
    "QMCSampler": "qmc",
    "RandomSampler": "random",
    "TPESampler": "tpe",
    "HyperbandPruner": "asha",
    "MedianPruner": "median",
    "PatientPruner": "patient",
    "PercentilePruner": "median",
    "SuccessiveHalvingPruner": "asha",
}
_MAX_NAME = 63


def direction_names(
    direction: Direction | None, directions: Sequence[Direction] | None, earlier: optuna.Study | None
) -> list[str]:
    """With neither argument, they are those of the study to learn from, or else `minimize`."""
    if direction is not None and directions is not None:
        raise SpecError("give `direction` for one objective or `directions` for several, but not both")
    if isinstance(directions, str) or not isinstance(direction, Direction | None):
        raise SpecError('give `direction="minimize"` for one objective, or a list as `directions` for several')
    theirs = [each.name.lower() for each in earlier.directions] if earlier else None
    if direction is None and directions is None:
        return theirs or ["minimize"]
    given = [direction] if direction is not None else directions or []
    names = [each.name.lower() if isinstance(each, StudyDirection) else each for each in given]
    if not names or any(name not in ("minimize", "maximize") for name in names):
        raise SpecError(f'each direction should be "minimize" or "maximize", but they are {names}')
    if theirs and names != theirs:
        raise SpecError(f"warm_start: its directions are {theirs}, but this study's are {names}")
    return names


def algorithm(role: str, given: Any) -> str | Mapping[str, Any]:
    """Checks a `sampler` or a `pruner`. One of Optuna's is refused, since its options would silently be lost."""
    if isinstance(given, optuna.pruners.NopPruner):
        return "nop"
    if isinstance(given, str | Mapping):
        return given
    kind = type(given).__name__
    nearest = f', or pass {role}="{_NEAREST[kind]}" for the nearest one' if kind in _NEAREST else ""
    seed = " Give a seed as `seed=`, and set constraints with `trial.set_constraint`." * (role == "sampler")
    raise SpecError(f"{role}: Optuna's {kind} cannot run in Tunefork. Leave it out to use `auto`{nearest}.{seed}")


def valid_name(study_name: str) -> str:
    """A Study's name has only lowercase letters, digits, dots and dashes."""
    return re.sub(r"[^a-z0-9.]+", "-", study_name.lower())[:_MAX_NAME].strip(".-") or study_name
