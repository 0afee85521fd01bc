"""A real trainer that is in no table: two hidden layers on noisy digits, with warm-up and cosine decay."""

import math
from pathlib import Path

import numpy as np

from tunefork_trial import trials

EPOCHS, BATCH, UNITS, TRAINING_IMAGES = 24, 20, 384, 1200
Arrays = dict[str, np.ndarray]


def new_state(seed: int) -> Arrays:
    rng, shapes = np.random.default_rng(seed), [(64, UNITS), (UNITS, UNITS), (UNITS, 10)]
    weights = {
        f"w{depth}": rng.normal(0, math.sqrt(2 / each[0]), each).astype("f4") for depth, each in enumerate(shapes)
    }
    return weights | {f"v{depth}": np.zeros(each, "f4") for depth, each in enumerate(shapes)}


def forward(state: Arrays, images: np.ndarray, mask=1.0) -> list[np.ndarray]:
    """Each layer's input, and then the logarithm of each class's probability."""
    layers = [images]
    for depth in range(2):
        layers.append(np.maximum(layers[-1] @ state[f"w{depth}"], 0) * mask)
    logits = layers[-1] @ state["w2"]
    logits -= logits.max(axis=1, keepdims=True)
    return [*layers, logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))]


@np.errstate(all="ignore")
def train_epoch(state: Arrays, data: Arrays, params: dict, epoch: int) -> float:
    """Returns the validation loss."""
    rng, batches, kept = np.random.default_rng(epoch), TRAINING_IMAGES // BATCH, 1 - params["dropout"]
    for index, batch in enumerate(rng.permutation(TRAINING_IMAGES).reshape(batches, BATCH)):
        progress = (epoch - 1 + (index + 1) / batches) / EPOCHS
        rate = params["lr"] * min(progress / (params["warmup"] + 1e-9), 1) * (1 + math.cos(math.pi * progress)) / 2
        mask = (rng.random((BATCH, UNITS), "f4") < kept).astype("f4") / kept
        images = data["images"][batch] + params["jitter"] * rng.standard_normal((BATCH, 64), "f4")
        *layers, log_chances = forward(state, images, mask)
        error = (np.exp(log_chances) - np.eye(10, dtype="f4")[data["labels"][batch]]) / BATCH
        for depth in (2, 1, 0):
            weights, velocity = state[f"w{depth}"], state[f"v{depth}"]
            velocity *= 1 - params["one_minus_momentum"]
            velocity += layers[depth].T @ error + params["weight_decay"] * weights
            if depth:
                error = error @ weights.T * (layers[depth] > 0) * mask
            weights -= rate * velocity
    log_chances = forward(state, data["images"][TRAINING_IMAGES:])[-1]
    return -float(log_chances[np.arange(len(log_chances)), data["labels"][TRAINING_IMAGES:]].mean())


def train(trial, data: Arrays) -> None:
    state = dict(np.load(trial.checkpoint / "state.npz")) if trial.checkpoint else new_state(trial.seed)
    for epoch in range(trial.step + 1, EPOCHS + 1):
        loss = train_epoch(state, data, trial.params, epoch)
        trial.report(epoch, {"loss": loss}, save=lambda folder: np.savez(folder / "state.npz", **state))


if __name__ == "__main__":
    digits = dict(np.load(Path("digits.npz")))
    for each in trials():
        with each:
            train(each, digits)
