"""`attach(trainer)` makes a Lightning Trainer report, stop, save and resume as a trial.

`lightning.pytorch` and `pytorch_lightning` are two copies of one library that cannot be mixed. This module imports
neither, and uses the one that the trainer came from.
"""

from __future__ import annotations

import importlib
import inspect
import shutil
import signal
import statistics
from pathlib import Path
from typing import Any, Callable

import torch

from tunefork_trial.framework import EvaluationReporter, Optimizers, check_framework, is_in_study, numbers_in, wrap
from tunefork_trial.lightning_loops import LoopPosition

OLDEST_VERSION = "2.4"
PACKAGES = ("lightning.pytorch", "pytorch_lightning")
PRIVATE_MEMBERS = (
    "fit_loop._restarting",
    "fit_loop.on_advance_end",
    "fit_loop.epoch_loop.batch_progress",
    "fit_loop.epoch_loop.on_advance_end",
    "fit_loop.epoch_loop.on_run_start",
    "fit_loop.epoch_loop.val_loop.run",
)
MODEL_FILE = "model.ckpt"


def attach(trainer: Any) -> None:
    """Call before `trainer.fit()`. Each validation is then reported. Outside a study it does nothing."""
    if not is_in_study():
        return
    package = _package_of(trainer)
    check_framework("Lightning", package.__version__, OLDEST_VERSION, trainer, PRIVATE_MEMBERS)
    if getattr(trainer.strategy, "_start_method", "popen") != "popen":
        raise ValueError(
            'a trial cannot be stopped inside processes that Lightning spawns or forks; use strategy="ddp"'
        )
    position = LoopPosition(trainer, importlib.import_module(f"{package.__name__}.utilities.seed"))
    callback = type("Tunefork", (_Hooks, package.Callback), {})(trainer, position)
    trainer.callbacks.append(callback)
    wrap(trainer, "fit", callback.fit)
    # The hooks come too early: plateau schedules have not stepped yet, and early stopping has not decided.
    wrap(trainer.fit_loop.epoch_loop, "on_advance_end", callback.after_batch)
    wrap(trainer.fit_loop, "on_advance_end", callback.after_epoch)


def _package_of(trainer: Any) -> Any:
    for kind in type(trainer).__mro__:
        for name in PACKAGES:
            if kind.__module__.startswith(f"{name}."):
                return importlib.import_module(name)
    raise TypeError(f"attach() takes a Trainer of {' or '.join(PACKAGES)}, but got {type(trainer)}")


class _Hooks:
    def __init__(self, trainer: Any, position: LoopPosition) -> None:
        self._trainer = trainer
        self._position = position
        self._reporter = EvaluationReporter()
        self._checkpoint = self._reporter.trial.checkpoint
        # Lightning's learning rate and batch size finders run the same loops first, without the callbacks.
        self._is_training = False
        # Whether the current weights have been validated, and whether that has been reported.
        self._has_validated = self._has_reported = False

    @property
    def _optimizers(self) -> Optimizers:
        # DeepSpeed wraps an optimiser while its schedule keeps the inner one. The two share their groups.
        schedulers = [config.scheduler for config in self._trainer.lr_scheduler_configs]
        return [
            (optimizer, [each for each in schedulers if each.optimizer.param_groups[0] is optimizer.param_groups[0]])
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
                call.arguments["weights_only"] = False  # It may hold any object, and this study wrote it.
        fit(*call.args, **call.kwargs)

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        self._reporter.record_initial_settings(self._optimizers)

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self._reporter.begin_training()
        self._is_training = True
        # Lightning's own handler exits with 0 and no checkpoint, which would look like a finished trial.
        signal.signal(signal.SIGTERM, self._sigterm_handler)
        self._reporter.apply_fork(self._optimizers)
        if self._checkpoint:
            saved = torch.load(self._checkpoint / self._rank_file, weights_only=False)
            self._position.restore(saved)
            self._restore_best_models(self._checkpoint, saved.get("best_models", {}))

    def on_train_batch_start(self, *args: Any) -> None:
        self._has_validated = self._has_reported = False

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        self._has_validated = trainer.state.fn == "fit" and not trainer.sanity_checking

    def after_batch(self, end_batch: Callable[..., None], *args: Any) -> None:
        end_batch(*args)
        trainer = self._trainer
        if self._is_training and self._has_validated and not trainer.fit_loop.epoch_loop.done:
            self._report(between_epochs=False, last=False)

    def after_epoch(self, end_epoch: Callable[[], None]) -> None:
        end_epoch()
        if not self._is_training:
            return
        trainer = self._trainer
        last = trainer.fit_loop.done
        if last and trainer.enable_validation and not self._has_validated:
            # The final weights need a score of their own.
            trainer.validating = True
            trainer.fit_loop.epoch_loop.val_loop.run()
            trainer.training = True
        if last or not trainer.enable_validation or (self._has_validated and not self._has_reported):
            self._report(between_epochs=True, last=last)

    def _report(self, between_epochs: bool, last: bool) -> None:
        def save(folder: Path) -> None:
            self._trainer.save_checkpoint(folder / MODEL_FILE)
            best_models = {} if last else self._save_best_models(folder)
            torch.save({**self._position.state(between_epochs), "best_models": best_models}, folder / self._rank_file)

        self._has_reported = True
        self._reporter.report(_mean_over_ranks(numbers_in(self._trainer.callback_metrics)), save, last)

    def _save_best_models(self, folder: Path) -> dict[int, tuple[str, float]]:
        """Copies the best file of each ModelCheckpoint, for a final `ckpt_path="best"` in another Pod."""
        saved = {}
        for index, callback in enumerate(self._trainer.checkpoint_callbacks):
            if getattr(callback, "monitor", None) and callback.best_model_path:
                best = Path(callback.best_model_path)
                if best.exists():
                    saved[index] = best.name, float(callback.best_model_score)
                    if self._trainer.is_global_zero:
                        _copy(best, folder / f"best-so-far-{index}.ckpt")
        return saved

    def _restore_best_models(self, checkpoint: Path, saved: dict[int, tuple[str, float]]) -> None:
        for index, (name, score) in saved.items():
            callback = self._trainer.checkpoint_callbacks[index]
            path = Path(callback.dirpath, name)
            if self._trainer.is_global_zero:
                _copy(checkpoint / f"best-so-far-{index}.ckpt", path)
            callback.best_model_path = callback.kth_best_model_path = str(path)
            callback.best_model_score = callback.kth_value = torch.tensor(score)
            callback.best_k_models = {str(path): callback.best_model_score}


def _copy(source: Path, destination: Path) -> None:
    if source.is_dir():  # A sharded checkpoint.
        shutil.copytree(source, destination, dirs_exist_ok=True)
    else:
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, destination)


def _mean_over_ranks(metrics: dict[str, float]) -> dict[str, float]:
    """Without `sync_dist=True`, each rank's value is for its own share of the data."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return metrics
    ranks: list[Any] = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(ranks, metrics)
    return {name: statistics.mean(rank[name] for rank in ranks if name in rank) for name in metrics}
