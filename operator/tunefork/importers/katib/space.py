"""Converts Katib's parameters."""

import math

from tunefork.errors import SpecError
from tunefork.importers.katib.draft import Draft, Json
from tunefork.importers.katib.experiment import FeasibleSpace, Parameter


def add_parameters(draft: Draft, parameters: list[Parameter]) -> None:
    draft.spec["parameters"] = []
    for parameter in parameters:
        path = f"spec.parameters[{parameter.name}]"
        name = draft.parameter_name(parameter.name, path)
        draft.placeholders[parameter.name] = f"${{params.{name}}}"
        if parameter.parameter_type in ("double", "int"):
            kind = "float" if parameter.parameter_type == "double" else "int"
            values: Json = {kind: _range(draft, parameter.feasible_space, kind, path)}
        else:
            values = {"choice": _choices(draft, parameter.feasible_space, path)}
        draft.spec["parameters"].append({"name": name, **values})


def _choices(draft: Draft, space: FeasibleSpace, path: str) -> list[str]:
    if not space.values or (space.min, space.max, space.step) != (None, None, None):
        raise SpecError(f"{path}: a discrete or categorical parameter takes a list, and no min, max or step")
    choices = draft.distinct(space.values, path)
    if space.distribution not in ("uniform", "unknown"):
        draft.note(path, f"a list has no distribution, so {space.distribution} is dropped")
    return choices


def _range(draft: Draft, space: FeasibleSpace, kind: str, path: str) -> Json:
    if space.min is None or space.max is None or space.values:
        raise SpecError(f"{path}: an int or double parameter takes min and max, and no list")
    algorithm = draft.experiment.spec.algorithm.algorithm_name
    low, high, step, log = space.min, space.max, space.step, space.distribution.startswith("log")
    if algorithm == "bayesianoptimization":
        if step or kind == "float" or log:
            draft.note(path, "as in Katib, bayesianoptimization puts only doubles on a log scale, and takes no step")
        step, log = None, kind == "float" and low > 0
    elif space.distribution in ("normal", "logNormal"):
        draft.note(path, f"{space.distribution} becomes {'logUniform' if log else 'uniform'} between min and max")
    if step and low < high < low + step * (1 - 1e-9):
        draft.note(path, "its step is wider than its range, so only min is tried")
        high = low
    elif step and algorithm in ("random", "tpe") and abs(math.remainder(low, step)) > 1e-9 * step:
        draft.note(path, "its values are min plus a multiple of step; Katib's hyperopt rounds to a multiple of step")
    numbers = {"low": low, "high": high} | ({"step": step} if step else {})
    converted: Json = {key: int(value) if value.is_integer() else value for key, value in numbers.items()}
    if kind == "int" and draft.generation_folder:
        converted["mutable"] = True
    return converted | ({"log": True} if log else {})
