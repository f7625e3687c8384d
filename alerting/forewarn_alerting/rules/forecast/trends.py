"""Two estimates of how fast a series grows: its long-term drift, and its trends over several recent spans."""

from dataclasses import dataclass

import numpy as np

from forewarn_alerting.rules.forecast.history import MAD_TO_SIGMA, Counts, Window, median
from forewarn_alerting.series.table import Floats

# The drift's steps are long, so that noise from sample to sample is not taken for a walk.
STEPS_PER_HORIZON = 4
MAX_STEPS = 32
MIN_STEPS = 8
MEMORY = 4
"""A step's weight falls by a factor of e over this many horizons."""
START_UP = 1 / 4
"""The first part of a young series is ignored, because a job grows quickly while it loads its data."""
PURGE_SIGMAS = 4
JUMP_SIGMAS = 4

SPANS = np.array([1 / 192, 1 / 48, 1 / 12, 1 / 4, 2 / 5, 2 / 3, 1])
"""The recent spans, in horizons. A span is lengthened if it would hold too few samples."""
MIN_SAMPLES = 9
MIN_SAMPLES_FOR_ACCELERATION = 18
"""Among fewer samples, one that is repeated and then made up for looks like an acceleration.

A span of a whole horizon can get no more, and counts with those it has.
"""
DIFFERENCE_SIGMAS = 3
"""Two rates count as different when they are this many standard errors apart."""


@dataclass(frozen=True)
class Drift:
    """A series as a random walk with a drift, ignoring its purges."""

    rate: Floats
    variance: Floats
    """How much the series' variance around that rate grows in a second."""
    earlier_variance: Floats
    """The variance without the newest steps. A sudden change must stand out from this."""


def estimate_drift(window: Window, horizon: float) -> Drift:
    span = window.age - START_UP * np.minimum(window.age, horizon)
    step = np.minimum(horizon / STEPS_PER_HORIZON, span / MIN_STEPS)
    times = step[:, None] * np.arange(-MAX_STEPS, 1.0)
    changes = _without_outliers(np.where(times[:, :-1] >= -1.001 * span[:, None], np.diff(window.at(times)), np.nan))
    known = ~np.isnan(changes)
    changes = np.where(known, changes, 0)

    weights = known * np.exp(times[:, 1:] / (MEMORY * horizon))
    mean = (changes * weights).sum(axis=1) / weights.sum(axis=1)
    variance = (known * (changes - mean[:, None]) ** 2).sum(axis=1) / (known.sum(axis=1) - 1)
    earlier, count = changes[:, :-STEPS_PER_HORIZON], known[:, :-STEPS_PER_HORIZON].sum(axis=1)
    earlier_variance = (earlier**2).sum(axis=1) / count - (earlier.sum(axis=1) / count) ** 2
    # Noise is in every step, but does not add up. Where samples are far apart, it cannot be told from the walk.
    noise = np.where(window.times[:, -MIN_STEPS:][:, 0] > -2 * step, 2 * window.noise**2, 0)
    estimates = (mean, np.maximum(variance - noise, variance / 10), np.maximum(earlier_variance - noise, 0))
    return Drift(*np.nan_to_num(estimates / step))


def _without_outliers(changes: Floats) -> Floats:
    """Drop every purge, and take out the largest jump. Jumps that recur are how some series grow."""
    usual = median(changes)[:, None]
    sigma = MAD_TO_SIGMA * median(np.abs(changes - usual))[:, None]
    jumps = np.fmax(changes - np.maximum(usual + JUMP_SIGMAS * sigma, 0), 0)
    largest = (jumps[:, 1:] + jumps[:, :-1]).max(axis=1)  # One jump can fall across two steps.
    removed = jumps * np.fmin(largest / jumps.sum(axis=1), 1)[:, None]
    return np.where(changes < np.minimum(usual - PURGE_SIGMAS * sigma, 0), np.nan, changes - removed)


@dataclass(frozen=True)
class RecentTrends:
    """Trends over spans that end now. Each array has a column for each span, the shortest first.

    A span is cut into thirds, and only growth that shows in all three counts, so that one jump is not a trend.
    """

    span: Floats
    """NaN where the span has too few samples."""
    samples: Counts
    rate: Floats
    """At the span's end."""
    error: Floats
    """The standard error that noise gives a rate."""
    slowest: Floats
    """The lowest rate of the three thirds."""
    median: Floats
    """The median of their rates, which neither a jump nor a pause in one of them moves."""
    ceiling: Floats
    """The highest rate that is consistent with the span's samples."""
    acceleration: Floats
    """Only the part that is larger than its standard error."""
    level: Floats
    """The present value without its noise, relative to the last sample. NaN unless the span is straight."""


def estimate_recent_trends(window: Window, horizon: float) -> RecentTrends:
    span = np.clip(SPANS * horizon, -window.times[:, -MIN_SAMPLES:][:, :1], window.age[:, None])
    starts = -span[..., None] * np.array([1 / 3, 2 / 3, 1.0001])
    edges = np.zeros((4, *span.shape), np.intp)
    edges[1:] = np.moveaxis(window.samples_after(starts.reshape(len(span), -1)).reshape(starts.shape), 2, 0)
    span = np.where((edges[3] >= MIN_SAMPLES) & (np.diff(edges, axis=0) > 1).all(axis=0), span, np.nan)
    totals, noise = _running_totals(window, edges), window.noise[:, None]
    rate, leverage, middle, mean = _fit(totals[:, 3], edges[3])
    # The newest third comes first.
    thirds, third_leverage, third_middles, _ = _fit(np.diff(totals, axis=1), np.diff(edges, axis=0))
    third_errors = noise / np.sqrt(third_leverage)

    straight = (np.abs(thirds - rate) <= DIFFERENCE_SIGMAS * third_errors).all(axis=0)
    slowest = np.where(straight, rate, thirds.min(axis=0))
    error = np.where(straight, noise / np.sqrt(leverage), third_errors.max(axis=0))
    gains = np.diff(thirds, axis=0) / np.diff(third_middles, axis=0)
    acceleration = np.where(straight, 0, _significant_acceleration(gains, slowest, error, span / 3))
    is_brief = (edges[3] < MIN_SAMPLES_FOR_ACCELERATION) & (span < horizon)
    acceleration = np.where(is_brief, np.minimum(acceleration, 0), acceleration)
    fastest = np.where(straight | (acceleration < 0), slowest, thirds.max(axis=0))
    level = mean - rate * middle
    return RecentTrends(
        span=span,
        samples=edges[3],
        rate=slowest - acceleration * np.where(acceleration > 0, third_middles[2], third_middles[0]),
        error=error,
        slowest=slowest,
        median=np.where(straight, rate, np.median(thirds, axis=0)),
        ceiling=np.maximum(fastest, 0) + DIFFERENCE_SIGMAS * error,
        acceleration=acceleration,
        level=np.where(straight & (np.abs(level) < 4 * noise), level, np.nan),
    )


def _significant_acceleration(gains: Floats, slowest: Floats, error: Floats, third: Floats) -> Floats:
    """Of the two gains from third to third, take the lesser, less its standard error."""
    margin = np.sqrt(2) * error / third
    # A rate that seems to more than double within a third is a ramp that has just begun.
    speeding = np.minimum(gains.min(axis=0) - margin, slowest / third)
    return np.asarray(np.fmax(speeding, 0) + np.fmin(gains.max(axis=0) + margin, 0))


def _running_totals(window: Window, edges: Counts) -> Floats:
    """Sum t, v, t² and tv over each row's last `edges` samples."""
    times, values = (matrix[:, ::-1][:, : edges.max()] for matrix in (window.times, window.values))
    sums = np.zeros((4, len(times), times.shape[1] + 1))
    for total, term in zip(sums, (times, values, times * times, times * values), strict=True):
        np.cumsum(term, axis=1, out=total[:, 1:])
    return np.asarray(sums.reshape(4, -1).take(edges + np.arange(len(times))[:, None] * sums.shape[2], axis=1))


def _fit(totals: Floats, count: Counts) -> tuple[Floats, Floats, Floats, Floats]:
    """Return a least-squares line's slope, the times' sum of squares, and the mean time and value."""
    time, value, square, product = totals
    leverage = square - time * time / count
    return (product - time * value / count) / leverage, leverage, time / count, value / count
