"""The members of the failure ensemble. Each is fitted when made, and can write itself into a graph."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor

from forewarn_alerting.models.job_risk.model import STAGES
from forewarn_alerting.models.job_risk.table import Floats
from forewarn_alerting.models.job_risk.train.examples import Examples
from forewarn_alerting.models.job_risk.train.trees import BoostedTrees
from forewarn_alerting.models.job_risk.train.z_scores import ZScores
from forewarn_alerting.training.graph import Graph


class Member(Protocol):
    def predict(self, examples: Examples) -> Floats:
        """Give the probabilities of failure."""

    def emit(self, graph: Graph) -> str:
        """Give the same, as a value with one column."""


Learner = Callable[[Examples], Member]


class Recency:
    """The mean of some recent failure rates. It has nothing to learn, and so nothing to learn wrongly."""

    rates: tuple[str, ...] = ("kin_fast_rate", "kin_slow_rate", "user_limit_rate", "user_size_rate", "user_daily_rate")

    def __init__(self, examples: Examples) -> None:
        pass

    def predict(self, examples: Examples) -> Floats:
        return np.asarray(examples.columns(self.rates).mean(axis=1, dtype=float))

    def emit(self, graph: Graph) -> str:
        return graph.op("ReduceMean", graph.features(self.rates), np.array([1]))


class Similarity(Recency):
    rates = ("similar_rate",)


class Trees:
    def __init__(self, examples: Examples) -> None:
        self._trees = BoostedTrees(examples, examples.failed.astype(int), 200)

    def predict(self, examples: Examples) -> Floats:
        return self._trees.predict(examples)[:, 1]

    def emit(self, graph: Graph) -> str:
        return graph.pick(self._trees.emit(graph), [1])


class Linear:
    """A logistic regression on all the features."""

    def __init__(self, examples: Examples) -> None:
        self._scores = ZScores(examples)
        self._fit = LogisticRegression(C=100 / len(examples), max_iter=60)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._fit.fit(self._scores.of(examples), examples.failed, examples.weight)

    def predict(self, examples: Examples) -> Floats:
        return np.asarray(self._fit.predict_proba(self._scores.of(examples))[:, 1])

    def emit(self, graph: Graph) -> str:
        return graph.op("Sigmoid", graph.linear(self._scores.emit(graph), self._fit.coef_.T, self._fit.intercept_))


class Autoencoder:
    """It learns to redraw jobs that succeeded. The worse it redraws a job, the less that is like them."""

    def __init__(self, examples: Examples) -> None:
        self._scores = ZScores(examples)
        successes = self._scores.of(examples.part(examples.failed == 0).sample(15_000))
        self._network = MLPRegressor(
            hidden_layer_sizes=(32, 8, 32), learning_rate_init=0.003, max_iter=12, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._network.fit(successes, successes)
        self._to_risk = LogisticRegression().fit(self._log_error(examples), examples.failed, examples.weight)

    def predict(self, examples: Examples) -> Floats:
        return np.asarray(self._to_risk.predict_proba(self._log_error(examples))[:, 1])

    def emit(self, graph: Graph) -> str:
        scores = value = self._scores.emit(graph)
        for layer, (weights, bias) in enumerate(zip(self._network.coefs_, self._network.intercepts_, strict=True)):
            value = graph.linear(graph.op("Relu", value) if layer else value, weights, bias)
        misses = graph.op("Sub", value, scores)
        error = graph.op("Log", graph.op("Add", graph.op("ReduceSumSquare", misses, np.array([1])), 1.0))
        return graph.op("Sigmoid", graph.linear(error, self._to_risk.coef_.T, self._to_risk.intercept_))

    def _log_error(self, examples: Examples) -> Floats:
        scores = self._scores.of(examples)
        return np.asarray(np.log1p(((self._network.predict(scores) - scores) ** 2).sum(axis=1, keepdims=True)))


class ByStage:
    """One member for each stage, since what tells most changes once a job has started."""

    def __init__(self, learn: Learner, examples: Examples) -> None:
        parts = [examples.part(examples.column("stage") == stage) for stage in range(len(STAGES))]
        self._members = [learn(part if part.has_enough() else examples) for part in parts]

    def predict(self, examples: Examples) -> Floats:
        stages, predictions = examples.column("stage"), np.empty(len(examples))
        for stage in np.unique(stages):
            predictions[stages == stage] = self._members[int(stage)].predict(examples.part(stages == stage))
        return predictions

    def emit(self, graph: Graph) -> str:
        each = graph.op("Concat", *(member.emit(graph) for member in self._members), axis=1)
        return graph.op("ReduceSum", graph.op("Mul", each, graph.by_stage(np.eye(len(STAGES)))), np.array([1]))


ALWAYS: dict[str, Learner] = {
    "recency rates": Recency,
    "similar jobs": Similarity,
    "logistic regression": partial(ByStage, Linear),
    "boosted trees": partial(ByStage, Trees),
    "autoencoder": Autoencoder,
}
