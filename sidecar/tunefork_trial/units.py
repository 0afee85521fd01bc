"""Turning a framework's progress into steps of the Study's `resource.unit`."""

from __future__ import annotations

from typing import NamedTuple

EPOCHS, OPTIMIZER_STEPS, EVALUATIONS = "epochs", "optimizer steps", "evaluations"


class Progress(NamedTuple):
    """How far a training has come."""

    optimizer_steps: int
    # The optimiser steps of a full training, or infinity if the framework cannot tell.
    total_optimizer_steps: float
    # With the fraction of the current epoch. None if the framework cannot tell how long an epoch is.
    epochs: float | None


def choose_scale(unit: str | None, last_step: float | None, first: Progress) -> str:
    """What a trial's steps count, given its progress at the first evaluation."""
    name = (unit or "").lower()
    if name in ("epoch", "epochs") and first.epochs is not None:
        return EPOCHS
    if name in ("step", "steps", "global_step"):
        # "step" is also the default unit, so `resource.max` may be a number of evaluations. The nearer by ratio wins.
        evaluations = first.total_optimizer_steps / max(first.optimizer_steps, 1)
        if last_step is None or last_step**2 >= evaluations * first.total_optimizer_steps:
            return OPTIMIZER_STEPS
    return EVALUATIONS


def step_at(progress: Progress, scale: str, previous: float) -> float:
    if scale == EPOCHS and progress.epochs is not None:
        return progress.epochs
    return progress.optimizer_steps if scale == OPTIMIZER_STEPS else previous + 1
