"""Makes Syne Tune several times quicker to benchmark, without changing how it searches.

It fits 500 small trees for each suggestion, and most of that time goes on scikit-learn's checks and Python loops.
Run this module to check that the shortcut gives exactly scikit-learn's predictions.
"""

from types import SimpleNamespace

import numpy as np
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree._criterion import MSE
from sklearn.tree._splitter import BestSplitter
from sklearn.tree._tree import DepthFirstTreeBuilder, Tree


def install() -> None:
    from syne_tune.optimizer.schedulers.searchers.conformal.surrogate.surrogate_model import SurrogateModel

    GradientBoostingRegressor._fit_stages = _fit_stages
    SurrogateModel._update_candidates = _update_candidates


def _fit_stages(self, x, y, predictions, weights, random_state, *_) -> int:
    """Boosting for the quantile loss with unit weights, on scikit-learn's own tree builder."""
    (count, width), fitted = x.shape, predictions[:, 0]
    outputs, categories = np.ones(1, np.intp), np.full(width, -1, np.intp)
    splitter = BestSplitter(MSE(1, count), width, 1, 0.0, random_state, None)
    builder, share = DepthFirstTreeBuilder(splitter, 2, 1, 0.0, self.max_depth, 0.0), 100 * self.alpha / 100
    for stage in range(self.n_estimators):
        tree = Tree(width, outputs, 1, categories)
        builder.build(tree, x, -self._loss.gradient(y, fitted)[:, None], weights, None)
        leaves, residuals = tree.apply(x), y - fitted
        sizes = np.bincount(leaves, minlength=tree.node_count)
        places = sizes.cumsum() - sizes + np.ceil(share * sizes).astype(int) - 1
        tree.value[:, 0, 0] = values = residuals[np.lexsort((residuals, leaves))[places]]
        fitted += self.learning_rate * values[leaves]
        self.estimators_[stage, 0] = SimpleNamespace(tree_=tree, _validate_X_predict=lambda points, **_: points)
    return self.n_estimators


def _update_candidates(self, n_candidates: int) -> None:
    """Draws the same distribution a column at a time."""
    import pandas as pd

    columns = {
        name: each.sample(size=n_candidates, random_state=self.random_state) for name, each in self.config_space.items()
    }
    self.config_candidates = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    self.df_candidates = pd.DataFrame(columns)


def main() -> None:
    def predictions():
        rng = np.random.default_rng(0)
        for count in (5, 30, 200):
            x, y = rng.random((count, 5)).round(1), rng.random(count).round(2)
            for alpha in (0.17, 0.33, 0.5, 0.67, 0.83):
                model = GradientBoostingRegressor(loss="quantile", alpha=alpha, random_state=count)
                yield model.fit(x, y).predict(rng.random((500, 5)))

    usual = list(predictions())
    install()
    np.testing.assert_array_equal(list(predictions()), usual)
    print("The predictions are identical.")


if __name__ == "__main__":
    main()
