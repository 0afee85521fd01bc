"""Adapts some libraries to the trial, when the program imports them. Every Python of a trial loads this file.

It imports nothing, so that a program that uses none of these libraries starts no slower.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_EVENT_WRITERS = [
    "tensorboard.summary.writer.event_file_writer",
    "tensorboardX.event_file_writer",
    "tensorflow.python.ops.summary_ops_v2",
    "tensorflow.python.summary.writer.event_file_writer",
]
# When a library has been imported, the function `adapt` of each of its adapters is called with it, in this order.
# That may be in the server of preloaded modules, so `adapt` only wraps functions, and does not look at the trial.
ADAPTERS = {
    **{writer: ["tunefork_trial.adapters.tensorboard"] for writer in _EVENT_WRITERS},
    "mlflow": ["tunefork_trial.adapters.mlflow_outages", "tunefork_trial.adapters.mlflow_runs"],
    "wandb": ["tunefork_trial.adapters.wandb_runs", "tunefork_trial.adapters.wandb_sweep"],
}


def watch_imports() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder:
    """Finds what the other finders would, and gives a library that has adapters a loader that calls them."""

    # Another import hook may ask all finders in turn, as this one does.
    _is_asking = False

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in ADAPTERS or self._is_asking:
            return None
        later = [finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")]
        self._is_asking = True
        try:
            spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        finally:
            self._is_asking = False
        # A folder of logs named `wandb` is a namespace package, which has no location.
        if spec and spec.has_location and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader)
        return spec


class _Loader:
    def __init__(self, original: "Any") -> None:
        self._original = original

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._original, name)

    def exec_module(self, library: "Any") -> None:
        name = library.__name__
        library.__loader__ = library.__spec__.loader = self._original
        self._original.exec_module(library)
        for adapter in ADAPTERS[name]:
            try:
                __import__(adapter, fromlist=["adapt"]).adapt(library)
            except Exception as error:
                sys.stderr.write(f"tunefork: this version of {name} is not connected to the trial: {error!r}\n")
