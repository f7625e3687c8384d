"""Fitting what is usual for each node: its metrics' levels, their daily course, and how they move together."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.cluster import KMeans

from forewarn_alerting.models.node_anomaly.features import MIN_SAMPLES, History, Values
from forewarn_alerting.models.node_anomaly.model import SPANS, Indices
from forewarn_alerting.models.node_anomaly.train.threshold import peaks_of
from forewarn_common.durations import DAY

HOURS = 24
MAX_GROUPS = 64
MAX_NODES_FITTED_PER_GROUP = 16
MIN_DAYS = 4
"""With less history, no daily pattern is fitted."""
TRIMMED = 0.001
MIN_RELATIVE_SCALE = 0.02
"""A metric that never moved gets this share of its value as its scale."""
# These are in units of a metric's scale. A wild sample must not drag the levels along, nor overflow anything.
MIN_SPREAD, RIDGE = 0.2, 0.01
MAX_PULL, MAX_DEVIATION = 5.0, 1000.0
MAX_EXPLAINING = 3.0
"""How far a metric counts in explaining others. No relation is known beyond that, and one burst would seem shared."""
DAILY_PEAK = 3.0
"""A metric's peak on an ordinary day counts as at most this many spreads, however spiky the metric is."""
PACE = 1 / np.array(SPANS, np.float32)[:, None]


@dataclass(frozen=True)
class Baseline:
    """What is usual for each node and group of nodes. The last axis of each array but `group` is the metrics."""

    group: Indices
    centre: Values
    gain: Values
    """By node: one over a metric's scale, or 0 if it was not fitted."""
    day: Values
    """By group and hour, in units of the scale."""
    weights: Values
    """By group and span: from the deviations to themselves and to what the others leave unexplained, in spreads."""
    prototypes: list[int]
    """A typical node of each group."""


def fit(histories: Sequence[History], noise: Values, step: float) -> Baseline:
    """`noise` is each metric's smallest spread."""
    # The warnings are about metrics that a node lacks, and about fewer distinct nodes than groups.
    with warnings.catch_warnings(action="ignore"):
        centre, scale = map(np.array, zip(*map(centre_and_scale, histories), strict=True))
        # Of a metric that was always 0 on a node, only the other nodes can say what a small change is.
        scale = np.where((scale == 0) & (noise == 0), usual_scale(scale), scale)
        scale = np.maximum(scale, noise / MIN_SPREAD)
        group, prototypes = groups_of(centre, scale)
        days, weights = [], []
        for number in range(len(prototypes)):
            rows = np.flatnonzero(group == number)
            centre[rows] = np.where(np.isnan(centre[rows]), np.nanmedian(centre[rows], axis=0), centre[rows])
            scale[rows] = np.fmax(scale[rows], np.nanmedian(scale[rows], axis=0))
            scaled = scaled_members(histories, rows, centre, scale)
            days.append(_daily_pattern(scaled))
            weights.append(_weights(scaled, days[-1], step))
    return Baseline(group, as_table(centre), as_table(1 / scale), as_table(days), as_table(weights), prototypes)


def usual_scale(scale: Values) -> Values:
    """Return each metric's median scale, over the nodes on which it has one."""
    return np.asarray(np.nan_to_num(np.nanmedian(np.where(scale > 0, scale, np.nan), axis=0), nan=1e-6))


def as_table(values: ArrayLike) -> Values:
    return np.nan_to_num(np.array(values, np.float32))


def scaled_members(histories: Sequence[History], rows: Indices, centre: Values, scale: Values) -> list[History]:
    """Return enough of a group's nodes to fit it, in units of their scales."""
    chosen = rows[:: math.ceil(len(rows) / MAX_NODES_FITTED_PER_GROUP)]
    return [History(histories[i].times, (histories[i].values - centre[i]) / scale[i]) for i in chosen]


def ending_as(baseline: Baseline, histories: Sequence[History], step: float) -> Baseline:
    """Centre each node on its last level. A file that is scored has no earlier samples to bring the levels there."""
    centre, span = baseline.centre.copy(), max(SPANS) * step
    for row, history in enumerate(histories):
        times, values = history.part(int(np.searchsorted(history.times, history.times[-1] - span)))
        daily = daily_at(baseline.day, np.full(len(times), baseline.group[row]), times % DAY / 3600)
        with warnings.catch_warnings(action="ignore"):
            last = np.nanmedian(values - daily / baseline.gain[row], axis=0)
        centre[row] = np.where(np.isfinite(last), last, centre[row])
    return replace(baseline, centre=centre)


def centre_and_scale(history: History) -> tuple[Values, Values]:
    centre, scale = np.full((2, history.values.shape[1]), np.nan)
    for metric, column in enumerate(history.values.T):
        ordered = np.sort(column[~np.isnan(column)]).astype(np.float64)
        if len(ordered) >= MIN_SAMPLES / 2:
            cut = int(len(ordered) * TRIMMED) + 1
            centre[metric] = ordered[len(ordered) // 2]
            scale[metric] = max(ordered[cut:-cut].std(), MIN_RELATIVE_SCALE * abs(centre[metric]))
    return centre, scale


def groups_of(centre: Values, scale: Values) -> tuple[Indices, list[int]]:
    """Return each node's group, and each group's most typical node. With few nodes, each is a group of its own."""
    if len(centre) <= MAX_GROUPS:
        return np.arange(len(centre)), list(range(len(centre)))
    typical = np.nanmedian(scale, axis=0)
    traits = np.hstack([np.arcsinh((centre - np.nanmedian(centre, axis=0)) / typical), np.log(scale / typical)])
    traits = np.hstack([np.nan_to_num(traits), 3 * np.isnan(centre)])
    distances = KMeans(MAX_GROUPS, n_init=1, random_state=0).fit_transform(traits)
    used, group = np.unique(distances.argmin(axis=1), return_inverse=True)
    distances = np.where(group[:, None] == np.arange(len(used)), distances[:, used], np.inf)
    return group, distances.argmin(axis=0).tolist()


def _daily_pattern(histories: Sequence[History]) -> Values:
    """Return the median at each hour, as far as the earlier and the later days agree on it."""
    times, values = (np.concatenate(part) for part in zip(*histories, strict=True))
    if len(np.unique(times // 3600)) < MIN_DAYS * HOURS / 2 or np.ptp(times) < MIN_DAYS * DAY:
        return np.zeros((HOURS, values.shape[1]))
    hours, is_early = np.round(times / 3600) % HOURS, times < np.median(times)

    def pattern(rows: NDArray[np.bool_]) -> Values:
        medians = np.array([np.nanmedian(values[rows & (hours == hour)], axis=0) for hour in range(HOURS)])
        return np.asarray(np.nan_to_num(medians - np.nanmean(medians, axis=0)))

    early, late = pattern(is_early), pattern(~is_early)
    agreement = np.nan_to_num((early * late).sum(axis=0) / np.sqrt((early**2).sum(axis=0) * (late**2).sum(axis=0)))
    return np.asarray(pattern(np.full(len(times), True)) * agreement.clip(0))


def _weights(histories: Sequence[History], day: Values, step: float) -> Values:
    """Return one group's part of `Baseline.weights`."""
    width = day.shape[1]
    offsets = np.full((max(len(history.times) for history in histories), len(histories), width), np.nan, np.float32)
    for member, (times, values) in enumerate(histories):
        offsets[: len(times), member] = values - daily_at(day[None], np.zeros(len(times), np.intp), times % DAY / 3600)
    levels: Values = np.zeros((len(histories), len(SPANS), width), np.float32)
    deviations = np.empty((len(offsets), *levels.shape), np.float32)
    for index, row in enumerate(offsets):
        deviations[index], levels = deviate(row, levels)
    is_known = ~np.isnan(offsets)
    has_values = is_known.any(axis=2)
    weights = []
    # The history may hold anomalies, which must not pass for the usual spread.
    for by_member in deviations.clip(-4 * MAX_PULL, 4 * MAX_PULL).transpose(2, 1, 0, 3):
        own = by_member[has_values.T].astype(np.float64)
        # With few samples for each metric, most correlations are chance.
        precision = np.linalg.inv((own.T @ own + width * np.eye(width)) / max(len(own), 1) + RIDGE * np.eye(width))
        views = np.hstack([np.eye(width), precision / np.diag(precision)])
        sizes = np.where(np.tile(is_known.swapaxes(0, 1)[has_values.T], 2), np.abs(own @ views), np.nan)
        members = np.split(sizes, np.cumsum(has_values.sum(axis=0))[:-1])
        peaks = [peaks_of(member, history.days(step)) for member, history in zip(members, histories, strict=True)]
        spread = np.fmax(
            np.sqrt(np.nanmean(sizes**2, axis=0)), np.nanmedian(np.concatenate(peaks), axis=0) / DAILY_PEAK
        )
        weights.append(views / np.fmax(spread, MIN_SPREAD))
    return np.array(weights)


def daily_at(day: Values, groups: Indices, hours: Values) -> Values:
    hour = np.floor(hours).astype(np.intp)
    before, after = day[groups, hour % HOURS], day[groups, (hour + 1) % HOURS]
    return np.asarray(before + (hours - hour)[:, None] * (after - before))


def deviate(offsets: Values, levels: Values) -> tuple[Values, Values]:
    """Return how far each row is from its running levels, which is 0 where it is unknown, and the next levels."""
    deviations = np.where(np.isnan(offsets)[:, None], 0, offsets[:, None] - levels)
    return deviations, levels + PACE * deviations.clip(-MAX_PULL, MAX_PULL)
