"""`attach(trainer)` makes a Lightning Trainer report, stop, save and resume as a trial."""

from __future__ import annotations

import inspect
import signal
from pathlib import Path
from typing import Any, Callable

import torch
from lightning.fabric.utilities.seed import _collect_rng_states, _set_rng_states
from lightning.pytorch import Callback

from tunefork_trial.framework import Evaluations, Optimizers, is_in_study, wrap

MODEL_FILE = "model.ckpt"


def attach(trainer: Any) -> None:
    """Call before `trainer.fit()`. Each validation is then a step. Outside a study it does nothing."""
    if not is_in_study():
        return
    if getattr(trainer.strategy, "_start_method", "popen") != "popen":
        raise ValueError(
            'a trial cannot be stopped inside processes that Lightning spawns or forks; use strategy="ddp"'
        )
    callback = _Tunefork(trainer)
    trainer.callbacks.append(callback)
    wrap(trainer, "fit", callback.fit)
    # The hooks come too early: plateau schedules have yet to step, and early stopping to decide.
    wrap(trainer.fit_loop.epoch_loop, "on_advance_end", callback.after_batch)
    wrap(trainer.fit_loop, "on_advance_end", callback.after_epoch)


class _Tunefork(Callback):  # type: ignore[misc]
    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._evaluations = Evaluations()
        self._checkpoint = self._evaluations.trial.checkpoint
        self._has_validated = False

    @property
    def _optimizers(self) -> Optimizers:
        schedulers = [config.scheduler for config in self._trainer.lr_scheduler_configs]
        return [
            (optimizer, [each for each in schedulers if each.optimizer is optimizer])
            for optimizer in self._trainer.optimizers
        ]

    @property
    def _rank_file(self) -> str:
        return f"rank-{self._trainer.global_rank}.pt"

    def fit(self, fit: Callable[..., None], *args: Any, **options: Any) -> None:
        self._sigterm_handler = signal.getsignal(signal.SIGTERM)
        call = inspect.signature(fit).bind(*args, **options)
        if self._checkpoint:
            call.arguments["ckpt_path"] = self._checkpoint / MODEL_FILE
            if "weights_only" in call.signature.parameters:
                call.arguments["weights_only"] = False  # This study wrote it, with whatever the module keeps in it.
        fit(*call.args, **call.kwargs)

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        self._evaluations.note_built(self._optimizers)

    def on_train_start(self, trainer: Any, module: Any) -> None:
        # Lightning's own handler exits with 0 and no checkpoint, which would pass for a finished trial.
        signal.signal(signal.SIGTERM, self._sigterm_handler)
        self._evaluations.apply_fork(self._optimizers)
        if self._checkpoint:
            saved = torch.load(self._checkpoint / self._rank_file, weights_only=False)
            _set_rng_states(saved["random"])
            if saved["between_epochs"]:
                # While it is "restarting", Lightning skips a plateau schedule's step and the epoch's reshuffle.
                trainer.fit_loop.restarting = False
                trainer.fit_loop.on_iteration_done()

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        self._has_validated = trainer.state.fn == "fit" and not trainer.sanity_checking

    def after_batch(self, end_batch: Callable[..., None], *args: Any) -> None:
        end_batch(*args)
        if self._has_validated and not self._trainer.fit_loop.epoch_loop.done:
            self._report(between_epochs=False)

    def after_epoch(self, end_epoch: Callable[[], None]) -> None:
        end_epoch()
        if self._has_validated or not self._trainer.enable_validation:
            self._report(between_epochs=True)

    def _report(self, between_epochs: bool) -> None:
        trainer = self._trainer

        def save(folder: Path) -> None:
            trainer.save_checkpoint(folder / MODEL_FILE)
            torch.save({"random": _collect_rng_states(), "between_epochs": between_epochs}, folder / self._rank_file)

        self._has_validated = False
        self._evaluations.report(trainer.callback_metrics, save, last=between_epochs and trainer.fit_loop.done)
