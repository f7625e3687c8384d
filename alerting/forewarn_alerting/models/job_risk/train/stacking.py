"""Weighting the ensemble's members, by how well each predicted the jobs that it was not trained on."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from forewarn_alerting.models.job_risk.model import STAGES
from forewarn_alerting.models.job_risk.table import Floats, Indices, Mask
from forewarn_alerting.models.job_risk.train.dataset import MIN_JOBS, JobDataset

SLOPE_PENALTY = 2
"""A normal prior, with a standard deviation of 0.5, that a member is calibrated. It matters only in a short history."""
SHARE_PENALTY = 0.3
"""Members that do about as well share the weight, since which of them won in the past is partly luck."""
MIN_SHARE = 0.05
MAX_WEIGHT = 2
"""A member that was never wrong would get an infinite weight."""


def stack(odds: Floats, data: JobDataset, folds: Indices, is_broad: Mask) -> tuple[Floats, Floats]:
    """Return the biases and the members' weights, with a row for each stage.

    `odds` has each member's log-odds from cross-validation. The members that are `is_broad` start with equal shares.
    """
    biases, weights = np.empty((len(STAGES), 1)), np.empty((len(STAGES), odds.shape[1]))
    for stage in range(len(STAGES)):
        own = data.stage == stage
        if not data.part(own).has_enough(MIN_JOBS):
            own[:] = True
        shares = _shares(odds[own], data.part(own), folds[own], is_broad / is_broad.sum())
        if data.part(latest := own & (folds == folds.max())).has_enough(MIN_JOBS):
            own = latest
        combined = odds[own] @ shares[:, None]
        bias, scale = _logistic(combined, data.failed[own], data.stands_for[own], np.zeros(own.sum(), np.intp))
        # The members are calibrated on all jobs, and a few bursts can sway the latest. So each has half the say.
        biases[stage], weights[stage] = bias / 2, (scale + 1) / 2 * shares
    return biases, weights


def _shares(odds: Floats, data: JobDataset, folds: Indices, prior: Floats) -> Floats:
    """Calibrate each member first, which flattens one that knows nothing. Its noise would drown the others."""
    # Each fold counts twice as much as the one before. The first is mostly of users whose past is not known yet.
    penalty, counts = SLOPE_PENALTY / len(data), data.weight * 2**folds
    slopes = np.array([_logistic(each[:, None], data.failed, counts, folds, penalty, 1)[-1] for each in odds.T])
    calibrated = odds * slopes
    # In the units of the loss's curvature, so that it is as strong where the signal is weak as where it is not.
    penalty = SHARE_PENALTY * calibrated.var(axis=0).max() * data.failed.var()
    weights = slopes * _logistic(calibrated, data.failed, counts, folds, penalty, prior)[-len(prior) :]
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
