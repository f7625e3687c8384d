"""Statistics: intervals, correlation and mutual information."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Mask = NDArray[np.bool_]

TAIL = 0.025
"""The chance of falling on one side of a 95% interval."""
BINS = 10
SHUFFLES = 200


class IntervalEstimate(NamedTuple):
    value: float
    low: float
    high: float


class Information(NamedTuple):
    bits: float
    share: float
    """The share of the outcome's entropy that the factor removes, beyond what shuffled outcomes give."""
    beats_chance: bool


def wilson(failures: int, jobs: int) -> IntervalEstimate:
    """Return a failure rate with its 95% Wilson interval."""
    return IntervalEstimate(failures / jobs, *stats.binomtest(failures, jobs).proportion_ci(method="wilson"))


@lru_cache(maxsize=4096)
def wilson_low(failures: int, jobs: int, groups: int = 1) -> float:
    """Return the low end of that interval, with Bonferroni's correction for comparing this many groups."""
    test = stats.binomtest(failures, jobs, alternative="greater")
    return float(test.proportion_ci(1 - TAIL / groups, method="wilson").low)


def pearson(x: Floats, y: Floats) -> IntervalEstimate | None:
    """Return Pearson's r with its 95% interval, or None if either side is constant."""
    if len(x) < 2 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    result = stats.pearsonr(x, y)
    return IntervalEstimate(result.statistic, *result.confidence_interval())


def binned(values: Floats) -> Codes:
    """Cut at the deciles. A value that fills a tenth or more, as a default limit does, gets a bin to itself."""
    deciles = np.quantile(values, np.arange(BINS + 1) / BINS, method="lower")
    common = deciles[1:][deciles[1:] == deciles[:-1]]
    return np.searchsorted(np.union1d(deciles[1:-1], np.nextafter(common, -np.inf)), values)


def mutual_information(codes: Codes, failed: Mask) -> Information:
    """Measure how much the groups in `codes` say about failure. Both outcomes must occur."""
    jobs, failures = np.bincount(codes), np.bincount(codes, failed)
    jobs, failures = jobs[jobs > 0], failures[jobs > 0]
    whole = float(_entropy(failures.sum(), jobs.sum()))
    # With many small groups, any outcomes seem to be told apart. These draws are shuffles of the outcomes.
    shuffled = np.random.default_rng(0).multivariate_hypergeometric(jobs, int(failed.sum()), SHUFFLES)
    left = _entropy(np.vstack([failures, shuffled]), jobs) @ jobs / jobs.sum()
    real, by_chance = float(left[0]), left[1:]
    share = 1 - real / by_chance.mean() if by_chance.any() else 0
    return Information(max(whole - real, 0), max(round(float(share), 9), 0), bool(real < by_chance.min() - 1e-12))


def _entropy(failures: NDArray[Any], jobs: NDArray[Any]) -> Floats:
    return np.asarray(stats.entropy([failures, jobs - failures], base=2))
