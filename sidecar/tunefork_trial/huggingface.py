"""`attach(trainer)` makes a Hugging Face Trainer report, stop, save and resume as a trial."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable

from transformers import TrainerCallback, TrainerState
from transformers.trainer_callback import ExportableState

from tunefork_trial.framework import Evaluations, Optimizers, is_in_study, wrap


def attach(trainer: Any) -> None:
    """Call before `trainer.train()`. Each evaluation is then a step. Outside a study it does nothing."""
    if not is_in_study():
        return
    if trainer.args.eval_strategy == "no":
        raise ValueError('Tunefork reports evaluations, so TrainingArguments needs eval_strategy="epoch" or "steps"')
    callback = _Tunefork(trainer)
    trainer.add_callback(callback)
    wrap(trainer, "train", callback.train)
    wrap(trainer, "_load_optimizer_and_scheduler", callback.load_optimizer)
    wrap(trainer, "_maybe_log_save_evaluate", callback.after_step)


class _Tunefork(TrainerCallback):  # type: ignore[misc]
    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._evaluations = Evaluations()
        self._metrics: dict[str, Any] = {}
        self._has_evaluated = False

    @property
    def _optimizers(self) -> Optimizers:
        return [(self._trainer.optimizer, [self._trainer.lr_scheduler])]

    def train(self, train: Callable[..., Any], resume_from_checkpoint: Any = None, *args: Any, **options: Any) -> Any:
        checkpoint = self._evaluations.trial.checkpoint
        return train(str(checkpoint) if checkpoint else resume_from_checkpoint, *args, **options)

    def load_optimizer(self, load: Callable[..., None], checkpoint: str | None) -> None:
        self._evaluations.note_built(self._optimizers)
        load(checkpoint)

    def on_train_begin(self, *args: Any, **others: Any) -> None:
        self._evaluations.note_built(self._optimizers)
        self._evaluations.apply_fork(self._optimizers)

    def on_log(self, *args: Any, logs: dict[str, Any], **others: Any) -> None:
        self._metrics.update(logs)

    def on_evaluate(self, *args: Any, metrics: dict[str, Any], **others: Any) -> None:
        self._metrics.update(metrics)
        self._has_evaluated = True

    def after_step(self, log_save_evaluate: Callable[..., None], *args: Any, **options: Any) -> None:
        """`on_evaluate` is too early: more data sets may follow, and a plateau schedule has yet to step."""
        self._has_evaluated = False
        log_save_evaluate(*args, **options)
        if self._has_evaluated:
            metrics, self._metrics = self._metrics, {}
            self._evaluations.report(metrics, self._save, last=self._trainer.control.should_training_stop)

    def _save(self, folder: Path) -> None:
        """What the Trainer's own checkpoints hold, but in our folder, and neither rotated nor pushed to a hub."""
        trainer = self._trainer
        trainer.save_model(str(folder), _internal_call=True)
        trainer._save_optimizer_and_scheduler(str(folder))
        trainer._save_scaler(str(folder))
        trainer._save_rng_state(str(folder))
        if trainer.args.should_save:
            callbacks = [*trainer.callback_handler.callbacks, trainer.control]
            stateful = [each for each in callbacks if isinstance(each, ExportableState)]
            trainer.state.stateful_callbacks = TrainerState(stateful_callbacks=stateful).stateful_callbacks
            trainer.state.save_to_json(str(folder / "trainer_state.json"))
