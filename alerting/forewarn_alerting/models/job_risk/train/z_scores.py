"""The features as a linear model or a network needs them: rates as log-odds, and all on one scale."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from forewarn_alerting.models.job_risk.table import Matrix
from forewarn_alerting.models.job_risk.train.examples import Examples
from forewarn_alerting.training.graph import Graph

FARTHEST = 5.0
SUREST = 0.002
"""No probability is believed beyond this."""


def log_odds(probabilities: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(logit(probabilities.clip(SUREST, 1 - SUREST)))


def emit_log_odds(graph: Graph, probabilities: str) -> str:
    clipped = graph.op("Clip", probabilities, SUREST, 1 - SUREST)
    return graph.op("Log", graph.op("Div", clipped, graph.op("Sub", 1.0, clipped)))


class ZScores:
    """What is unknown is taken to be average."""

    def __init__(self, examples: Examples) -> None:
        names = examples.varying_features()
        self._rates = [name for name in names if name.endswith("_rate")]
        self._others = [name for name in names if name not in self._rates]
        matrix = self._unscaled(examples)
        self._mean, self._spread = np.nanmean(matrix, axis=0), np.maximum(np.nanstd(matrix, axis=0), 0.01)

    def of(self, examples: Examples) -> Matrix:
        scores = (self._unscaled(examples) - self._mean) / self._spread
        return np.asarray(np.nan_to_num(scores).clip(-FARTHEST, FARTHEST))

    def emit(self, graph: Graph) -> str:
        rates, others = graph.features(self._rates), graph.features(self._others)
        is_unknown = graph.op("IsNaN", graph.op("Concat", rates, others, axis=1))
        unscaled = graph.op("Concat", emit_log_odds(graph, rates), others, axis=1)
        scores = graph.op("Div", graph.op("Sub", unscaled, self._mean), self._spread)
        return graph.op("Clip", graph.op("Where", is_unknown, 0.0, scores), -FARTHEST, FARTHEST)

    def _unscaled(self, examples: Examples) -> Matrix:
        return np.hstack([log_odds(examples.columns(self._rates)), examples.columns(self._others)])
