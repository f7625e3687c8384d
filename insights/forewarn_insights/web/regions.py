"""Finding the boxes of a space in which jobs fail more often than chance explains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.rules.forecast.history import Floats

Flags = NDArray[np.bool_]

MOST_REGIONS = 3
FEWEST_JOBS = 20
LEAST_RATIO = 1.5
"""Of a region's failure rate to that of the other jobs."""
# As log-likelihood ratios. Tens of thousands of boxes are tried, so the best of them must be far beyond chance.
LEAST_EVIDENCE, COST_OF_A_BOUND = 10.0, 2.5


class Region(NamedTuple):
    bounds: tuple[tuple[float, float], ...]
    """For each axis, from the first up to but not including the second. At least one of them is infinite."""
    members: Flags


def failure_prone(values: Floats, failed: Flags, cuts: Sequence[Floats]) -> list[Region]:
    """`values` has a row for each of three axes, and `cuts` the round numbers at which each may be bounded.

    Each region is the box that best parts failures from the rest, among the jobs that are in no earlier one.
    """
    sides = [[(-np.inf, np.inf), *((cut, np.inf) for cut in each), *((-np.inf, cut) for cut in each)] for each in cuts]
    bins = np.array([np.searchsorted(each, row, side="right") for each, row in zip(cuts, values, strict=True)])
    covers = [_inside(np.append(-np.inf, each), np.array(bounds)) for each, bounds in zip(cuts, sides, strict=True)]
    cost = COST_OF_A_BOUND * (np.indices([len(each) for each in sides]) > 0).sum(axis=0)
    regions: list[Region] = []
    left = np.ones(len(failed), bool)
    while len(regions) < MOST_REGIONS:
        score = _evidence(_in_boxes(bins[:, left], covers), _in_boxes(bins[:, left & failed], covers)) - cost
        best = np.unravel_index(score.argmax(), score.shape)
        if score[best] < LEAST_EVIDENCE:
            break
        members = np.all([cover[side][row] for cover, side, row in zip(covers, best, bins, strict=True)], axis=0)
        regions.append(Region(tuple(each[side] for each, side in zip(sides, best, strict=True)), members))
        left = left & ~members
    return regions


def _inside(starts: Floats, bounds: Floats) -> Flags:
    """Tell, for each pair of bounds, which bins are within it."""
    return (starts >= bounds[:, :1]) & (starts < bounds[:, 1:])


def _in_boxes(bins: NDArray[np.intp], covers: Sequence[Flags]) -> Floats:
    counts = np.zeros([cover.shape[1] for cover in covers])
    np.add.at(counts, tuple(bins), 1)
    return np.asarray(np.einsum("ijk,ai,bj,ck->abc", counts, *(1.0 * cover for cover in covers), optimize=True))


def _evidence(jobs: Floats, failed: Floats) -> Floats:
    """Give the log-likelihood ratio of a box having its own failure rate. The first box holds every job."""
    other_jobs, other_failed = jobs.flat[0] - jobs, failed.flat[0] - failed
    whole = _fit(jobs, failed)
    is_prone = (jobs >= FEWEST_JOBS) & (failed * other_jobs > LEAST_RATIO * other_failed * jobs)
    return np.where(is_prone, whole + _fit(other_jobs, other_failed) - whole.flat[0], 0)


def _fit(jobs: Floats, failed: Floats) -> Floats:
    return np.asarray(sum(part * np.log(np.maximum(part, 1) / np.maximum(jobs, 1)) for part in (failed, jobs - failed)))
