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
AGE_REACH = 3 / 4
"""A job's growth is trusted for this share of its age. Growth that began with the job is mostly loading, which ends."""
PEAK_HORIZONS = 2
"""For how long a job's peak is remembered."""

MIN_DRIFT_SAMPLES = 4
MIN_DRIFT_HORIZONS = 0.4
STALL_HORIZONS = 0.55
"""The chance that growth resumes falls by a factor of e while a series stalls for this many horizons."""

MIN_TREND_SAMPLES = 12
# Growth is projected at most this many times as far as it has lasted, and less on few samples.
MAX_REACH = 12
SAMPLES_PER_REACH = 5
TREND_SIGMAS = 5
"""A recent rate is significant when it is this many standard errors above zero."""
RATE_UNCERTAINTY = 1 / 3
"""The share by which even an exactly known recent rate is expected to change."""
MIN_OVERRIDING_SPAN = 0.2
"""A shorter span can cap the rate of longer ones if it is at least this share of the longest."""

START_UP_SAMPLES, START_UP_AGE = 8, 1 / 3
"""What a job loads in its first samples, or in this share of its life, says nothing of what is to come."""
STEP_SAMPLES = 3
"""One step may be spread over this many samples."""
LOADING_SIGMAS = 10
BESIDE_STEP = 1 / 4
"""A job is loading only if it has gained this share of the way left without its largest step."""
LOADING_REACH = 1.2
"""At the default confidence, this warns when what is left is no more than what has been loaded."""

PAUSE_RATE = 1 / 2
"""A series pauses while it grows at under this share of its estimated rate, and too slowly to reach the limit."""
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
    boldness = max(1 / window_share, 1)
    short = _from_recent_trends(window, drift, recent, smooth_gap, horizon, boldness)
    # Where a horizon has few samples, the drift's own steps show every rise and pause.
    is_fine = (-MIN_SAMPLES * window.times[:, -2] <= horizon) & (horizon < MAX_JOB_HORIZON) & (gap > 0)
    # No other series can have gained enough to matter.
    if len(grown := np.flatnonzero(is_fine & (np.ptp(window.values, axis=1) > gap / 3))):
        loading = _from_loading(window.rows(grown), gap[grown], horizon)
        is_surer = loading.probability > short.probability[grown]
        for column, own in zip(short, loading, strict=True):
            column[grown[is_surer]] = own[is_surer]
    probability = np.maximum(long.probability, short.probability)
    outpaces = (short.probability > 0.5) & (short.rate > (1 + RATE_UNCERTAINTY) * long.rate)
    _, time_left, rate, acceleration = np.where(outpaces | (short.probability > long.probability), short, long)

    near = np.flatnonzero(is_fine & ((time_left < NEAR_HORIZONS * horizon) | (probability > 0.1)))
    if len(near):
        heights, room = _regained(window.rows(near), gap[near], horizon)
        reach = np.minimum(boldness * AGE_REACH * heights.age, horizon)
        resumes = chance_of_resuming(heights, rate[near], np.clip(PAUSE_RATE * rate[near], 0, room / reach), horizon)
        # A young job must be fast enough to arrive within its reach. If it is not, its time left still holds.
        in_time = chance_of_resuming(heights, rate[near], room / reach, horizon)
        probability[near] *= np.where(reach < horizon, np.minimum(in_time, resumes), resumes)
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
    """A job that is loading its data, in a ramp or in steps, may add as much again as its peak has lately gained."""
    peaks = _peaks(window, horizon)
    top, age = peaks[:, -1], window.age
    start_up = np.maximum(START_UP_AGE * age, np.minimum(-START_UP_SAMPLES * window.times[:, -2], horizon / 8))
    span = np.minimum(age - start_up, horizon)
    gained, room = top - Window(window.times, peaks).at(-span[:, None])[:, 0], gap - top
    beside_step = top - peaks[:, 0] - (peaks[:, STEP_SAMPLES:] - peaks[:, :-STEP_SAMPLES]).max(axis=1, initial=0)
    is_loading = (span > 0) & (room > 0) & (beside_step >= BESIDE_STEP * room)
    is_loading &= np.minimum(gained, beside_step) > LOADING_SIGMAS * window.noise
    rise, rate = LOADING_REACH * gained, gained / span
    probability = _normal_cdf(np.where(is_loading, (rise - room) / (RATE_UNCERTAINTY * rise), -np.inf))
    return Predictions(np.where(probability > 0.01, probability, 0), room / rate, rate, np.zeros(len(gap)))


def _peaks(window: Window, horizon: float) -> Floats:
    """Return each sample's highest value so far, counting from the oldest sample whose peak is remembered."""
    is_recent = window.times >= -PEAK_HORIZONS * horizon
    first = np.take_along_axis(window.values, is_recent.argmax(axis=1)[:, None], axis=1)
    return np.maximum.accumulate(np.where(is_recent, window.values, first), axis=1)


def _regained(window: Window, gap: Floats, horizon: float) -> tuple[Window, Floats]:
    """A job that takes back memory which it has freed is not growing. Put its peaks in place of its values and gap."""
    peaks = _peaks(window, horizon)
    top = peaks[:, -1]
    has_fallen = (top > FALL_SIGMAS * window.noise) & (top < gap)
    heights = np.where(has_fallen[:, None], peaks - top[:, None], window.values)
    return Window(window.times, heights), gap - has_fallen * top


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
