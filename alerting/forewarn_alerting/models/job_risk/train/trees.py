"""Boosted trees on examples, with the settings that all of the job models share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from forewarn_alerting.models.job_risk.table import Floats, Matrix
from forewarn_alerting.models.job_risk.train.examples import Examples
from forewarn_alerting.training.graph import Graph

LEVELS = 48
# A tree's threshold lies midway between two levels. On this grid, ONNX's 32 bits hold it exactly.
GRID = 1 << 16


class BoostedTrees:
    """Small trees on few features each, since a history has far fewer bursts than jobs."""

    def __init__(self, examples: Examples, targets: NDArray[Any], trees: int, quantile: float | None = None) -> None:
        """Without a `quantile`, the targets are classes."""
        self._names = examples.varying_features()
        settings = {
            "max_iter": trees,
            "learning_rate": min(8 / trees, 0.15),
            "max_leaf_nodes": 12,
            "min_samples_leaf": int(np.clip(len(examples) // 100, 10, 150)),
            "max_features": 0.15,
            "l2_regularization": 10,
            "early_stopping": False,
            "random_state": 0,
        }
        self._is_classifier = quantile is None
        self.estimator = (
            HistGradientBoostingClassifier(**settings)
            if self._is_classifier
            else HistGradientBoostingRegressor(loss="quantile", quantile=quantile, **settings)
        )
        # Weighted quantiles take longer than all the rest.
        weights = examples.weight if self._is_classifier else None
        self.estimator.fit(_levelled(examples.columns(self._names)), targets, sample_weight=weights)

    def predict(self, examples: Examples) -> Floats:
        """Give a column for each class, or one for the quantile."""
        matrix = examples.columns(self._names)
        predicted = self.estimator.predict_proba(matrix) if self._is_classifier else self.estimator.predict(matrix)
        return np.asarray(predicted).reshape(len(matrix), -1)

    def emit(self, graph: Graph) -> str:
        return graph.estimator(self.estimator, graph.features(self._names))


def _levelled(matrix: Matrix) -> Matrix:
    """Round each column to the nearest of a few of its values. scikit-learn's own binning is slow with weights."""
    levelled = np.empty(matrix.shape, np.float32, order="F")
    for column, result in zip(matrix.T, levelled.T, strict=True):
        known = np.sort(column[column == column])
        levels = np.unique(np.round(known[np.linspace(0, len(known) - 1, LEVELS).astype(int)] * GRID) / GRID)
        nearest = np.searchsorted((levels[1:] + levels[:-1].astype(float)) / 2, column)
        result[:] = np.where(column == column, levels[nearest], np.nan)
    return levelled
