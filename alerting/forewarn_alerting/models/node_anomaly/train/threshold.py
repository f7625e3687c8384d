"""Choosing the threshold from history that has no labels, may hold faults, and may be short.

The highest scores of such a history are faults or chance. So the threshold goes by the peak of an ordinary day.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forewarn_alerting.models.node_anomaly.features import Values
from forewarn_common.config.settings import MONTH
from forewarn_common.durations import DAY

MIN_STRETCHES = 8
"""A history is cut into days, or into this many stretches if it has fewer days."""
COST_OF_HALVING = 1.1
"""What the threshold is multiplied by for half as many alerts. Fitted to one site, it would be fitted to its faults."""
MIN_PEAK = 2.0
"""However calm the history was, an ordinary day is taken to reach this score."""
MAX_CAUTION = 2.0
"""The most that the threshold is raised for a short history, and for many peaks above it."""
DAYS_TO_COUNT = 1500
"""From this many node-days on, rare alerts can be counted. The default budget allows five in them."""


class Peaks(NamedTuple):
    """A node's highest score in each stretch of its history."""

    values: Values
    days: float
    is_held_out: bool = False
    """Whether each score is from a model that had not seen that time. Such peaks show what a short history lacks."""


def stretches_in(days: float) -> int:
    return max(MIN_STRETCHES, round(days))


def peaks_of(values: Values, days: float) -> Values:
    """Return the maximum of each stretch of rows, or NaN where none is known."""
    count = min(len(values), stretches_in(days))
    return np.asarray(np.fmax.reduceat(values, np.arange(count) * len(values) // count))


def rarity(budget: float) -> float:
    """Return the threshold for so many alerts in a node-month, as a multiple of the peak that half of all days pass."""
    return float(max(1, MONTH / DAY / 2 / budget) ** math.log2(COST_OF_HALVING))


def caution(days: float) -> float:
    """A short history has not shown all that is ordinary. One day doubles the threshold, and eight leave it alone."""
    return float(min(MAX_CAUTION, max(1, MIN_STRETCHES / days) ** (1 / 3)))


def threshold_for(budget: float, nodes: Sequence[Peaks]) -> float:
    """Return the threshold at which healthy nodes should raise at most `budget` alerts each in a month."""
    raised = [node.values if node.is_held_out else node.values * caution(node.days) for node in nodes]
    ordinary = np.median(np.concatenate(raised))
    threshold = rarity(budget) * max(float(ordinary), MIN_PEAK)
    if (days := sum(node.days for node in nodes)) < DAYS_TO_COUNT:
        return threshold
    # Peaks just above the threshold are a heavy tail, which must fit the budget. Those far above it are faults.
    peaks = np.sort(np.concatenate([node.values for node in nodes]))[::-1]
    too_many = peaks[peaks < MAX_CAUTION * threshold][int(min(budget * days * DAY / MONTH, len(peaks))) :]
    return float(too_many.max(initial=threshold))
