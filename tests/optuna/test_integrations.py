"""The pruning callbacks of optuna-integration, with the real libraries."""

import optuna
import pytest
from optuna.trial import TrialState

from tunefork.optuna import optimize


def rate_of(trial):
    """Only the first trial learns quickly."""
    return trial.suggest_float("rate", 0.25, 0.3) / 10**trial.number


def data():
    import numpy as np

    x = np.random.default_rng(0).normal(size=(200, 4)).astype("float32")
    return x, x.sum(axis=1)


def with_xgboost(trial):
    import xgboost
    from optuna_integration import XGBoostPruningCallback

    rows, history = xgboost.DMatrix(*data()), {}
    callbacks = [XGBoostPruningCallback(trial, "valid-rmse")]
    options = {"evals": [(rows, "valid")], "evals_result": history, "callbacks": callbacks, "verbose_eval": False}
    xgboost.train({"eta": rate_of(trial)}, rows, 16, **options)
    return history["valid"]["rmse"][-1]


def with_lightgbm(trial):
    import lightgbm

    params = {"learning_rate": rate_of(trial), "metric": "l2", "verbosity": -1}
    callbacks = [optuna.integration.LightGBMPruningCallback(trial, "l2")]
    history = lightgbm.cv(params, lightgbm.Dataset(*data()), 16, nfold=2, stratified=False, callbacks=callbacks)
    return history["valid l2-mean"][-1]


def with_lightning(trial):
    import lightning
    import torch
    from optuna_integration import PyTorchLightningPruningCallback

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weights = torch.nn.Parameter(torch.zeros(4))

        def training_step(self, batch):
            return ((batch[0] @ self.weights - batch[1]) ** 2).mean()

        def validation_step(self, batch):
            self.log("loss", self.training_step(batch))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), rate_of(trial))

    rows = torch.utils.data.DataLoader(list(zip(*data(), strict=True)), batch_size=200)
    callback = PyTorchLightningPruningCallback(trial, "loss")
    trainer = lightning.Trainer(max_epochs=16, callbacks=[callback], logger=False, enable_checkpointing=False)
    trainer.fit(Model(), rows, rows)
    callback.check_pruned()
    return trainer.callback_metrics["loss"]


@pytest.mark.parametrize(
    "objective",
    [with_lightgbm, *(pytest.param(each, marks=pytest.mark.extended) for each in (with_xgboost, with_lightning))],
)
def test_a_pruning_callback_prunes_the_slow_trials(objective, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = optimize(objective, n_trials=5, pruner="asha")

    assert study.best_trial.number == 0 and list(study.best_trial.intermediate_values) == list(range(16))
    assert study.best_value == study.best_trial.intermediate_values[15]
    assert study.trials[-1].state is TrialState.PRUNED and study.trials[-1].last_step < 15
