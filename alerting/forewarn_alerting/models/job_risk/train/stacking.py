"""Weighting the ensemble's members, by how well each predicted the jobs that it was not trained on."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from forewarn_alerting.models.job_risk.model import STAGES
from forewarn_alerting.models.job_risk.table import Floats, Indices, Mask
from forewarn_alerting.models.job_risk.train.dataset import MIN_JOBS, JobDataset
from forewarn_alerting.models.job_risk.train.members import emit_log_odds, log_odds
from forewarn_alerting.models.job_risk.train.repeats import repeats
from forewarn_alerting.training.graph import Graph

SLOPE_PENALTY = 2
"""A normal prior, with a standard deviation of 0.5, that a member is calibrated. It matters only in a short history."""
SHARE_PENALTY = 0.3
"""Members that do about as well share the weight, since which of them won in the past is partly luck."""
MIN_SHARE = 0.05
MAX_WEIGHT = 2
"""A member that was never wrong would get an infinite weight."""


class Pool(NamedTuple):
    """How members' log-odds are added up. Each field has a row for each stage."""

    weights: Floats
    biases: Floats = np.zeros((len(STAGES), 1))
    stretches: Floats = np.zeros((len(STAGES), 1))
    """The share by which positive odds are raised. Cautious members understate high risks, and alerts go by those."""

    def predict(self, each: Floats, stages: Indices) -> Floats:
        odds = (log_odds(each) * self.weights[stages]).sum(axis=1, keepdims=True) + self.biases[stages]
        return np.asarray(expit(odds + self.stretches[stages] * np.maximum(odds, 0)))

    def emit(self, graph: Graph, each: str) -> str:
        weighted = graph.op("Mul", emit_log_odds(graph, each), graph.by_stage(self.weights))
        odds = graph.op("Add", graph.op("ReduceSum", weighted, np.array([1])), graph.by_stage(self.biases))
        extra = graph.op("Mul", graph.op("Relu", odds), graph.by_stage(self.stretches))
        return graph.op("Sigmoid", graph.op("Add", odds, extra))


def stack(odds: Floats, data: JobDataset, folds: Indices, is_broad: Mask) -> Pool:
    """`odds` has each member's log-odds from cross-validation. Those that are `is_broad` start with equal shares."""
    prior = is_broad / is_broad.sum()
    stages = [_stack_stage(odds[own], data.part(own), folds[own], prior) for own in data.by_stage(MIN_JOBS)]
    return Pool(*map(np.vstack, zip(*stages, strict=True)))


def _stack_stage(odds: Floats, data: JobDataset, folds: Indices, prior: Floats) -> tuple[Floats, float, float]:
    counts, latest = data.fold_weights(folds), folds == folds.max()
    shares = _shares(odds, data.failed, counts, folds, prior)
    combined = odds @ shares[:, None]
    latest |= not data.part(latest).has_enough(MIN_JOBS)
    bias, scale = _logistic(combined, data.failed, data.stands_for * latest, np.zeros_like(folds))
    # The members are calibrated on all jobs, and a few bursts can sway the latest. So each has half the say.
    bias, scale = bias / 2, (scale + 1) / 2
    halves = np.hstack([np.minimum(scale * combined + bias, 0), np.maximum(scale * combined + bias, 0)])
    counts = counts * (repeats(data) == 1)  # What raises the others' risk comes on top.
    upper_slope = _logistic(halves, data.failed, counts, np.zeros_like(folds), SLOPE_PENALTY / len(data), 1)[-1]
    return scale * shares, bias, max(upper_slope - 1, 0.0)


def _shares(odds: Floats, failed: Floats, counts: Floats, folds: Indices, prior: Floats) -> Floats:
    """Calibrate each member first, which flattens one that knows nothing. Its noise would drown the others."""
    penalty = SLOPE_PENALTY / len(odds)
    slopes = np.array([_logistic(each[:, None], failed, counts, folds, penalty, 1)[-1] for each in odds.T])
    calibrated = odds * slopes
    # In the units of the loss's curvature, so that it is as strong where the signal is weak as where it is not.
    penalty = SHARE_PENALTY * calibrated.var(axis=0).max() * failed.var()
    weights = slopes * _logistic(calibrated, failed, counts, folds, penalty, prior)[-len(prior) :]
    effects = weights * odds.std(axis=0)
    weights[effects < MIN_SHARE * effects.sum()] = 0
    return np.asarray(weights / weights.sum()) if weights.any() else prior


def _logistic(
    odds: Floats, failed: Floats, weights: Floats, folds: Indices, penalty: float = 0, prior: Floats | float = 0
) -> Floats:
    """Return a bias for each fold, then coefficients that are not negative. scikit-learn cannot bound them.

    With one bias, members would be blamed for the way in which the failure rate drifts from fold to fold.
    """
    count = folds.max() + 1
    columns, weights = np.hstack([np.eye(count)[folds], odds]), weights / weights.sum()

    def loss_and_gradient(fit: Floats) -> tuple[float, Floats]:
        scores, excess = columns @ fit, np.append(np.zeros(count), fit[count:] - prior)
        loss = weights @ (np.logaddexp(0, scores) - failed * scores) + penalty * excess @ excess
        return loss, columns.T @ (weights * (expit(scores) - failed)) + 2 * penalty * excess

    bounds = [(None, None)] * count + [(0, MAX_WEIGHT)] * odds.shape[1]
    return np.asarray(minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds, tol=1e-11).x)
