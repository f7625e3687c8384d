"""Joining the long and the short view into the probability of reaching a limit in time."""

from typing import NamedTuple

import numpy as np

from forewarn_alerting.rules.forecast.cycles import is_held_by_cycles
from forewarn_alerting.rules.forecast.drift import Drift, estimate_drift, first_passage
from forewarn_alerting.rules.forecast.pace import Pace, estimate_pace
from forewarn_alerting.rules.forecast.past import Floats, Past, normal_cdf

WINDOW_IN_HORIZONS = 12
# Enough rows to make numpy's overhead small, and few enough to stay in the CPU's cache.
BATCH = 500

LONG_VIEW_SAMPLES = 4
LONG_VIEW_AGE = 0.4
"""In horizons."""
PATIENCE = 0.55
"""The horizons of stall over which the chance that growth resumes falls by e."""

SHORT_VIEW_SAMPLES = 12
# Growth is projected at most this many times as far as it has lasted, and less on few samples.
MOST_REACH = 12
SAMPLES_PER_REACH = 5
SIGNIFICANT = 5
"""The standard errors above zero at which a recent rate is believed."""
WAVERING = 1 / 3
"""The share by which even an exactly known recent rate is expected to change."""
TELLING = 0.2
"""The share of the longest stretch that a shorter one must span to outdate it."""


class Outlook(NamedTuple):
    probability: Floats
    time_left: Floats
    """Infinite for a series that is not on its way to the limit."""
    rate: Floats
    acceleration: Floats


def look_ahead(times: Floats, values: Floats, limit: float, horizon: float, window: float) -> Outlook:
    """Judge whether each row will rise to `limit` within `horizon` seconds of its last sample."""
    parts = []
    for first in range(0, len(times), BATCH):
        some_times, some_values = times[first : first + BATCH], values[first : first + BATCH]
        with np.errstate(all="ignore"):
            past = Past(some_times - some_times[:, -1:], some_values - some_values[:, -1:])
            parts.append(_judge(past, limit - some_values[:, -1], horizon, window / horizon / WINDOW_IN_HORIZONS))
    return Outlook(*np.concatenate(parts, axis=1))


def _judge(past: Past, gap: Floats, horizon: float, window_share: float) -> Outlook:
    """`window_share` is the window over the usual one: a longer one is steadier, and a shorter one bolder."""
    drift, pace = estimate_drift(past, horizon * max(window_share, 1)), estimate_pace(past, horizon)
    every = np.arange(len(gap))
    smooth = (pace.span <= horizon / 2) & (pace.level == pace.level)
    level = np.where(smooth.any(axis=1), pace.level[every, (smooth * pace.samples).argmax(axis=1)], 0)
    smooth_gap = np.maximum(gap - level, gap / 2)

    long = _long_view(past, drift, pace, smooth_gap, horizon)
    short = _short_view(past, drift, pace, smooth_gap, horizon, boldness=max(1 / window_share, 1))
    probability = np.maximum(long.probability, short.probability)
    outpaces = (short.probability > 0.5) & (short.rate > (1 + WAVERING) * long.rate)
    _, time_left, rate, acceleration = np.where(outpaces | (short.probability > long.probability), short, long)

    at_risk = np.flatnonzero((gap > 0) & (time_left < np.inf))
    held = at_risk[is_held_by_cycles(past.rows(at_risk), gap[at_risk], horizon)]
    probability[held], time_left[held] = 0, np.inf
    probability[gap <= 0], time_left[gap <= 0] = 1, 0
    return Outlook(probability, time_left, rate, acceleration)


def _long_view(past: Past, drift: Drift, pace: Pace, gap: Floats, horizon: float) -> Outlook:
    ahead = np.minimum(horizon, past.age)
    stalled = (pace.ceiling < np.minimum(drift.rate, gap / ahead)[:, None]) & (pace.span <= horizon)
    resumes = np.exp(-np.where(stalled, pace.span, 0).max(axis=1) / (PATIENCE * ahead))
    known = (past.count >= LONG_VIEW_SAMPLES) & (past.age >= LONG_VIEW_AGE * horizon)
    probability = np.where(known, resumes * first_passage(gap, drift.rate * ahead, drift.variance * ahead), 0)
    # With no drift, half of all walks have covered the gap by this time.
    wandering = np.where(probability > 0.1, (gap / 0.6745) ** 2 / drift.variance, np.inf)
    time_left = np.minimum(np.where(drift.rate > 0, gap / drift.rate, np.inf), wandering) / resumes
    on_its_way = known & ((past.age >= horizon) | (probability > 0.1))
    acceleration = np.where(pace.span[:, -1] > 0, pace.acceleration[:, -1], 0)
    return Outlook(
        probability, np.where(on_its_way, time_left, np.inf), np.nan_to_num(drift.rate * resumes), acceleration
    )


def _short_view(past: Past, drift: Drift, pace: Pace, gap: Floats, horizon: float, boldness: float) -> Outlook:
    ahead = np.minimum(horizon, boldness * np.minimum(pace.samples / SAMPLES_PER_REACH, MOST_REACH) * pace.span)
    wander = np.sqrt(drift.earlier_variance[:, None] / pace.span)
    error = np.hypot(pace.error, wander)
    telling = pace.span >= TELLING * np.minimum(past.age, horizon)[:, None]
    ceiling = np.minimum.accumulate(np.where(telling, pace.ceiling + 2 * wander, np.inf), axis=1)
    rate = np.where(ceiling < pace.slowest, ceiling, pace.rate)
    # An acceleration is expected to go on for as long as it has been seen.
    speeding = np.minimum(ahead, pace.span)
    rise = rate * ahead + pace.acceleration * speeding * (ahead - speeding / 2)
    believed = (pace.slowest > SIGNIFICANT * error) & (rate > 0) & (rise > 0) & (pace.span <= horizon)
    believed &= past.count[:, None] >= SHORT_VIEW_SAMPLES
    scores = np.where(believed, (rise - gap[:, None]) / np.hypot(error * ahead, WAVERING * rise), -np.inf)
    best = np.arange(len(gap)), scores.argmax(axis=1)
    # The slowest rate keeps the probability cautious, but would promise more time than is left.
    rate = np.where((pace.acceleration == 0) & (pace.usual <= ceiling), pace.usual, rate)
    rate, acceleration = rate[best], pace.acceleration[best]
    time_left = 2 * gap / (rate + np.sqrt(rate**2 + 2 * np.maximum(acceleration, 0) * gap))
    probability = normal_cdf(scores[best])
    # Too faint a chance must not stand in for the long view's numbers.
    return Outlook(np.where(probability > 0.01, probability, 0), time_left, rate, acceleration)
