"""Trains a small network on scikit-learn's digits. It knows nothing of Tunefork: it only prints its accuracy."""

import argparse

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=1e-3)
parser.add_argument("--layers", type=int, default=1)
parser.add_argument("--units", type=int, default=64)
parser.add_argument("--optimizer", default="adam")
parser.add_argument("--momentum", type=float, default=0.9)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

images, labels = load_digits(return_X_y=True)
train_x, val_x, train_y, val_y = train_test_split(images / 16, labels, test_size=0.3, random_state=0)
model = MLPClassifier(
    hidden_layer_sizes=[args.units] * args.layers,
    solver=args.optimizer,
    learning_rate_init=args.lr,
    momentum=args.momentum,
    batch_size=32,
    random_state=args.seed,
)
for epoch in range(1, 28):
    model.partial_fit(train_x, train_y, classes=range(10))
    print(f"epoch={epoch} val_accuracy={model.score(val_x, val_y):.4f}")
print(f"weights={sum(layer.size for layer in model.coefs_)}")
