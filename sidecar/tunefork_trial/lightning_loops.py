"""Restores Lightning's loops to the exact position where a checkpoint was saved.

Lightning resumes as if after a crash. Depending on its version it repeats a validation, skips a plateau schedule's step
or the epoch's reshuffle, and restarts the data loader. Our checkpoints are saved between batches and need none of that.
"""

from __future__ import annotations

from typing import Any, Callable

import torch

from tunefork_trial.framework import numbers_in, wrap


class LoopPosition:
    """One rank's position in the training loops. `seed` is Lightning's module `utilities.seed`."""

    def __init__(self, trainer: Any, seed: Any) -> None:
        self._trainer = trainer
        self._seed = seed
        self._random_at_epoch_start: Any = None
        # A position in the middle of an epoch. It is restored when that epoch starts again.
        self._pending: dict[str, Any] | None = None
        wrap(trainer.fit_loop.epoch_loop, "on_run_start", self._start_epoch)

    def state(self, between_epochs: bool) -> dict[str, Any]:
        return {
            "random": self._seed._collect_rng_states(),
            "random_at_epoch_start": self._random_at_epoch_start,
            "between_epochs": between_epochs,
            "metrics": numbers_in(self._trainer.callback_metrics),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """Call as training starts."""
        # A plateau schedule or early stopping may read these before the next validation.
        for name, value in saved.get("metrics", {}).items():
            self._trainer.callback_metrics[name] = torch.tensor(value, device=self._trainer.strategy.root_device)
        if saved["between_epochs"]:
            self._finish_restart(saved)
        else:
            self._pending = saved

    def _start_epoch(self, start: Callable[[Any], None], fetcher: Any) -> None:
        saved, self._pending = self._pending, None
        if saved:
            self._seed._set_rng_states(saved.get("random_at_epoch_start", saved["random"]))
        self._random_at_epoch_start = self._seed._collect_rng_states()
        if saved and not any(hasattr(each, "load_state_dict") for each in fetcher.combined_loader.flattened):
            self._skip_trained_batches(fetcher)
        start(fetcher)
        if saved:
            self._finish_restart(saved)

    def _skip_trained_batches(self, fetcher: Any) -> None:
        if self._trainer.current_epoch > 0:  # The first epoch's iterator is made with the data loader.
            iter(fetcher)
        fetched = fetcher.fetched
        for _ in range(self._trainer.fit_loop.epoch_loop.batch_progress.current.completed):
            next(fetcher, None)
        fetcher.fetched = fetched  # Lightning adds the trained batches itself.

    def _finish_restart(self, saved: dict[str, Any]) -> None:
        self._seed._set_rng_states(saved["random"])
        fit_loop = self._trainer.fit_loop
        fit_loop.epoch_loop.restarting = False
        fit_loop._restarting = False  # Under `max_steps`, its public setter always sets True.
        for loop in (fit_loop, fit_loop.epoch_loop, fit_loop.epoch_loop.val_loop):
            if hasattr(loop, "on_iteration_done"):  # From 2.5, which has more such flags.
                loop.on_iteration_done()
