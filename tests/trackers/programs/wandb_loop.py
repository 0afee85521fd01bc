"""Changes its config, which W&B would refuse. Every other trial leaves its run open."""

import contextlib

import wandb

from tunefork_trial import trials

for trial in trials():
    run = wandb.init()
    with trial, run if trial.number % 2 else contextlib.nullcontext():
        wandb.config.x = str(wandb.config.x)
        for step in range(trial.step + 1, 5):
            wandb.log({"loss": trial.params["x"] + 1 / step}, step=step)
            trial.report(step, {"loss": trial.params["x"] + 1 / step}, lambda folder: (folder / "weights").touch())
