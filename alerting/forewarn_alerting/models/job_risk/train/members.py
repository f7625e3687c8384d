"""The estimators of the job models. Each is fitted when it is made, and can write itself into an ONNX graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor

from forewarn_alerting.models.job_risk.model import STAGES
from forewarn_alerting.models.job_risk.table import Floats, Matrix
from forewarn_alerting.models.job_risk.train.dataset import JobDataset
from forewarn_alerting.training.graph import Graph

RECENT_RATES = ("kin_fast_rate", "kin_slow_rate", "user_limit_rate", "user_size_rate", "user_daily_rate")
SIGNS_OF_FAILURE = (
    *("_rate", "_excess", "_failed_share", "_timeout_share", "_out_of_memory_share"),
    *("_last_failed", "_bad_days", "_failed_of_started", "_overran"),
)
"""The endings of the features that count other jobs' failures."""
LEARNING_RATES = (0.01, 0.025, 0.05)
"""By stage. The less is known of a job, the sooner the trees learn only the history's accidents."""
MIN_WAITING_LEAF = 1 / 30
"""As a share of the rows. Little but their burst tells waiting jobs apart, so a leaf must hold many bursts."""
MAX_Z_SCORE = 5.0
MIN_PROBABILITY = 0.002
"""No probability is believed to be nearer than this to 0 or 1."""
MAX_C = 0.005
"""With a hundred features, a short history needs a strong penalty."""
RECENT_SCALE = 10.0
"""A column that is scaled up by this much all but escapes the penalty."""
MIN_LEAF = 10
BINS = 48
GRID = 1 << 16
"""A tree's threshold lies midway between two bins' values. On this grid, ONNX's 32 bits hold it exactly."""


class Member(Protocol):
    """A member of the job-failure ensemble."""

    def predict(self, data: JobDataset) -> Floats:
        """Return the probabilities of failure, as one column."""

    def emit(self, graph: Graph) -> str:
        """Add the same computation to the graph, and return its output."""


FitMember = Callable[[JobDataset], Member]


def log_odds(probabilities: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(logit(probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)))


def emit_log_odds(graph: Graph, probabilities: str) -> str:
    clipped = graph.op("Clip", probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return graph.op("Log", graph.op("Div", clipped, graph.op("Sub", 1.0, clipped)))


class Scaler:
    """Standardizes the features for a linear model or a network. Rates become log-odds first, and NaN the mean."""

    def __init__(self, data: JobDataset) -> None:
        names = data.varying_features()
        self._rates = [name for name in names if name.endswith("_rate")]
        self._others = [name for name in names if name not in self._rates]
        matrix = self._unscaled(data)
        self._mean, self._std = np.nanmean(matrix, axis=0), np.maximum(np.nanstd(matrix, axis=0), 0.01)

    def transform(self, data: JobDataset) -> Matrix:
        scores = (self._unscaled(data) - self._mean) / self._std
        return np.asarray(np.nan_to_num(scores).clip(-MAX_Z_SCORE, MAX_Z_SCORE))

    def emit(self, graph: Graph) -> str:
        rates, others = graph.features(self._rates), graph.features(self._others)
        is_unknown = graph.op("IsNaN", graph.op("Concat", rates, others, axis=1))
        unscaled = graph.op("Concat", emit_log_odds(graph, rates), others, axis=1)
        scores = graph.op("Div", graph.op("Sub", unscaled, self._mean), self._std)
        return graph.op("Clip", graph.op("Where", is_unknown, 0.0, scores), -MAX_Z_SCORE, MAX_Z_SCORE)

    def _unscaled(self, data: JobDataset) -> Matrix:
        return np.hstack([log_odds(data.columns(self._rates)), data.columns(self._others)])


class BoostedTrees:
    """Small trees on few features each, since a history has far fewer bursts than jobs.

    They predict one column for a `quantile`, one for the probability of True if the targets are bool, and otherwise
    one for each class.
    """

    def __init__(
        self, data: JobDataset, targets: NDArray[Any], trees: int, quantile: float | None = None, **changes: Any
    ) -> None:
        """`changes` are to scikit-learn's settings."""
        self._names = data.varying_features()
        self._is_binary = targets.dtype == bool
        settings = {
            "max_iter": trees,
            "learning_rate": min(8 / trees, 0.15),
            "max_leaf_nodes": 12,
            "min_samples_leaf": int(np.clip(len(data) // 100, MIN_LEAF, 150)),
            "max_features": 0.15,
            "l2_regularization": 10,
            "early_stopping": False,
            "random_state": 0,
        } | changes
        matrix = _binned(data.columns(self._names))
        if quantile is None:
            self.estimator = HistGradientBoostingClassifier(**settings).fit(matrix, targets.astype(int), data.weight)
            self._predict = self.estimator.predict_proba
        else:  # With no weights, since weighted quantiles take longer than all the rest.
            self.estimator = HistGradientBoostingRegressor("quantile", quantile=quantile, **settings)
            self._predict = self.estimator.fit(matrix, targets).predict

    def predict(self, data: JobDataset) -> Floats:
        predicted = np.asarray(self._predict(data.columns(self._names))).reshape(len(data), -1)
        return predicted[:, 1:] if self._is_binary else predicted

    def emit(self, graph: Graph) -> str:
        predicted = graph.estimator(self.estimator, graph.features(self._names))
        return graph.pick(predicted, [1]) if self._is_binary else predicted


def rising_trees(data: JobDataset, signs: tuple[str, ...], **settings: Any) -> BoostedTrees:
    """Predict `failed`, with a chance that never falls as a feature rises whose name ends with one of `signs`."""
    rising = [int(name.endswith(signs)) for name in data.varying_features()]
    return BoostedTrees(data, data.failed == 1, 160, max_leaf_nodes=6, monotonic_cst=rising, **settings)


def _failure_trees(data: JobDataset) -> BoostedTrees:
    stage = data.stage.max()
    settings = {} if stage else {"min_samples_leaf": max(int(MIN_WAITING_LEAF * len(data)), MIN_LEAF)}
    return rising_trees(data, SIGNS_OF_FAILURE, learning_rate=LEARNING_RATES[stage], **settings)


def _binned(matrix: Matrix) -> Matrix:
    """Round each column to the nearest of a few of its values. scikit-learn's own binning is slow with weights."""
    binned = np.empty(matrix.shape, np.float32, order="F")
    for column, result in zip(matrix.T, binned.T, strict=True):
        known = np.sort(column[~np.isnan(column)])
        levels = np.unique(np.round(known[np.linspace(0, len(known) - 1, BINS).astype(int)] * GRID) / GRID)
        nearest = np.searchsorted((levels[1:] + levels[:-1].astype(float)) / 2, column)
        result[:] = np.where(np.isnan(column), np.nan, levels[nearest])
    return binned


class MeanRate:
    """The mean of some features that are failure rates. It has nothing to fit, and so cannot overfit."""

    def __init__(self, rates: Sequence[str]) -> None:
        self._rates = rates

    def predict(self, data: JobDataset) -> Floats:
        return np.asarray(data.columns(self._rates).mean(axis=1, dtype=float, keepdims=True))

    def emit(self, graph: Graph) -> str:
        return graph.op("ReduceMean", graph.features(self._rates), np.array([1]))


class Logistic:
    """A logistic regression on all the features. Its penalty draws it towards the recency rates, and not a constant."""

    def __init__(self, data: JobDataset) -> None:
        self._scaler, self._recent = Scaler(data), MeanRate(RECENT_RATES)
        self._fit = LogisticRegression(C=min(100 / len(data), MAX_C), max_iter=100)
        self._fit.fit(self._columns(data), data.failed, data.weight)

    def predict(self, data: JobDataset) -> Floats:
        return np.asarray(self._fit.predict_proba(self._columns(data))[:, 1:])

    def emit(self, graph: Graph) -> str:
        recent = graph.op("Mul", emit_log_odds(graph, self._recent.emit(graph)), RECENT_SCALE)
        columns = graph.op("Concat", self._scaler.emit(graph), recent, axis=1)
        return graph.op("Sigmoid", graph.linear(columns, self._fit.coef_.T, self._fit.intercept_))

    def _columns(self, data: JobDataset) -> Matrix:
        recent = RECENT_SCALE * log_odds(self._recent.predict(data))
        return np.hstack([self._scaler.transform(data), recent], dtype=np.float32)


class Autoencoder:
    """Learns to reconstruct jobs that succeeded. The larger its error on a job, the less that job is like them."""

    def __init__(self, data: JobDataset) -> None:
        self._scaler = Scaler(data)
        successes = self._scaler.transform(data.part(data.failed == 0).sample(15_000))
        network = MLPRegressor(hidden_layer_sizes=(32, 8, 32), learning_rate_init=0.003, max_iter=12, random_state=0)
        self._network = network.fit(successes, successes)
        self._to_risk = LogisticRegression().fit(self._log_error(data), data.failed, data.weight)

    def predict(self, data: JobDataset) -> Floats:
        return np.asarray(self._to_risk.predict_proba(self._log_error(data))[:, 1:])

    def emit(self, graph: Graph) -> str:
        scores = value = self._scaler.emit(graph)
        for layer, (weights, bias) in enumerate(zip(self._network.coefs_, self._network.intercepts_, strict=True)):
            value = graph.linear(graph.op("Relu", value) if layer else value, weights, bias)
        residuals = graph.op("Sub", value, scores)
        error = graph.op("Log", graph.op("Add", graph.op("ReduceSumSquare", residuals, np.array([1])), 1.0))
        return graph.op("Sigmoid", graph.linear(error, self._to_risk.coef_.T, self._to_risk.intercept_))

    def _log_error(self, data: JobDataset) -> Floats:
        scores = self._scaler.transform(data)
        return np.asarray(np.log1p(((self._network.predict(scores) - scores) ** 2).sum(axis=1, keepdims=True)))


class ByStage:
    """One member for each stage, since which features matter changes once a job has started."""

    def __init__(self, fit: FitMember, data: JobDataset) -> None:
        self._members = [fit(data.part(rows)) for rows in data.by_stage()]

    def predict(self, data: JobDataset) -> Floats:
        predictions = np.empty((len(data), 1))
        for stage in np.unique(data.stage):
            predictions[data.stage == stage] = self._members[stage].predict(data.part(data.stage == stage))
        return predictions

    def emit(self, graph: Graph) -> str:
        each = graph.op("Concat", *(member.emit(graph) for member in self._members), axis=1)
        return graph.op("ReduceSum", graph.op("Mul", each, graph.by_stage(np.eye(len(STAGES)))), np.array([1]))


MEMBERS: dict[str, FitMember] = {
    "recency rates": lambda _: MeanRate(RECENT_RATES),
    "similar jobs": lambda _: MeanRate(["similar_rate"]),
    "logistic regression": partial(ByStage, Logistic),
    "boosted trees": partial(ByStage, _failure_trees),
    "autoencoder": Autoencoder,
}
NARROW_MEMBERS = ("similar jobs", "autoencoder")
"""Each looks at one thing that the others also see, so it has no weight until it has earned some."""
