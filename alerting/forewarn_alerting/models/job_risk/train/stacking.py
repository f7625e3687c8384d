"""Weighing the members on jobs that came after those they learnt from. The same fit calibrates the risk."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from forewarn_alerting.models.job_risk.model import STAGES
from forewarn_alerting.models.job_risk.table import Floats
from forewarn_alerting.models.job_risk.train.examples import FEWEST_JOBS, Examples
from forewarn_alerting.models.job_risk.train.z_scores import emit_log_odds, log_odds
from forewarn_alerting.training.graph import Graph

# Members that do about as well share the weight, since which of them won in one slice is largely luck.
SHARING = 0.1
LEAST_SHARE = 0.08
# A slice in which one member is never wrong would give it an infinite weight.
MOST_WEIGHT = 2


class Stack:
    """For each stage, a logistic regression on the members' log-odds, with no negative weight.

    If no member helps, the first stands alone.
    """

    def __init__(self, predictions: Floats, later: Examples) -> None:
        odds, stages, fits = log_odds(predictions), later.column("stage"), []
        for stage in range(len(STAGES)):
            own = stages == stage if later.part(stages == stage).has_enough(FEWEST_JOBS) else stages >= 0
            fits.append(_fit(odds[own], later.part(own)))
        self._biases, self._weights = np.array(fits)[:, :1], np.array(fits)[:, 1:]

    @property
    def shares(self) -> Floats:
        """A row for each member, and a column for each stage."""
        return np.asarray((self._weights / np.maximum(self._weights.sum(axis=1, keepdims=True), 1e-9)).T)

    def predict(self, predictions: Floats, examples: Examples) -> Floats:
        stages = examples.column("stage").astype(int)
        odds = (log_odds(predictions) * self._weights[stages]).sum(axis=1, keepdims=True)
        return np.asarray(expit(odds + self._biases[stages]))

    def emit(self, graph: Graph, predictions: str) -> str:
        weighed = graph.op("Mul", emit_log_odds(graph, predictions), graph.by_stage(self._weights))
        total = graph.op("ReduceSum", weighed, np.array([1]))
        return graph.op("Sigmoid", graph.op("Add", total, graph.by_stage(self._biases)))


def _fit(odds: Floats, later: Examples) -> Floats:
    """Give the bias, then the members' weights. One that would add only a sliver gets none."""
    kept = np.ones(odds.shape[1], bool)
    while True:
        shares = kept * _regression(odds * kept, later.failed, later.weight, SHARING)[1:]
        effects = shares * odds.std(axis=0)
        if not (slivers := kept & (effects < LEAST_SHARE * effects.sum())).any():
            break
        kept &= ~slivers
    shares = shares / shares.sum() if shares.any() else np.eye(len(shares))[0]
    # The members are calibrated on the earlier jobs, and a few bursts can sway the later. So each has half the say.
    bias, scale = (_regression(odds @ shares[:, None], later.failed, later.stands_for, 0) + np.array([0, 1])) / 2
    return np.append(bias, scale * shares)


def _regression(odds: Floats, failed: Floats, weights: Floats, penalty: float) -> Floats:
    columns, weights = np.column_stack([np.ones(len(odds)), odds]), weights / weights.sum()

    def loss(fit: Floats) -> tuple[float, Floats]:
        scores, held = columns @ fit, penalty * np.append(0, fit[1:])
        value = weights @ (np.logaddexp(0, scores) - failed * scores) + held @ fit
        return value, columns.T @ (weights * (expit(scores) - failed)) + 2 * held

    bounds = [(None, None)] + [(0, MOST_WEIGHT)] * odds.shape[1]
    return np.asarray(minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x)
