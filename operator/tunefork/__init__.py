"""Hyperparameter tuning that prunes, pauses and forks trials: the client, ask and tell, and the plug-in interfaces."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tunefork.client.study import StopStudy as StopStudy
    from tunefork.client.study import Study as Study
    from tunefork.client.study import StudyFailed as StudyFailed
    from tunefork.errors import TuneforkError as TuneforkError
    from tunefork.functions.api import optimize as optimize
    from tunefork.local.scripted import ScriptedStudy as ScriptedStudy
    from tunefork.plugins import *  # noqa: F403
    from tunefork.results.trials import TrialResult as TrialResult
    from tunefork.schedulers.wilcoxon import wilcoxon_worse as wilcoxon_worse

# The version of the package, the chart and the image. Run `make generate` after changing it.
__version__ = "0.2.0"

_ELSEWHERE = {
    "StopStudy": "tunefork.client.study",
    "Study": "tunefork.client.study",
    "StudyFailed": "tunefork.client.study",
    "TuneforkError": "tunefork.errors",
    "TrialResult": "tunefork.results.trials",
    "ScriptedStudy": "tunefork.local.scripted",
    "wilcoxon_worse": "tunefork.schedulers.wilcoxon",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `tunefork --help` does not pay for pydantic.
    if name in _ELSEWHERE:
        return getattr(import_module(_ELSEWHERE[name]), name)
    if name == "optimize":  # It is not in `__all__`, since it needs an extra.
        return import_module("tunefork.functions.api").optimize
    if name == "optuna":
        return import_module("tunefork.optuna")
    if name == "__all__":
        return [*_ELSEWHERE, *import_module("tunefork.plugins").__all__]
    if name[0].isupper() and name in (plugins := import_module("tunefork.plugins")).__all__:
        return getattr(plugins, name)
    raise AttributeError(f"module 'tunefork' has no attribute {name!r}")
