"""What the callbacks for Hugging Face and Lightning have in common."""

from __future__ import annotations

import functools
import json
import os
import re
import weakref
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence, Tuple

from tunefork_trial.learning_rate import Settings, apply_fork, settings_of
from tunefork_trial.ranks import rank_and_world_size
from tunefork_trial.saving import Save
from tunefork_trial.trial import Trial, current_trial

SETTINGS_FILE = "optimizer-settings.json"
# Each optimiser, with its schedules.
Optimizers = Sequence[Tuple[Any, Sequence[Any]]]

_trained: weakref.WeakSet[Trial] = weakref.WeakSet()


def is_in_study() -> bool:
    return "TUNEFORK_SOCKET" in os.environ


def check_framework(package: str, version: str, oldest: str, trainer: Any, members: Sequence[str]) -> None:
    """Refuses an old release, or a new one that lacks a private member, now rather than at the first save or resume."""
    if _major_minor(version) < _major_minor(oldest):
        raise RuntimeError(
            f"attach() needs {package} {oldest} or later, but this is {version}. "
            "Upgrade it, or remove attach() and let Tunefork read the printed metrics"
        )
    for path in members:
        owner = trainer
        for name in path.split("."):
            if name not in dir(owner):
                raise RuntimeError(
                    f"attach() cannot work with {package} {version}, whose Trainer has no {path}. "
                    f"Upgrade Tunefork, or install a version of {package} that Tunefork's docs list"
                )
            owner = vars(owner).get(name)


def _major_minor(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Makes one object's method call `around(method, ...)`, where its framework has no hook."""
    setattr(owner, name, functools.partial(around, getattr(owner, name)))


class EvaluationReporter:
    """Reports each evaluation as one step, from every rank."""

    def __init__(self) -> None:
        self.trial = current_trial()
        self._step: int = self.trial.step
        self._initial_settings: list[Settings] = []

    def begin_training(self) -> None:
        if self.trial in _trained:
            raise RuntimeError(
                "this trial has already trained once, and training again would overwrite its steps and weights. "
                "Call attach() only on the last Trainer. For cross-validation, leave attach() out and report the "
                "mean of the folds with current_trial().report()"
            )
        _trained.add(self.trial)

    def record_initial_settings(self, optimizers: Optimizers) -> None:
        """Call before a checkpoint is loaded into the optimisers. Only the first call counts."""
        self._initial_settings = self._initial_settings or [settings_of(*each) for each in optimizers]

    def apply_fork(self, optimizers: Optimizers) -> None:
        """Call after the checkpoint has loaded the parent's values into the optimisers."""
        if self.trial.checkpoint:
            saved = json.loads((self.trial.checkpoint / SETTINGS_FILE).read_text())
            for (optimizer, schedulers), old, new in zip(optimizers, saved, self._initial_settings):
                apply_fork(optimizer, schedulers, old, new)

    def report(self, metrics: Mapping[str, float], save: Save, last: bool) -> None:
        def save_with_settings(folder: Path) -> None:
            save(folder)
            if rank_and_world_size()[0] == 0:
                (folder / SETTINGS_FILE).write_text(json.dumps(self._initial_settings))

        self._step += 1
        self.trial.report(self._step, metrics, save_with_settings, last=last, complete=True, all_ranks=True)


def numbers_in(metrics: Mapping[str, Any]) -> dict[str, float]:
    return {
        name: float(value)
        for name, value in metrics.items()
        if isinstance(value, (int, float)) or getattr(value, "ndim", None) == 0
    }
