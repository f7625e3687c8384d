"""Splitting data by time, so that a model is validated on what came after all that it was trained on."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forewarn_common.text import counted

VALIDATION_SHARE = 0.3


class InsufficientDataError(Exception):
    """There is too little data to train or to validate a model. The message says what is missing."""


def split_by_time(starts: ArrayLike, groups: ArrayLike | None = None) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the indices of the training set and of the validation set, each in the order of `starts`.

    The last VALIDATION_SHARE of each group is held out. Ties are broken at random, as files are often sorted by label.
    """
    order = np.lexsort((np.random.default_rng(0).random(np.size(starts)), np.asarray(starts)))
    ordered_groups = np.zeros(len(order)) if groups is None else np.asarray(groups)[order]
    is_held_out = np.zeros(len(order), bool)
    for group in np.unique(ordered_groups):
        places = np.flatnonzero(ordered_groups == group)
        is_held_out[places[len(places) - round(VALIDATION_SHARE * len(places)) :]] = True
    return order[~is_held_out], order[is_held_out]


def held_out_jobs(count: int, starts: ArrayLike) -> str:
    """Describe the validation set for a report. `starts` are those of all the jobs."""
    jobs = counted(count, "job")
    return f"the latest {jobs}" if np.ptp(np.asarray(starts)) else f"{jobs} (all start at once, so none is later)"
