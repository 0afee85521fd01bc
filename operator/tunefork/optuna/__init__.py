"""Tunes an unchanged Optuna objective, and converts studies from and to Optuna. It needs `tunefork[optuna]`."""

from importlib.util import find_spec

if find_spec("optuna") is None:
    raise ModuleNotFoundError("tunefork.optuna needs Optuna; run `pip install 'tunefork[optuna]'`", name="optuna")

from tunefork.optuna.export import to_optuna
from tunefork.optuna.study import Study, optimize
from tunefork.optuna.warm_start import warm_start_from

__all__ = ["Study", "optimize", "to_optuna", "warm_start_from"]
