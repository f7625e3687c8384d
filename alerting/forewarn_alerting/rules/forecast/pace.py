"""The short view: the rate and acceleration over each of several stretches that end now.

A stretch is cut into thirds, and only growth that shows in all three counts. One jump is therefore no trend.
"""

from dataclasses import dataclass

import numpy as np

from forewarn_alerting.rules.forecast.past import Counts, Floats, Past

STRETCHES = np.array([1 / 192, 1 / 48, 1 / 12, 1 / 4, 2 / 5, 2 / 3, 1])
"""In horizons. One is made longer where it would hold too few samples."""
FEWEST_SAMPLES = 9
FEWEST_TO_SPEED_UP = 18
"""Among fewer samples, one that is repeated and then made up for looks like an acceleration.

A stretch of a whole horizon can get no more, and counts with those it has.
"""
DIFFERENT = 3
"""The standard errors by which rates must differ."""


@dataclass(frozen=True)
class Pace:
    """Each array has a column for each stretch, the shortest first."""

    span: Floats
    """NaN where the stretch has too few samples."""
    samples: Counts
    rate: Floats
    """At the stretch's end."""
    error: Floats
    """The standard error that noise gives a rate."""
    slowest: Floats
    """The rate that all three thirds bear out."""
    usual: Floats
    """The median of their rates, which neither a jump nor a pause in one of them moves."""
    ceiling: Floats
    """The highest rate that the stretch leaves room for."""
    acceleration: Floats
    """As much of it as is beyond doubt."""
    level: Floats
    """The present value without its noise, relative to the last sample. NaN unless the stretch is straight."""


def estimate_pace(past: Past, horizon: float) -> Pace:
    span = np.clip(STRETCHES * horizon, -past.times[:, -FEWEST_SAMPLES:][:, :1], past.age[:, None])
    starts = -span[..., None] * np.array([1 / 3, 2 / 3, 1.0001])
    edges = np.zeros((4, *span.shape), np.intp)
    edges[1:] = np.moveaxis(past.samples_after(starts.reshape(len(span), -1)).reshape(starts.shape), 2, 0)
    span = np.where((edges[3] >= FEWEST_SAMPLES) & (np.diff(edges, axis=0) > 1).all(axis=0), span, np.nan)
    totals, noise = _running_totals(past, edges), past.noise[:, None]
    rate, leverage, middle, mean = _fit(totals[:, 3], edges[3])
    # The newest third comes first.
    thirds, third_leverage, third_middles, _ = _fit(np.diff(totals, axis=1), np.diff(edges, axis=0))
    third_errors = noise / np.sqrt(third_leverage)

    straight = (np.abs(thirds - rate) <= DIFFERENT * third_errors).all(axis=0)
    slowest = np.where(straight, rate, thirds.min(axis=0))
    error = np.where(straight, noise / np.sqrt(leverage), third_errors.max(axis=0))
    gains = np.diff(thirds, axis=0) / np.diff(third_middles, axis=0)
    acceleration = np.where(straight, 0, _sure_acceleration(gains, slowest, error, span / 3))
    is_brief = (edges[3] < FEWEST_TO_SPEED_UP) & (span < horizon)
    acceleration = np.where(is_brief, np.minimum(acceleration, 0), acceleration)
    fastest = np.where(straight | (acceleration < 0), slowest, thirds.max(axis=0))
    level = mean - rate * middle
    return Pace(
        span=span,
        samples=edges[3],
        rate=slowest - acceleration * np.where(acceleration > 0, third_middles[2], third_middles[0]),
        error=error,
        slowest=slowest,
        usual=np.where(straight, rate, np.median(thirds, axis=0)),
        ceiling=np.maximum(fastest, 0) + DIFFERENT * error,
        acceleration=acceleration,
        level=np.where(straight & (np.abs(level) < 4 * noise), level, np.nan),
    )


def _sure_acceleration(gains: Floats, slowest: Floats, error: Floats, third: Floats) -> Floats:
    """Of the two gains from third to third, take the lesser, less its standard error."""
    doubt = np.sqrt(2) * error / third
    # A rate that seems to more than double within a third is a ramp that has just begun.
    speeding = np.minimum(gains.min(axis=0) - doubt, slowest / third)
    return np.asarray(np.fmax(speeding, 0) + np.fmin(gains.max(axis=0) + doubt, 0))


def _running_totals(past: Past, edges: Counts) -> Floats:
    """Sum t, v, t² and tv over each row's last `edges` samples."""
    times, values = (matrix[:, ::-1][:, : edges.max()] for matrix in (past.times, past.values))
    sums = np.zeros((4, len(times), times.shape[1] + 1))
    for total, term in zip(sums, (times, values, times * times, times * values), strict=True):
        np.cumsum(term, axis=1, out=total[:, 1:])
    return np.asarray(sums.reshape(4, -1).take(edges + np.arange(len(times))[:, None] * sums.shape[2], axis=1))


def _fit(totals: Floats, count: Counts) -> tuple[Floats, Floats, Floats, Floats]:
    """Give a least-squares line's slope, the times' sum of squares, and the mean time and value."""
    time, value, square, product = totals
    leverage = square - time * time / count
    return (product - time * value / count) / leverage, leverage, time / count, value / count
