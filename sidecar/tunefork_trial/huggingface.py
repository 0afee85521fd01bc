"""`attach(trainer)` makes a Hugging Face Trainer report, stop, save and resume as a trial."""

from __future__ import annotations

import functools
import json
import math
import shutil
from pathlib import Path
from typing import Any, Callable

import transformers

from tunefork_trial.framework import EvaluationReporter, Optimizers, check_framework, is_in_study, numbers_in, wrap
from tunefork_trial.trial import current_trial

OLDEST_VERSION = "4.48"
PRIVATE_MEMBERS = (
    "_load_optimizer_and_scheduler",
    "_maybe_log_save_evaluate",
    "_save_optimizer_and_scheduler",
    "_save_rng_state",
)
STATE_FILE = "trainer_state.json"
# In a checkpoint: the earlier weights that `load_best_model_at_end` would load.
BEST_FOLDER = "best-so-far"


def attach(trainer: Any) -> None:
    """Call before `trainer.train()`. Each evaluation is then reported. Outside a study it does nothing."""
    if not is_in_study():
        return
    check_framework("transformers", transformers.__version__, OLDEST_VERSION, trainer, PRIVATE_MEMBERS)
    if current_trial().has_checkpoints:
        _check_torch_can_resume()
    if trainer.args.eval_strategy == "no":
        raise ValueError('Tunefork reports evaluations, so TrainingArguments needs eval_strategy="epoch" or "steps"')
    callback = _Tunefork(trainer)
    trainer.add_callback(callback)
    wrap(trainer, "train", callback.train)
    wrap(trainer, "_load_optimizer_and_scheduler", callback.load_optimizer)
    wrap(trainer, "_maybe_log_save_evaluate", callback.after_step)
    if trainer.is_deepspeed_enabled:
        wrap(trainer.accelerator, "prepare", callback.prepare_deepspeed)


def _check_torch_can_resume() -> None:
    """From 4.52, transformers saves an optimiser with any torch, but loads one only with 2.6 or later."""
    try:
        getattr(transformers.utils, "check_torch_load_is_safe", lambda: None)()
    except ValueError as error:
        raise RuntimeError(
            f"transformers {transformers.__version__} cannot resume from a checkpoint with this version of torch. "
            "Upgrade torch to 2.6 or later, or remove `checkpoints` from the Study"
        ) from error


class _Tunefork(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._reporter = EvaluationReporter()
        self._checkpoint = self._reporter.trial.checkpoint
        self._logged: dict[str, Any] = {}
        # The names in `_logged` that an evaluation of the current weights gave.
        self._evaluated: set[str] = set()
        self._has_evaluated = self._has_epoch_ended = self._has_reported_last = False

    @property
    def _optimizers(self) -> Optimizers:
        return [(self._trainer.optimizer, [self._trainer.lr_scheduler])]

    def train(self, train: Callable[..., Any], resume_from_checkpoint: Any = None, *args: Any, **options: Any) -> Any:
        self._reporter.begin_training()
        if self._checkpoint:
            resume_from_checkpoint = str(self._checkpoint)
            # These weights were evaluated. Early stopping would count a second evaluation as no improvement.
            self._trainer.args.eval_on_start = False
        return train(resume_from_checkpoint, *args, **options)

    def prepare_deepspeed(self, prepare: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """DeepSpeed's engine loads the optimiser itself, before the Trainer's own method for that is called."""
        prepared = prepare(*args, **options)
        if isinstance(prepared, tuple):  # The engine, with its optimiser.
            wrap(prepared[0], "load_checkpoint", self.load_optimizer)
        return prepared

    def load_optimizer(self, load: Callable[..., Any], *args: Any, **options: Any) -> Any:
        self._reporter.record_initial_settings(self._optimizers)
        return load(*args, **options)

    def on_train_begin(self, *args: Any, **others: Any) -> None:
        self._reporter.record_initial_settings(self._optimizers)
        self._reporter.apply_fork(self._optimizers)
        if self._checkpoint:
            saved = json.loads((self._checkpoint / STATE_FILE).read_text())
            self._restore_callbacks(saved["stateful_callbacks"])
            self._restore_best_model(self._checkpoint, saved["best_model_checkpoint"])

    def on_step_end(self, *args: Any, **others: Any) -> None:
        self._has_epoch_ended = False

    def on_optimizer_step(self, *args: Any, **others: Any) -> None:
        while self._evaluated:
            self._logged.pop(self._evaluated.pop(), None)

    def on_epoch_end(self, *args: Any, **others: Any) -> None:
        self._has_epoch_ended = True

    def on_log(self, *args: Any, logs: dict[str, Any], **others: Any) -> None:
        self._logged.update(logs)

    def on_evaluate(self, *args: Any, metrics: dict[str, Any], **others: Any) -> None:
        self._logged.update(metrics)
        self._evaluated.update(metrics)
        self._has_evaluated = True

    def after_step(self, log_save_evaluate: Callable[..., None], *args: Any, **options: Any) -> None:
        """Runs after each step, and again after each epoch.

        `on_evaluate` is too early to report: more data sets may follow, and a plateau schedule has not stepped yet.
        """
        trainer = self._trainer
        may_evaluate = self._has_epoch_ended or trainer.args.eval_strategy == "steps"
        if may_evaluate and self._is_ending() and not self._has_reported_last:
            # The final weights need a score of their own. If it is the best, the Trainer expects to have saved them.
            trainer.control.should_evaluate = True
            trainer.control.should_save |= trainer.args.save_strategy == "steps"
        self._has_evaluated = False
        log_save_evaluate(*args, **options)
        if self._has_evaluated:
            last = self._is_ending()
            metrics, self._logged, self._has_reported_last = numbers_in(self._logged), {}, last
            self._reporter.report(metrics, functools.partial(self._save, last=last), last)

    def _is_ending(self) -> bool:
        state = self._trainer.state
        is_out_of_epochs = self._has_epoch_ended and math.ceil(state.epoch) >= state.num_train_epochs
        return bool(self._trainer.control.should_training_stop or is_out_of_epochs)

    def _save(self, folder: Path, last: bool) -> None:
        """Saves what the Trainer's own checkpoints hold, but to `folder`, without rotation or a push to a hub."""
        trainer = self._trainer
        trainer.save_model(str(folder), _internal_call=True)
        trainer._save_optimizer_and_scheduler(str(folder))
        if hasattr(trainer, "_save_scaler"):  # From 4.49.
            trainer._save_scaler(str(folder))
        trainer._save_rng_state(str(folder))
        if trainer.args.should_save:
            stateful = [*self._stateful_callbacks(), trainer.control]
            trainer.state.stateful_callbacks = transformers.TrainerState(stateful_callbacks=stateful).stateful_callbacks
            trainer.state.save_to_json(str(folder / STATE_FILE))
            best = trainer.state.best_model_checkpoint
            is_wanted = trainer.args.load_best_model_at_end and best and not last and not self._is_current(best)
            if is_wanted and Path(best).is_dir():
                _copy_model(Path(best), folder / BEST_FOLDER)

    def _is_current(self, own_checkpoint: str) -> bool:
        return Path(own_checkpoint).name == f"checkpoint-{self._trainer.state.global_step}"

    def _stateful_callbacks(self) -> list[Any]:
        callbacks = self._trainer.callback_handler.callbacks
        return [each for each in callbacks if isinstance(each, transformers.trainer_callback.ExportableState)]

    def _restore_callbacks(self, saved: dict[str, Any]) -> None:
        """Restores counters, such as early stopping's, but not the arguments, which a fork may have changed."""
        for name, states in saved.items():
            callbacks = [each for each in self._stateful_callbacks() if type(each).__name__ == name]
            for callback, state in zip(callbacks, states if isinstance(states, list) else [states]):
                for attribute, value in state.get("attributes", {}).items():
                    setattr(callback, attribute, value)

    def _restore_best_model(self, checkpoint: Path, best: str | None) -> None:
        """Copies the best model to this run's `output_dir`. The saved path is gone, or may hold other weights."""
        args, state = self._trainer.args, self._trainer.state
        source = checkpoint if best and self._is_current(best) else checkpoint / BEST_FOLDER
        if best and args.load_best_model_at_end and source.is_dir():
            destination = Path(args.output_dir, Path(best).name)
            state.best_model_checkpoint = str(destination)
            if args.should_save:
                _copy_model(source, destination)
        else:
            state.best_model_checkpoint = None


def _copy_model(source: Path, destination: Path) -> None:
    shutil.copytree(source, destination, ignore=shutil.ignore_patterns("optimizer*"), dirs_exist_ok=True)
