"""Comparing nodes with their fellows. Each signal is known only under one kind of load, so like meets like."""

from typing import NamedTuple

import numpy as np

from forewarn_alerting.models.node_anomaly.features import Values
from forewarn_alerting.models.node_anomaly.model import Indices

MIN_FELLOWS = 3
FIFTH = 0.2
"""If this share of the fellows is as high as a node, they are a second kind of node, as in the rules on fellows."""
# Between those two quantiles of a normal distribution.
DEVIATIONS_APART = 1.68
# Signals are half floats, so none is larger.
_LIMIT = 2.0**16


class Comparison(NamedTuple):
    excess: Values
    """By how many spreads a value is over those of most fellows, or 0 if too few of them are known."""
    median: Values


def compare(values: Values, own_groups: Indices, readings: Values, spreads: Values, groups: Indices) -> Comparison:
    """Compare `values` with all nodes' `readings`. `spreads` say how much each node varies by itself.

    Groups are numbered from 0, and -1 is none.
    """
    readings = np.where(groups[:, None] < 0, np.nan, readings)
    low, median, high = _quantiles(readings, groups + 1, FIFTH, 0.5, 1 - FIFTH)
    # A few fellows may agree by chance. A node's own spread would not do, as a slow leak widens it.
    (varying,) = _quantiles(spreads, groups + 1, 0.5)
    spread = np.maximum((high - low) / DEVIATIONS_APART, varying)
    return Comparison(np.fmax((values - high[own_groups + 1]) / spread[own_groups + 1], 0), median[own_groups + 1])


def _quantiles(values: Values, groups: Indices, *shares: float) -> list[Values]:
    """Return each quantile by group and column, or NaN where under MIN_FELLOWS values are known."""
    sizes, is_known = np.bincount(groups), ~np.isnan(values.T)
    known = np.array([np.bincount(groups, column, len(sizes)) for column in is_known], np.intp)
    # One sort orders every group, with its unknown values last.
    offsets = 4 * _LIMIT * np.arange(len(sizes))
    ordered = np.sort(offsets[groups] + np.where(is_known, values.T.clip(-_LIMIT, _LIMIT), 2 * _LIMIT))
    ranks = (np.cumsum(sizes) - sizes + (share * (known - 1)).astype(np.intp) for share in shares)
    found = (np.take_along_axis(ordered, rank, axis=1) - offsets for rank in ranks)
    return [np.where(known >= MIN_FELLOWS, each, np.nan).T for each in found]
