"""Fitting a classifier and the likeness to labelled jobs, and joining them in one file."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.models.application.features import MEAN, USED, Rows, feature_names, features_of
from forewarn_alerting.models.application.model import CELLS_IN_BATCH, KIND, Card, Metric
from forewarn_alerting.models.application.train.examples import SHARES, Examples
from forewarn_alerting.models.application.train.likeness import Likeness, typical
from forewarn_alerting.training.graph import Graph

_FURTHEST = 8.0
_HIDDEN_SHARES = (0.1, 0.6)


def _network(*layers: int) -> MLPClassifier:
    return MLPClassifier(layers, alpha=0.1, learning_rate_init=0.003, max_iter=120, tol=1e-3, random_state=0)


# Of two that do equally well, the first is kept.
CANDIDATES: dict[str, Callable[[], Any]] = {
    "random forest": lambda: RandomForestClassifier(
        150, criterion="entropy", max_leaf_nodes=300, class_weight="balanced", random_state=0
    ),
    "linear model": lambda: LogisticRegression(class_weight="balanced", max_iter=200),
    "one-layer MLP": lambda: _network(64),
    "deep MLP": lambda: _network(128, 64, 32),
}


class Lesson:
    """Labelled jobs, in the form that classifiers learn from."""

    def __init__(self, jobs: Examples) -> None:
        names, classes = np.unique(jobs.labels, return_inverse=True)
        self.classes: list[str] = names.tolist()
        self._metrics = [_metric(name, jobs, jobs.views[0, :, i, MEAN]) for i, name in enumerate(jobs.metrics)]
        rows = self._rows(jobs.views)
        is_seen = ~np.isnan(rows).all(axis=1)
        share, job = (index.ravel()[is_seen] for index in np.indices(jobs.views.shape[:2]))
        rows = rows[is_seen]
        self._likeness = Likeness(rows, classes[job], job, np.array(SHARES)[share] >= 0.5)
        self._centre = typical(rows)
        self._spread = np.maximum(np.where(np.isnan(rows), self._centre, rows).std(axis=0), 0.1)
        # Each view once more with some metrics hidden, so that missing ones do not mislead.
        chance = np.random.default_rng(0)
        hidden = chance.random((len(rows), len(self._metrics))) < chance.uniform(*_HIDDEN_SHARES, (len(rows), 1))
        self._gappy = np.where(hidden.repeat(len(USED), axis=1), np.nan, rows)
        self._inputs, self._targets = self._encoded(np.vstack([rows, self._gappy])), np.tile(classes[job], 2)

    def fit(self, candidate: str) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # It is judged on later jobs all the same.
            return CANDIDATES[candidate]().fit(self._inputs, self._targets)

    def inputs(self, statistics: Floats) -> Rows:
        """Give a classifier's rows: the USED statistics of each metric, then a flag for each that is missing."""
        return self._encoded(self._rows(statistics))

    def export(self, candidate: str, classifier: Any, check: Floats) -> bytes:
        """Give the ONNX file, if it agrees on the statistics in `check`. Raises ExportError."""
        names = feature_names([metric.name for metric in self._metrics])
        graph = Graph(names)
        is_unknown = graph.op("IsNaN", FEATURES)
        scaled = graph.op("Div", graph.op("Sub", FEATURES, self._centre), self._spread)
        values = graph.op("Clip", graph.op("Where", is_unknown, 0.0, scaled), -_FURTHEST, _FURTHEST)
        flags = graph.pick(graph.op("Cast", is_unknown, to=TensorProto.FLOAT), range(0, len(names), len(USED)))
        chances = graph.estimator(classifier, graph.op("Concat", values, flags, axis=1))
        count = max(1, 2 * CELLS_IN_BATCH // len(names))
        rows = np.vstack([self._rows(check)[:count], self._gappy[:count]])
        outputs = {
            "probabilities": (chances, classifier.predict_proba(self._encoded(rows))),
            "distances": (self._likeness.add_to(graph), self._likeness.distances(rows)),
        }
        card = Card(kind=KIND, classes=self.classes, metrics=self._metrics, classifier=candidate)
        return graph.checked(card, {FEATURES: rows}, outputs)

    def _rows(self, statistics: Floats) -> Rows:
        return features_of(statistics.reshape(-1, *statistics.shape[-2:]), [metric.scale for metric in self._metrics])

    def _encoded(self, rows: Rows) -> Rows:
        values = np.nan_to_num((rows - self._centre) / self._spread).clip(-_FURTHEST, _FURTHEST)
        return np.hstack([values, np.isnan(rows[:, :: len(USED)])], dtype=np.float32)


def _metric(name: str, jobs: Examples, means: Floats) -> Metric:
    sizes, is_known = abs(means[abs(means) > 0]), ~np.isnan(means)
    usual = {
        str(label): tuple(np.percentile(means[is_known & (jobs.labels == label)], (5, 95)).tolist())
        for label in np.unique(jobs.labels[is_known])
    }
    return Metric(name=name, scale=0.3 * np.percentile(sizes, 10) if len(sizes) else 1, usual=usual)
