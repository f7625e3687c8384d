"""The probability that series reach a limit in time, and the time that is left. docs/forecasts.md has the method."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.rules.forecast.history import BATCH, Window
from forewarn_alerting.rules.forecast.pauses import chance_of_resuming
from forewarn_alerting.rules.forecast.trends import (
    MIN_SAMPLES,
    Drift,
    RecentTrends,
    estimate_drift,
    estimate_recent_trends,
)
from forewarn_alerting.series.table import Floats
from forewarn_common.durations import DAY

WINDOW_IN_HORIZONS = 12
MAX_JOB_HORIZON = DAY
"""Longer horizons are those of storage, which has no phase of loading, and rests for nights and weekends."""

MIN_DRIFT_SAMPLES = 4
MIN_DRIFT_HORIZONS = 0.4
STALL_HORIZONS = 0.55
"""The chance that growth resumes falls by a factor of e while a series stalls for this many horizons."""

MIN_TREND_SAMPLES = 12
# Growth is projected at most this many times as far as it has lasted, and less on few samples.
MAX_REACH = 12
SAMPLES_PER_REACH = 5
MAX_AGES = 2.5
"""A job's is projected at most this many times its age, since growth from its very start is mostly loading."""
TREND_SIGMAS = 5
"""A recent rate is significant when it is this many standard errors above zero."""
RATE_UNCERTAINTY = 1 / 3
"""The share by which even an exactly known recent rate is expected to change."""
MIN_OVERRIDING_SPAN = 0.2
"""A shorter span can cap the rate of longer ones if it is at least this share of the longest."""

# A rise between two samples is part of loading if it is this far above the noise, and this share of the way left.
LOADING_SIGMAS, MIN_RISE = 7, 1 / 20
MIN_LOADING = 1 / 8
"""In horizons. Loading that is over sooner is one step."""
LOADING_REACH = 1.2
"""At the default confidence, this warns when what is left is no more than what has been loaded."""

NEAR_HORIZONS = 3
"""Pauses are not looked for in a series that has more time left than this."""

MIN_CYCLES = 2
FALL_SIGMAS = 8
# Shares of the deepest fall: peaks this near the top are alike, and a fall this deep ends a cycle.
NEAR_TOP = 1 / 4
FALLEN = 1 / 2
# A cycle may outdo those before it by this share of the room that they left.
OVERSHOOT = 1 / 3

_erfc = np.vectorize(math.erfc, otypes=[float])


class Predictions(NamedTuple):
    probability: Floats
    time_left: Floats
    """Infinite for a series that is not approaching the limit."""
    rate: Floats
    acceleration: Floats


def predict(times: Floats, values: Floats, limit: float, horizon: float, lookback: float) -> Predictions:
    """Estimate whether each row will rise to `limit` within `horizon` seconds of its last sample."""
    window_share = lookback / horizon / WINDOW_IN_HORIZONS
    parts = []
    for first in range(0, len(times), BATCH):
        some_times, some_values = times[first : first + BATCH], values[first : first + BATCH]
        with np.errstate(all="ignore"):
            window = Window(some_times - some_times[:, -1:], some_values - some_values[:, -1:])
            parts.append(_predict_batch(window, limit - some_values[:, -1], horizon, window_share))
    return Predictions(*np.concatenate(parts, axis=1))


def _predict_batch(window: Window, gap: Floats, horizon: float, window_share: float) -> Predictions:
    """`window_share` is the rule's window divided by the default. A shorter window projects trends further."""
    drift, recent = estimate_drift(window, horizon * max(window_share, 1)), estimate_recent_trends(window, horizon)
    every = np.arange(len(gap))
    smooth = (recent.span <= horizon / 2) & ~np.isnan(recent.level)
    level = np.where(smooth.any(axis=1), recent.level[every, (smooth * recent.samples).argmax(axis=1)], 0)
    smooth_gap = np.maximum(gap - level, gap / 2)

    long = _from_drift(window, drift, recent, smooth_gap, horizon)
    short = _from_recent_trends(window, drift, recent, smooth_gap, horizon, boldness=max(1 / window_share, 1))
    # Where a horizon has few samples, the drift's own steps show every rise and pause.
    is_fine = (-MIN_SAMPLES * window.times[:, -2] <= horizon) & (horizon < MAX_JOB_HORIZON)
    rising = np.flatnonzero(is_fine & (-window.values[:, -2] > _least_rise(window, gap)))
    if len(rising):
        loading = _from_loading(window.rows(rising), gap[rising], horizon)
        is_surer = loading.probability > short.probability[rising]
        for column, own in zip(short, loading, strict=True):
            column[rising[is_surer]] = own[is_surer]
    probability = np.maximum(long.probability, short.probability)
    outpaces = (short.probability > 0.5) & (short.rate > (1 + RATE_UNCERTAINTY) * long.rate)
    _, time_left, rate, acceleration = np.where(outpaces | (short.probability > long.probability), short, long)

    near = np.flatnonzero(is_fine & (gap > 0) & ((time_left < NEAR_HORIZONS * horizon) | (probability > 0.1)))
    if len(near):
        resumes = chance_of_resuming(window.rows(near), rate[near], gap[near], horizon)
        probability[near] *= resumes
        time_left[near] /= resumes
        rate[near] *= resumes

    at_risk = np.flatnonzero((gap > 0) & (time_left < np.inf))
    purged = at_risk[_is_regularly_purged(window.rows(at_risk), gap[at_risk], horizon)]
    probability[purged], time_left[purged] = 0, np.inf
    probability[gap <= 0], time_left[gap <= 0] = 1, 0
    return Predictions(probability, time_left, rate, acceleration)


def _from_drift(window: Window, drift: Drift, recent: RecentTrends, gap: Floats, horizon: float) -> Predictions:
    ahead = np.minimum(horizon, window.age)
    stalled = (recent.ceiling < np.minimum(drift.rate, gap / ahead)[:, None]) & (recent.span <= horizon)
    resumes = np.exp(-np.where(stalled, recent.span, 0).max(axis=1) / (STALL_HORIZONS * ahead))
    known = (window.count >= MIN_DRIFT_SAMPLES) & (window.age >= MIN_DRIFT_HORIZONS * horizon)
    probability = np.where(known, resumes * _first_passage(gap, drift.rate * ahead, drift.variance * ahead), 0)
    # With no drift, half of all walks have covered the gap by this time.
    wandering = np.where(probability > 0.1, (gap / 0.6745) ** 2 / drift.variance, np.inf)
    time_left = np.minimum(np.where(drift.rate > 0, gap / drift.rate, np.inf), wandering) / resumes
    approaching = known & ((window.age >= horizon) | (probability > 0.1))
    acceleration = np.where(recent.span[:, -1] > 0, recent.acceleration[:, -1], 0)
    return Predictions(
        probability, np.where(approaching, time_left, np.inf), np.nan_to_num(drift.rate * resumes), acceleration
    )


def _from_recent_trends(
    window: Window, drift: Drift, recent: RecentTrends, gap: Floats, horizon: float, boldness: float
) -> Predictions:
    reach = np.minimum(recent.samples / SAMPLES_PER_REACH, MAX_REACH) * recent.span
    if horizon < MAX_JOB_HORIZON:
        reach = np.minimum(reach, MAX_AGES * window.age[:, None])
    ahead = np.minimum(horizon, boldness * reach)
    wander = np.sqrt(drift.earlier_variance[:, None] / recent.span)
    error = np.hypot(recent.error, wander)
    overriding = recent.span >= MIN_OVERRIDING_SPAN * np.minimum(window.age, horizon)[:, None]
    ceiling = np.minimum.accumulate(np.where(overriding, recent.ceiling + 2 * wander, np.inf), axis=1)
    rate = np.where(ceiling < recent.slowest, ceiling, recent.rate)
    # An acceleration is expected to go on for as long as it has been seen.
    speeding = np.minimum(ahead, recent.span)
    rise = rate * ahead + recent.acceleration * speeding * (ahead - speeding / 2)
    significant = (recent.slowest > TREND_SIGMAS * error) & (rate > 0) & (rise > 0) & (recent.span <= horizon)
    significant &= window.count[:, None] >= MIN_TREND_SAMPLES
    scores = np.where(significant, (rise - gap[:, None]) / np.hypot(error * ahead, RATE_UNCERTAINTY * rise), -np.inf)
    best = np.arange(len(gap)), scores.argmax(axis=1)
    # The slowest rate keeps the probability cautious, but would promise more time than is left.
    rate = np.where((recent.acceleration == 0) & (recent.median <= ceiling), recent.median, rate)
    rate, acceleration = rate[best], recent.acceleration[best]
    time_left = 2 * gap / (rate + np.sqrt(rate**2 + 2 * np.maximum(acceleration, 0) * gap))
    probability = _normal_cdf(scores[best])
    # A negligible probability must not replace the drift's time left and rate.
    return Predictions(np.where(probability > 0.01, probability, 0), time_left, rate, acceleration)


def _from_loading(window: Window, gap: Floats, horizon: float) -> Predictions:
    """Each row has just risen. One that is loading its data, in a ramp or in steps, may add as much again."""
    times, every = window.times, np.arange(len(gap))
    lowest = np.where(times >= -horizon, window.values, np.inf).argmin(axis=1)
    values = np.where(times >= times[every, lowest, None], window.values, np.nan)
    rises = np.diff(values) > _least_rise(window, gap)[:, None]
    first = every, rises.argmax(axis=1)
    lasted, grown = -times[first], -values[first]
    is_loading = ~(values > 0).any(axis=1) & (lasted > np.maximum(MIN_LOADING * horizon, -times[:, -3]))
    rise, rate = LOADING_REACH * grown, grown / lasted
    probability = _normal_cdf(np.where(is_loading, (rise - gap) / (RATE_UNCERTAINTY * rise), -np.inf))
    return Predictions(np.where(probability > 0.01, probability, 0), gap / rate, rate, np.zeros(len(gap)))


def _least_rise(window: Window, gap: Floats) -> Floats:
    return np.asarray(np.maximum(LOADING_SIGMAS * window.noise, MIN_RISE * gap))


def _first_passage(gap: Floats, rise: Floats, variance: Floats) -> Floats:
    """Return the probability that a Brownian motion with this mean and variance at its end touches `gap` on the way."""
    spread = np.maximum(np.sqrt(variance), 1e-9 * np.abs(gap))
    # Where the exponent would overflow, the term that it belongs to is negligible.
    reflected = np.exp(np.minimum(2 * rise * gap / spread**2, 700)) * _normal_cdf(-(gap + rise) / spread)
    return np.asarray(np.nan_to_num(np.minimum(_normal_cdf((rise - gap) / spread) + reflected, 1)))


def _is_regularly_purged(window: Window, gap: Floats, horizon: float) -> NDArray[np.bool_]:
    """Find the series that have twice fallen from a peak safely under the limit, and have not passed that peak."""
    values = window.values
    every, columns = np.arange(len(gap)), np.arange(values.shape[1])
    highest = np.maximum.accumulate(values, axis=1)
    falls = highest - values
    depth = falls.max(axis=1)
    top = highest[every, _last(falls >= FALLEN * depth[:, None])]

    room = gap - top
    high = values >= (top - np.minimum(NEAR_TOP * depth, room))[:, None]
    low = values <= (top - FALLEN * depth)[:, None]
    latest_high, latest_low = (np.maximum.accumulate(side * columns, axis=1) for side in (high, low))
    ends = low[:, 1:] & (latest_high > latest_low)[:, :-1]
    first, last = ends.argmax(axis=1), _last(ends)
    # Peaks that climb, as those of a leak under a garbage collector, are a trend of their own.
    climb = (top - highest[every, first]) / (window.times[every, last] - window.times[every, first])
    allowed = top + np.minimum(NEAR_TOP * depth, OVERSHOOT * room)
    is_cyclic = (np.count_nonzero(ends, axis=1) >= MIN_CYCLES) & (depth > FALL_SIGMAS * window.noise)
    return np.asarray(is_cyclic & (climb * horizon < room) & (allowed > 0))


def _last(marks: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.asarray(marks.shape[1] - 1 - marks[:, ::-1].argmax(axis=1))


def _normal_cdf(scores: Floats) -> Floats:
    return np.asarray(_erfc(-scores / math.sqrt(2)) / 2)
