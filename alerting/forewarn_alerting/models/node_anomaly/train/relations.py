"""Fitting nodes whose metrics follow their jobs.

Jobs take each metric through its whole range every day, so a fault shows only in how the metrics go together.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from forewarn_alerting.models.node_anomaly.features import DEFAULT_STEP, History, Values
from forewarn_alerting.models.node_anomaly.model import SPANS, Indices
from forewarn_alerting.models.node_anomaly.train.baseline import (
    as_table,
    centre_and_scale,
    groups_of,
    scaled_members,
    usual_scale,
)
from forewarn_alerting.models.node_anomaly.train.threshold import MIN_PEAK, stretches_in

STEADY_SAMPLES, RAMP_SAMPLES = 4, 3
MOVED_SHARE, FEWEST_MOVED, ENOUGH_MOVED = 0.2, 2, 6
"""A job starts or ends where so many metrics step by a standard deviation, from one steady level to another."""
KNEE = 0.3
"""From this share of its scale on, a metric counts by its logarithm. One job's I/O can be 100 times another's."""
NOISE = 0.02
"""However closely a relation held, it is unremarkable for a metric to be off by this share of its value."""
UNRULY_SHARE = 0.1


@dataclass(frozen=True)
class Relations:
    """How the metrics of each group of nodes go together. Each metric is first taken as asinh(value / knee)."""

    knees: Values
    group: Indices
    centre: Values
    gain: Values
    """By node: one over a metric's scale, or 0 if it was not fitted."""
    weights: Values
    """By group: from the deviations to how far each metric is out of step with the others, in spreads."""
    prototypes: list[int]
    """A typical node of each group."""
    leeway: Values
    """By metric: what its result is divided by."""


def follows_jobs(histories: Sequence[History], step: float) -> bool:
    """Return whether most nodes saw a job start or end for each stretch of their history."""
    # Finely sampled, a step is a slope.
    strides = [stride for stride in (1, 4, 16, 64) if stride == 1 or stride * step <= DEFAULT_STEP]
    changes = [max(_job_changes(history.values[::stride]) for stride in strides) for history in histories]
    return bool(np.median(np.divide(changes, [stretches_in(history.days(step)) for history in histories])) >= 1)


def _job_changes(values: Values) -> int:
    apart = STEADY_SAMPLES + RAMP_SAMPLES
    if len(values) < apart + STEADY_SAMPLES:
        return 0
    with warnings.catch_warnings(action="ignore"):
        moving = values[:, np.nanstd(values, axis=0) > 0]
        windows = sliding_window_view(moving / np.nanstd(moving, axis=0), STEADY_SAMPLES, axis=0)
    low, high = np.fmin.reduce(windows, axis=2), np.fmax.reduce(windows, axis=2)
    has_stepped = np.fmax(low[apart:] - high[:-apart], low[:-apart] - high[apart:]) > 1
    is_change = has_stepped.sum(axis=1) >= np.clip(MOVED_SHARE * moving.shape[1], FEWEST_MOVED, ENOUGH_MOVED)
    return int((is_change[1:] & ~is_change[:-1]).sum())


def fit_relations(histories: Sequence[History], leeway: Values) -> Relations:
    # The warnings are about metrics that a node lacks, and about fewer distinct nodes than groups.
    with warnings.catch_warnings(action="ignore"):
        _, sizes = map(np.array, zip(*map(centre_and_scale, histories), strict=True))
        knees = as_table(KNEE * usual_scale(sizes))
        histories = [History(times, np.arcsinh(values / knees)) for times, values in histories]
        # Unlike medians, means keep the relations.
        centre = np.where(np.isnan(sizes), np.nan, [np.nanmean(values, axis=0) for _, values in histories])
        scale = np.hypot([np.nanstd(values, axis=0) for _, values in histories], NOISE)
        group, prototypes = groups_of(centre, scale)
        weights = []
        for number in range(len(prototypes)):
            rows = np.flatnonzero(group == number)
            scale[rows] = np.nanmedian(scale[rows], axis=0)
            scaled = np.concatenate([values for _, values in scaled_members(histories, rows, centre, scale)])
            weights.append(_whitening(scaled, NOISE / scale[rows[0]]))
        # A file that is scored has no earlier samples to bring the level to where the history ended.
        last = np.array([np.nanmean(values[-max(SPANS) :], axis=0) for _, values in histories])
    gain = np.where(np.isnan(centre), 0, 1 / scale)
    centre = np.where(np.isnan(last), centre, last)
    return Relations(knees, group, as_table(centre), as_table(gain), as_table(weights), prototypes, leeway)


def leeway_for(peaks: Values) -> Values:
    """Go by each metric's peaks in held-out stretches. One that new jobs often put out of step would drown the rest."""
    return as_table(np.maximum(np.quantile(peaks, 1 - UNRULY_SHARE, axis=0) / MIN_PEAK, 1))


def _whitening(scaled: Values, noise: Values) -> Values:
    """Return the weights that leave metrics uncorrelated, and each as like itself as can be.

    To predict each from all others would not do: a fault that moves two copies of one metric leaves both explained.
    """
    is_known, filled = (~np.isnan(scaled)).astype(np.float64), np.nan_to_num(scaled).astype(np.float64)
    covariance = filled.T @ filled / np.maximum(is_known.T @ is_known, 1)
    # Where values are missing, the pairs may contradict each other.
    variances, directions = np.linalg.eigh(covariance)
    covariance = directions * np.abs(variances) @ directions.T + np.diag(np.nan_to_num(noise, nan=1) ** 2)
    variances, directions = np.linalg.eigh(covariance)
    return np.asarray(directions / np.sqrt(variances) @ directions.T)
