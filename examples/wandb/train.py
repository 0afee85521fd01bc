"""Trains a small network on scikit-learn's digits. It is written for a W&B sweep, and knows nothing of Tunefork."""

import wandb
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

wandb.login()
defaults = {"epochs": 9, "layers": [64], "optimizer": {"name": "adam", "lr": 1e-3}}
with wandb.init(project="digits", config=defaults) as run:
    config = run.config
    images, labels = load_digits(return_X_y=True)
    train_x, val_x, train_y, val_y = train_test_split(images / 16, labels, random_state=0)
    optimizer = {"solver": config.optimizer["name"], "learning_rate_init": config.optimizer["lr"]}
    model = MLPClassifier(config.layers, batch_size=32, random_state=0, **optimizer)
    for _ in range(config.epochs):
        model.partial_fit(train_x, train_y, classes=range(10))
        run.log({"train/loss": model.loss_, "val/accuracy": model.score(val_x, val_y)})
