"""Logs a parameter that differs when the trial is resumed, which MLflow would refuse."""

import mlflow

from tunefork_trial import trials

for trial in trials():
    with trial, mlflow.start_run():
        mlflow.log_params({"x": trial.params["x"], "start": trial.step})
        for step in range(trial.step + 1, 5):
            mlflow.log_metric("loss", trial.params["x"] + 1 / step, step=step)
            trial.report(step, {"loss": trial.params["x"] + 1 / step}, lambda folder: (folder / "weights").touch())
