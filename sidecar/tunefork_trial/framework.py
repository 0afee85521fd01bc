"""What the callbacks for Hugging Face and Lightning have in common."""

from __future__ import annotations

import functools
import json
import os
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence, Tuple

from tunefork_trial.learning_rate import Settings, apply_fork, settings_of
from tunefork_trial.ranks import rank_and_count
from tunefork_trial.saving import Save
from tunefork_trial.trial import current_trial

SETTINGS_FILE = "optimizer-settings.json"
# Each optimiser, with its schedules.
Optimizers = Sequence[Tuple[Any, Sequence[Any]]]


def is_in_study() -> bool:
    return "TUNEFORK_SOCKET" in os.environ


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Makes one object's method call `around(method, ...)`, where its framework has no hook."""
    setattr(owner, name, functools.partial(around, getattr(owner, name)))


class Evaluations:
    """Reports each evaluation as a step, from every rank."""

    def __init__(self) -> None:
        self.trial = current_trial()
        self._step = self.trial.step
        self._built: list[Settings] = []

    def note_built(self, optimizers: Optimizers) -> None:
        """Call before a checkpoint is loaded into them. Only the first call counts."""
        self._built = self._built or [settings_of(*each) for each in optimizers]

    def apply_fork(self, optimizers: Optimizers) -> None:
        """Call once the checkpoint has put the parent's values in them."""
        if self.trial.checkpoint:
            saved = json.loads((self.trial.checkpoint / SETTINGS_FILE).read_text())
            for (optimizer, schedulers), old, new in zip(optimizers, saved, self._built):
                apply_fork(optimizer, schedulers, old, new)

    def report(self, metrics: Mapping[str, Any], save: Save, last: bool) -> None:
        def save_with_settings(folder: Path) -> None:
            save(folder)
            if rank_and_count()[0] == 0:
                (folder / SETTINGS_FILE).write_text(json.dumps(self._built))

        self._step += 1
        numbers = {name: value for name, value in metrics.items() if _is_number(value)}
        self.trial.report(self._step, numbers, save_with_settings, last=last, all_ranks=True)


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) or getattr(value, "ndim", None) == 0
