"""The statistics of a job's series, for running jobs and for training alike."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Signature: TypeAlias = dict[str, dict[str, float]]
"""Each of STATISTICS, by the name of a series. A series with no sample is left out."""

PERCENTILES = (5, 25, 50, 75, 95)
STATISTICS = ("count", "mean", "max", "median", "std", "skewness", "kurtosis", *(f"p{p}" for p in PERCENTILES))
# A spread under this share of the mean is rounding, whose shape says nothing about the job.
_ROUNDING = 1e-6


def statistics_of(samples: NDArray[np.floating[Any]]) -> Floats:
    """Compute STATISTICS over the last axis, which has at least one sample, and NaN for unknown.

    Moments are those of the population, and kurtosis is the excess. A constant series has a skewness and kurtosis of 0.
    With no known sample, all but the count are NaN.
    """
    ordered = np.sort(samples.astype(np.float64))  # NaN goes last. np.nanpercentile would loop over the rows.
    known = ~np.isnan(ordered)
    count = known.sum(axis=-1)
    with np.errstate(all="ignore"):
        mean = np.nansum(ordered, axis=-1) / count
        offsets = np.where(known, ordered - mean[..., None], 0)
        squares = offsets * offsets
        second, third, fourth = (terms.sum(axis=-1) / count for terms in (squares, squares * offsets, squares**2))
        std = np.sqrt(second)
        is_constant = std <= _ROUNDING * abs(mean)
        shape = [np.where(is_constant, 0, value) for value in (third / std**3, fourth / second**2 - 3)]
    peak, median, *percentiles = (_percentile(ordered, count, percent) for percent in (100, 50, *PERCENTILES))
    return np.stack([count, mean, peak, median, std, *shape, *percentiles], axis=-1)


def _percentile(ordered: Floats, count: NDArray[np.intp], percent: int) -> Floats:
    place = np.maximum(count - 1, 0)[..., None] * (percent / 100)
    low, high = (np.take_along_axis(ordered, side(place).astype(np.intp), axis=-1) for side in (np.floor, np.ceil))
    return np.asarray((low + (high - low) * (place % 1))[..., 0])


def to_signature(names: Sequence[str], statistics: Floats) -> Signature:
    """Name one job's statistics, which have a row for each series. What is unknown is left out."""
    return {
        name: {key: _rounded(value) for key, value in zip(STATISTICS, row, strict=True) if not math.isnan(value)}
        for name, row in zip(names, statistics.tolist(), strict=True)
        if row[0]
    }


def _rounded(value: float) -> float:
    """Drop the digits that no sample had, which would double the size of a stored signature."""
    rounded = float(f"{value:.7g}")
    return int(rounded) if rounded.is_integer() else rounded
