"""The long view: a series as a random walk with a drift, once its purges are set aside."""

from dataclasses import dataclass

import numpy as np

from forewarn_alerting.rules.forecast.past import MAD_TO_SIGMA, Floats, Past, median, normal_cdf

# Steps are long, so that noise from sample to sample is not taken for a walk.
STEPS_PER_HORIZON = 4
MOST_STEPS = 32
FEWEST_STEPS = 8
MEMORY = 4
"""The horizons over which a step's weight falls by e."""
START_UP = 1 / 4
"""The share of a young series that is passed over: a job that loads its data will not go on like that."""
PURGE_SIGMAS = 4
JUMP_SIGMAS = 4


@dataclass(frozen=True)
class Drift:
    rate: Floats
    variance: Floats
    """How much the series' variance around that rate grows in a second."""
    earlier_variance: Floats
    """The same without the newest steps: what a sudden change must stand out from."""


def estimate_drift(past: Past, horizon: float) -> Drift:
    span = past.age - START_UP * np.minimum(past.age, horizon)
    step = np.minimum(horizon / STEPS_PER_HORIZON, span / FEWEST_STEPS)
    times = step[:, None] * np.arange(-MOST_STEPS, 1.0)
    changes = _without_outliers(np.where(times[:, :-1] >= -1.001 * span[:, None], np.diff(past.at(times)), np.nan))
    known = changes == changes
    changes = np.where(known, changes, 0)

    weights = known * np.exp(times[:, 1:] / (MEMORY * horizon))
    mean = (changes * weights).sum(axis=1) / weights.sum(axis=1)
    variance = (known * (changes - mean[:, None]) ** 2).sum(axis=1) / (known.sum(axis=1) - 1)
    earlier, count = changes[:, :-STEPS_PER_HORIZON], known[:, :-STEPS_PER_HORIZON].sum(axis=1)
    earlier_variance = (earlier**2).sum(axis=1) / count - (earlier.sum(axis=1) / count) ** 2
    # Noise is in every step, but does not add up. Where samples are far apart, it cannot be told from the walk.
    noise = np.where(past.times[:, -FEWEST_STEPS:][:, 0] > -2 * step, 2 * past.noise**2, 0)
    estimates = (mean, np.maximum(variance - noise, variance / 10), np.maximum(earlier_variance - noise, 0))
    return Drift(*np.nan_to_num(estimates / step))


def first_passage(gap: Floats, rise: Floats, variance: Floats) -> Floats:
    """Give the probability that a Brownian motion with this mean and variance at its end touches `gap` on the way."""
    spread = np.maximum(np.sqrt(variance), 1e-9 * np.abs(gap))
    # Where the exponent would overflow, the term that it belongs to is negligible.
    reflected = np.exp(np.minimum(2 * rise * gap / spread**2, 700)) * normal_cdf(-(gap + rise) / spread)
    return np.asarray(np.nan_to_num(np.minimum(normal_cdf((rise - gap) / spread) + reflected, 1)))


def _without_outliers(changes: Floats) -> Floats:
    """Drop every purge, and take out the largest jump. Jumps that recur are how some series grow."""
    usual = median(changes)[:, None]
    sigma = MAD_TO_SIGMA * median(np.abs(changes - usual))[:, None]
    jumps = np.fmax(changes - np.maximum(usual + JUMP_SIGMAS * sigma, 0), 0)
    largest = (jumps[:, 1:] + jumps[:, :-1]).max(axis=1)  # One jump can fall across two steps.
    excused = jumps * np.fmin(largest / jumps.sum(axis=1), 1)[:, None]
    return np.where(changes < np.minimum(usual - PURGE_SIGMAS * sigma, 0), np.nan, changes - excused)
