"""What the three programs in this folder train: a small network on scikit-learn's digits."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier


def train(layers, lr, batch_size=None, scale=False, epochs=9, **optimizer):
    images, labels = load_digits(return_X_y=True)
    train_x, val_x, train_y, val_y = train_test_split(images / 16 if scale else images, labels, random_state=0)
    model = MLPClassifier(layers, learning_rate_init=lr, batch_size=batch_size or "auto", random_state=0, **optimizer)
    for epoch in range(1, epochs + 1):
        model.partial_fit(train_x, train_y, classes=range(10))
        print(f"epoch={epoch} val_accuracy={model.score(val_x, val_y):.4f}")
