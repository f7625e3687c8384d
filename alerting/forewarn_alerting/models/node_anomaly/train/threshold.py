"""From a budget of alerts to the score that keeps it."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from forewarn_alerting.models.node_anomaly.features import Values

MERGED_SAMPLES = 6
"""Breaches that are no farther apart are one alert, as the bundled rule's `keep_firing_for` makes them."""
FEW, MANY = 5, 20
"""The very highest peaks could be chance or real faults, so a threshold is never read off fewer than FEW."""
LEAST = 6.0
"""What one metric scores that stays three spreads off."""

CALM_SHARE = 0.25

_LEVELS = np.geomspace(LEAST, 2000, 2000)


def alerts_at(levels: Values, scores: Values) -> NDArray[np.intp]:
    """Count the alerts that one node's scores raise with each of these thresholds."""
    held = np.append(0, _held(scores))
    rises = held[1:] > held[:-1]
    lows, highs = np.sort(held[:-1][rises]), np.sort(held[1:][rises])
    return np.searchsorted(lows, levels, side="right") - np.searchsorted(highs, levels, side="right")


def threshold_for(allowed: float, scores: Sequence[Values]) -> float:
    """Give the lowest threshold from which on the nodes' scores raise no more than `allowed` alerts."""
    if allowed < FEW:
        return max(LEAST, _extrapolated(allowed, scores))
    too_low = np.flatnonzero(sum(alerts_at(_LEVELS[:-1], own) for own in scores) > allowed)
    return float(_LEVELS[too_low[-1] + 1]) if len(too_low) else LEAST


def _extrapolated(allowed: float, scores: Sequence[Values]) -> float:
    """Each halving of the alerts is taken to cost as much as it did from the MANY highest peaks to the FEW."""
    peaks = np.sort(np.concatenate([_peaks(own) for own in scores]))[::-1]
    many = min(MANY, len(peaks))
    few = math.ceil(many * FEW / MANY)
    rise = (peaks[few - 1] - peaks[many - 1]) / math.log(many / few) if many > few else 0
    return float(peaks[few - 1] + rise * math.log(few / max(allowed, 1e-9)))


def _peaks(scores: Values) -> Values:
    """Give the highest score between each two calm spells, so that a long fault counts once."""
    held = _held(scores)
    is_calm = held <= np.quantile(held, CALM_SHARE)
    return np.maximum.reduceat(held, np.flatnonzero(np.append(True, is_calm[1:] & ~is_calm[:-1])))


def _held(scores: Values) -> Values:
    padded = np.append(np.zeros(MERGED_SAMPLES), scores)
    return np.asarray(sliding_window_view(padded, MERGED_SAMPLES + 1).max(axis=1))
