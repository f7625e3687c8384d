"""The similarity network: each job's nearest neighbours among jobs that had finished, by cosine similarity.

A job is compared only with a few candidates, so the work grows with the number of jobs and not with its square.
"""

from collections.abc import Iterable

import numpy as np

from forewarn_alerting.models.job_risk.table import Floats, Indices, Mask, Matrix
from forewarn_alerting.store.usage import NODE_STATE, STALLS, USAGE

MAX_NEIGHBOURS = 40
MIN_STD = 0.5
"""Where the candidates hardly differ, a small difference must not become a large z-score."""


def scale_usage(usage: Floats) -> Matrix:
    """Bring shares and rates to the scale of the request's logarithms, on which MIN_STD is small.

    `usage` has a row for each of USAGE. Later additions are left out, to keep the `similar` features' meaning.
    """
    compared = usage[[name not in (*STALLS, *NODE_STATE) for name in USAGE]]
    return np.asarray(np.log1p(20 * np.maximum(compared, 0)), np.float32)


def nearest(
    numeric: Iterable[tuple[Matrix, Matrix]], shared: Matrix, names: Matrix, rows: Indices, present: Mask, cutoff: float
) -> tuple[Indices, Matrix]:
    """Return the rows of each job's neighbours, the nearest first, and their similarity, which is 0 past the last.

    The candidates are `rows` where `present`. Of two that are as near, the first wins.
    Each of `numeric` is a feature of the jobs, and the same for every row of the table. It is z-scored over a job's
    candidates. Names are one-hot features: a job has `names` of them, and `shared` in common with a candidate.
    """
    product, own_square = shared.copy(), names.copy()
    their_square = np.repeat(names[:, None], rows.shape[1], axis=1)
    for mine, column in numeric:
        if np.isnan(mine).all():
            continue
        others = column[rows]
        known = present & ~np.isnan(others) & ~np.isnan(mine)[:, None]
        count = np.maximum(known.sum(axis=1, dtype=np.float32), 1)
        others = np.where(known, others, 0)
        mean = others.sum(axis=1) / count
        others = (others - mean[:, None]) * known
        std = np.maximum(np.sqrt((others * others).sum(axis=1) / count), MIN_STD)
        others /= std[:, None]
        mine = np.where(known.any(axis=1), (mine - mean) / std, 0)
        product += mine[:, None] * others
        own_square += mine * mine
        their_square += others * others
    # Rounded, so that jobs that are alike tie whatever the arithmetic's last digit.
    cosine = np.round(product / np.sqrt(own_square[:, None] * their_square), 3)
    cosine = np.where(present & (cosine >= np.float32(cutoff)), cosine, 0)
    order = np.argsort((-1000 * cosine).round().astype(np.int16), axis=1, kind="stable")[:, :MAX_NEIGHBOURS]
    return np.take_along_axis(rows, order, axis=1), np.take_along_axis(cosine, order, axis=1)
