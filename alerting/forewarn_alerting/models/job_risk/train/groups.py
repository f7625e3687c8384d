"""Accuracy on groups of test jobs that bursts of failures cannot flatter, with intervals from resampling users."""

from typing import NamedTuple

import numpy as np

from forewarn_alerting.models.job_risk.table import NONE, Floats, Indices, JobTable, Mask

SMALL_ACCOUNT = 100
RESAMPLES = 200
MIN_USERS = 5
"""With fewer, most draws are alike, and the interval would be too narrow."""
PERCENTILES = (2.5, 97.5)
TITLES = {
    "all": "all",
    "after_success": "after a success",
    "small_accounts": f"of accounts with at most {SMALL_ACCOUNT} jobs",
}


class Figure(NamedTuple):
    """None is for what the jobs cannot show."""

    value: float | None
    low: float | None
    high: float | None

    def __str__(self) -> str:
        if self.value is None:
            return "-"
        return f"{self.value:.3f}" + ("" if self.low is None else f" ({self.low:.3f} to {self.high:.3f})")


class GroupFigures(NamedTuple):
    jobs: int
    failed: int
    users: int
    auc: Figure
    precision: Figure
    recall: Figure

    def to_json(self) -> dict[str, object]:
        return {name: cell._asdict() if isinstance(cell, Figure) else cell for name, cell in self._asdict().items()}


def groups_in(table: JobTable) -> dict[str, Mask]:
    """Mark the rows of each of TITLES.

    A job is after a success if its user's previous submission succeeded, so that only a burst's first failure counts.
    Where a job has no account, its user stands for one.
    """
    users, accounts = table.keys["user"], table.keys["account"]
    rows = np.flatnonzero(table.failed >= 0)
    rows = rows[np.lexsort((table.job_id[rows], table.submit[rows], users[rows]))]
    after_success = np.zeros(len(table), bool)
    after_success[rows[1:]] = (users[rows[1:]] == users[rows[:-1]]) & (table.failed[rows[:-1]] == 0)
    owners = np.where(accounts == NONE, accounts.max() + 1 + users, accounts)
    is_small = np.bincount(owners, table.tasks)[owners] <= SMALL_ACCOUNT
    return dict(zip(TITLES, (np.ones(len(table), bool), after_success, is_small), strict=True))


def group_figures(failed: Mask, scores: Floats, users: Indices, threshold: float) -> GroupFigures:
    """One user's jobs tend to fail together, so users are resampled whole. Jobs would give far too narrow intervals."""
    distinct, users = np.unique(users, return_inverse=True)
    levels, ranks = np.unique(scores, return_inverse=True)
    places, is_flagged = 2 * ranks + failed, levels > threshold

    def measure(copies: Floats | Indices) -> Floats:
        """Return the AUC, precision and recall, with each user's jobs counted so many times."""
        good, bad = np.bincount(places, copies[users], 2 * len(levels)).reshape(-1, 2).T
        caught, pairs = bad[is_flagged].sum(), bad @ (good.cumsum() - good / 2)
        wholes = np.array([bad.sum() * good.sum(), caught + good[is_flagged].sum(), bad.sum()])
        return np.asarray(np.array([pairs, caught, caught]) / np.where(wholes > 0, wholes, np.nan))

    count, random = len(distinct), np.random.default_rng(0)
    draws = random.multinomial(count, np.full(count, 1 / count), RESAMPLES) if count >= MIN_USERS else ()
    resampled = np.reshape([measure(copies) for copies in draws], (-1, 3))
    return GroupFigures(len(failed), int(failed.sum()), count, *map(_figure, measure(np.ones(count)), resampled.T))


def _figure(value: float, resampled: Floats) -> Figure:
    known = resampled[~np.isnan(resampled)]
    low, high = np.percentile(known, PERCENTILES).tolist() if len(known) else (None, None)
    return Figure(None if np.isnan(value) else float(value), low, high)
