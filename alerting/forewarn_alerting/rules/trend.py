"""Estimating where each series is heading, and how sure that is. All series are worked at once."""

import math
from dataclasses import dataclass

import numpy as np

from forewarn_alerting.rules.history import Floats

BLOCKS = 12
# One jump inside a block shows in two of the rates between blocks, so that many are set aside at each end.
TRIMMED = 2
MIN_RATES = 2 * TRIMMED + 3
RECENT_SHARE = 1 / 3
# A trend is never projected further ahead than this many times the series' age.
MAX_EXTRAPOLATION = 20

_erfc = np.vectorize(math.erfc, otypes=[float])


@dataclass(frozen=True)
class Trend:
    rate: Floats
    acceleration: Floats
    probability: Floats
    """Of having risen by the gap at the horizon. 0 where there are too few samples to tell."""
    recent_rate: Floats


@dataclass(frozen=True)
class _Drift:
    rate: Floats
    """Per second, or NaN."""
    error: Floats
    """The rate's standard error."""
    span: Floats


def estimate_trend(times: Floats, values: Floats, gap: Floats, horizon: float) -> Trend:
    """Judge whether each row of `values` will rise by its `gap` within `horizon` seconds of the last time."""
    known = np.isfinite(values)
    times = times - times[-1]
    age = -times[known.argmax(axis=1)]
    # Running totals give the mean time and value of any block of columns by one subtraction.
    totals = np.zeros((3, len(values), len(times) + 1))
    np.cumsum([known, known * times, np.where(known, values - values[:, -1:], 0)], axis=2, out=totals[:, :, 1:])
    with np.errstate(all="ignore"):
        long = _drift(times, totals, age)
        shortest = -times[-min(BLOCKS, len(times))]
        recent = _drift(times, totals, np.minimum(np.maximum(np.minimum(age, horizon) * RECENT_SHARE, shortest), age))
        changed = np.abs(recent.rate - long.rate) > 2 * np.hypot(recent.error, long.error)
        rate, error, span = (
            np.where(changed, new, old)
            for new, old in ((recent.rate, long.rate), (recent.error, long.error), (recent.span, long.span))
        )
        ahead = np.minimum(horizon, MAX_EXTRAPOLATION * age)
        # The rate is uncertain, and the series wanders around it as much as it did while measured.
        spread = error * np.sqrt(ahead**2 + ahead * span)
        probability = 0.5 * _erfc((gap - rate * ahead) / (spread * math.sqrt(2)))
        acceleration = (recent.rate - long.rate) / ((long.span - recent.span) / 2)
    rate, acceleration, probability = (
        np.nan_to_num(column, nan=0, posinf=0, neginf=0) for column in (rate, acceleration, probability)
    )
    return Trend(rate, acceleration, np.where(rate > 0, probability, 0), recent.rate)


def _drift(times: Floats, totals: Floats, span: Floats) -> _Drift:
    """Cut the last `span` seconds into blocks, and take a trimmed mean of the rates from block to block."""
    edges = np.searchsorted(times, -span[:, None] * np.linspace(1, 0, BLOCKS + 1))
    edges[:, -1] = len(times)
    count, time, value = np.diff(np.take_along_axis(totals, edges[None], axis=2), axis=2)
    # Move the blocks that have samples to the front, so that a gap costs only its own blocks.
    order = np.argsort(count == 0, axis=1, kind="stable")
    time, value = (np.take_along_axis(total / count, order, axis=1) for total in (time, value))
    rates = np.sort(np.diff(value) / np.diff(time), axis=1)
    usable = np.isfinite(rates).sum(axis=1, keepdims=True)
    rank = np.arange(BLOCKS - 1)
    middle = (rank >= TRIMMED) & (rank < usable - TRIMMED) & (usable >= MIN_RATES)
    rate = np.where(middle, rates, 0).sum(axis=1) / middle.sum(axis=1)
    # Tukey and McLaughlin's standard error of a trimmed mean, from the winsorised rates.
    clipped = np.take_along_axis(rates, np.clip(rank, TRIMMED, np.maximum(usable - TRIMMED - 1, TRIMMED)), axis=1)
    squares = np.where(rank < usable, (clipped - rate[:, None]) ** 2, 0).sum(axis=1)
    kept = middle.sum(axis=1)
    return _Drift(rate, np.sqrt(squares / (kept * (kept - 1))), span)
