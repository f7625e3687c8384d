"""What is usual: a centre and a scale for each node, and for each group of like nodes a day's course and weights."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from forewarn_alerting.models.node_anomaly.features import FEWEST_SAMPLES, History, Values
from forewarn_alerting.models.node_anomaly.model import DAY, SPANS
from forewarn_alerting.models.node_anomaly.train.cell import HOURS, STRONGEST_PULL, Normal, deviate, usual_at

MOST_GROUPS = 64
MEMBERS_HEARD = 16
FEWEST_DAYS = 4
# In units of the scale.
LEAST_SPREAD, RIDGE = 0.2, 0.01
# A metric that never moved may move by this share of itself for one unit.
LEAST_RELATIVE_SCALE = 0.02
TRIMMED = 0.001


def fit(histories: Sequence[History], noise: Values) -> tuple[Normal, list[int]]:
    """Give what is usual, and a typical node of each group. `noise` is each metric's least spread."""
    with warnings.catch_warnings():
        # Of metrics that a node lacks, and of fewer distinct nodes than groups.
        warnings.simplefilter("ignore")
        centre, scale = map(np.array, zip(*map(_centre_and_scale, histories), strict=True))
        # Of a metric that was always 0 on a node, only the other nodes can say what a small change is.
        elsewhere = np.nan_to_num(np.nanmedian(np.where(scale > 0, scale, np.nan), axis=0), nan=1e-6)
        scale = np.maximum(
            np.where((scale > 0) | np.isnan(scale) | (noise > 0), scale, elsewhere), noise / LEAST_SPREAD
        )
        group, stand_ins = _groups(centre, scale)
        members = [np.flatnonzero(group == number) for number in range(len(stand_ins))]
        for rows in members:
            centre[rows] = np.where(np.isnan(centre[rows]), np.nanmedian(centre[rows], axis=0), centre[rows])
            scale[rows] = np.fmax(scale[rows], np.nanmedian(scale[rows], axis=0))
        days, weights = [], []
        for rows in members:
            heard = rows[:: -(-len(rows) // MEMBERS_HEARD)]
            scaled = [History(histories[i].times, (histories[i].values - centre[i]) / scale[i]) for i in heard]
            days.append(_day(scaled))
            weights.append(_weights(scaled, days[-1]))
    tables = (np.nan_to_num(np.array(table, np.float32)) for table in (centre, 1 / scale, days, weights))
    return Normal(next(tables), next(tables), group, *tables), stand_ins


def _centre_and_scale(history: History) -> tuple[Values, Values]:
    centre, scale = np.full((2, history.values.shape[1]), np.nan)
    for metric, column in enumerate(history.values.T):
        ordered = np.sort(column[~np.isnan(column)]).astype(np.float64)
        if len(ordered) >= FEWEST_SAMPLES / 2:
            cut = int(len(ordered) * TRIMMED) + 1
            centre[metric] = ordered[len(ordered) // 2]
            scale[metric] = max(ordered[cut:-cut].std(), LEAST_RELATIVE_SCALE * abs(centre[metric]))
    return centre, scale


def _groups(centre: Values, scale: Values) -> tuple[NDArray[np.intp], list[int]]:
    """While there are few nodes, each is a group."""
    if len(centre) <= MOST_GROUPS:
        return np.arange(len(centre)), list(range(len(centre)))
    typical = np.nanmedian(scale, axis=0)
    traits = np.hstack([np.arcsinh((centre - np.nanmedian(centre, axis=0)) / typical), np.log(scale / typical)])
    traits = np.hstack([np.nan_to_num(traits), 3 * np.isnan(centre)])
    distances = KMeans(MOST_GROUPS, n_init=1, random_state=0).fit_transform(traits)
    used, group = np.unique(distances.argmin(axis=1), return_inverse=True)
    distances = np.where(group[:, None] == np.arange(len(used)), distances[:, used], np.inf)
    return group, distances.argmin(axis=0).tolist()


def _day(histories: Sequence[History]) -> Values:
    """Give the median at each hour, as far as the earlier and the later days agree on it."""
    times, values = (np.concatenate(part) for part in zip(*histories, strict=True))
    if len(np.unique(times // 3600)) < FEWEST_DAYS * HOURS / 2 or np.ptp(times) < FEWEST_DAYS * DAY:
        return np.zeros((HOURS, values.shape[1]))
    hours, is_early = np.round(times / 3600) % HOURS, times < np.median(times)

    def course(rows: NDArray[np.bool_]) -> Values:
        medians = np.array([np.nanmedian(values[rows & (hours == hour)], axis=0) for hour in range(HOURS)])
        return np.asarray(np.nan_to_num(medians - np.nanmean(medians, axis=0)))

    early, late = course(is_early), course(~is_early)
    agreement = np.nan_to_num((early * late).sum(axis=0) / np.sqrt((early**2).sum(axis=0) * (late**2).sum(axis=0)))
    return np.asarray(course(is_early | ~is_early) * agreement.clip(0))


def _weights(histories: Sequence[History], day: Values) -> Values:
    width = day.shape[1]
    offsets = np.full((max(len(history.times) for history in histories), len(histories), width), np.nan, np.float32)
    for member, (times, values) in enumerate(histories):
        offsets[: len(times), member] = values - usual_at(day[None], np.zeros(len(times), np.intp), times % DAY / 3600)
    levels: Values = np.zeros((len(histories), len(SPANS), width), np.float32)
    deviations = np.empty((len(offsets), *levels.shape), np.float32)
    for index, row in enumerate(offsets):
        deviations[index], levels = deviate(row, levels)
    is_known = ~np.isnan(offsets).reshape(-1, width)
    weights = []
    # The history may hold anomalies, which must not pass for the usual spread.
    for own in deviations.clip(-4 * STRONGEST_PULL, 4 * STRONGEST_PULL).reshape(-1, len(SPANS), width).swapaxes(0, 1):
        precision = np.linalg.inv(own.T.astype(np.float64) @ own / is_known.any(axis=1).sum() + RIDGE * np.eye(width))
        views = np.hstack([np.eye(width), precision / np.diag(precision)])
        spread = np.sqrt(np.nanmean(np.where(np.tile(is_known, 2), own @ views, np.nan) ** 2, axis=0))
        weights.append(views / np.fmax(spread, LEAST_SPREAD))
    return np.array(weights)
