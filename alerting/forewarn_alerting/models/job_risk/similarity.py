"""The similarity network: each job's nearest neighbours among jobs that had finished, by cosine similarity.

A job is compared only with a few candidates, so the work grows with the number of jobs and not with its square.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.models.job_risk.table import Floats, Indices, Matrix

DEFAULT_SIMILARITY = 0.7
MOST_NEIGHBOURS = 40
# Where the candidates hardly differ, a small difference must not become a large z-score.
LEAST_SPREAD = 0.5


class Neighbours(NamedTuple):
    """A row for each job, the nearest first."""

    rows: Indices
    similarity: Matrix
    """0 where there is no further neighbour."""


def scaled(usage: Floats) -> Matrix:
    """Bring shares and rates to the scale of the request's logarithms, on which LEAST_SPREAD is small."""
    return np.asarray(np.log1p(20 * np.maximum(usage, 0)), np.float32)


def nearest(
    numbers: Iterable[tuple[Matrix, Matrix]],
    shared: Matrix,
    kinds: Matrix,
    rows: Indices,
    present: NDArray[np.bool_],
    least: float,
) -> Neighbours:
    """Pick from each job's candidates, which are `rows` where `present`. Of two that are as near, the first wins.

    Each of `numbers` is a feature of the jobs, and the same for every row of the table. It is z-scored over a job's
    candidates. Names are one-hot features: a job has `kinds` of them, and `shared` in common with a candidate.
    """
    product, own_square, their_square = shared.copy(), kinds.copy(), np.repeat(kinds[:, None], rows.shape[1], axis=1)
    for mine, column in numbers:
        if np.isnan(mine).all():
            continue
        others = column[rows]
        known = present & (others == others) & (mine == mine)[:, None]
        count = np.maximum(known.sum(axis=1, dtype=np.float32), 1)
        others = np.where(known, others, 0)
        mean = others.sum(axis=1) / count
        others = (others - mean[:, None]) * known
        spread = np.maximum(np.sqrt((others * others).sum(axis=1) / count), LEAST_SPREAD)
        others /= spread[:, None]
        mine = np.where(known.any(axis=1), (mine - mean) / spread, 0)
        product += mine[:, None] * others
        own_square += mine * mine
        their_square += others * others
    # Rounded, so that jobs that are alike tie whatever the arithmetic's last digit.
    cosine = np.round(product / np.sqrt(own_square[:, None] * their_square), 3)
    cosine = np.where(present & (cosine >= np.float32(least)), cosine, 0)
    order = np.argsort((-1000 * cosine).round().astype(np.int16), axis=1, kind="stable")[:, :MOST_NEIGHBOURS]
    return Neighbours(np.take_along_axis(rows, order, axis=1), np.take_along_axis(cosine, order, axis=1))
