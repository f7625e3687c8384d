"""Finding, for many moments at once, the jobs that had ended before each.

Every look back is bounded, so the live scorer gets from a slice of the store what `evaluate` gets from all of it.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.models.job_risk.table import NONE, Floats, Indices, JobTable

HOUR, DAY = 3600, 86400

USER_JOBS = 300
"""How many of a user's latest jobs count."""
DAYS, JOBS_A_DAY = 30, 50
"""Further back, how many of the user's last jobs of each day count."""
CLUSTER_JOBS = 20_000
"""How many of a cluster's latest jobs count for an account, a partition or a node."""


class Ends:
    """The jobs that ran, in the order in which they ended. A job's place in that order is its rank."""

    def __init__(self, table: JobTable) -> None:
        ran = np.flatnonzero((table.end < np.inf) & (table.start < np.inf))
        self.rows: Indices = ran[np.lexsort((table.submit[ran], table.job_id[ran], table.end[ran]))]
        self._times = table.end[self.rows]

    def count_before(self, times: Floats) -> Indices:
        return self._times.searchsorted(times)


class Shelf:
    """Ended jobs, grouped by a key and in order within it. A job may stand under several keys."""

    def __init__(self, table: JobTable, ends: Ends, keys: Indices, ranks: Indices) -> None:
        self._width = len(ends.rows) + 1
        self._places = np.sort((keys * self._width + ranks)[keys != NONE])
        ranks = self._places % self._width
        verdicts = table.failed[ends.rows[ranks]]
        self.failed_before, self.judged_before = (np.append(0, (verdicts >= least).cumsum()) for least in (1, 0))
        # Each ends in a stand-in, so that an empty window has something to point at.
        self.ranks: Indices = np.append(ranks, 0)
        self.rows: Indices = np.append(ends.rows[ranks], 0)

    @classmethod
    def by(cls, table: JobTable, ends: Ends, *keys: Indices) -> "Shelf":
        """Each of `keys` has one for each row of the table."""
        every = np.concatenate([column[ends.rows] for column in keys])
        return cls(table, ends, every, np.tile(np.arange(len(ends.rows)), len(keys)))

    def window(self, keys: Indices, oldest: Indices | int, before: Indices) -> "Window":
        """Give, for each key, its jobs whose ranks are from `oldest` up to `before`."""
        first, end = self.place(keys, oldest), self.place(keys, before)
        return Window(self, keys, np.minimum(first, end), end)

    def place(self, keys: Indices, ranks: Indices | int) -> Indices:
        return self._places.searchsorted(keys * self._width + np.minimum(ranks, self._width - 1))


@dataclass(frozen=True)
class Window:
    """For each moment, a run of a shelf's jobs."""

    shelf: Shelf
    keys: Indices
    first: Indices
    end: Indices

    @property
    def size(self) -> Indices:
        return self.end - self.first

    @property
    def failed(self) -> Indices:
        return np.asarray(self.shelf.failed_before[self.end] - self.shelf.failed_before[self.first])

    @property
    def judged(self) -> Indices:
        return np.asarray(self.shelf.judged_before[self.end] - self.shelf.judged_before[self.first])

    @property
    def oldest_rank(self) -> Indices:
        return np.where(self.size > 0, self.shelf.ranks[self.first], np.iinfo(np.intp).max)

    @property
    def newest_rank(self) -> Indices:
        return np.where(self.size > 0, self.shelf.ranks[self.end - 1], -1)

    def last(self, count: int) -> "Window":
        return Window(self.shelf, self.keys, np.maximum(self.first, self.end - count), self.end)

    def since(self, ranks: Indices) -> "Window":
        first = self.shelf.place(self.keys, ranks)
        return Window(self.shelf, self.keys, np.clip(first, self.first, self.end), self.end)

    def rate(self, prior: Floats | float, weight: float = 1) -> Floats:
        """Give the share that failed, as if `weight` more jobs had failed at the rate `prior`."""
        return np.asarray((self.failed + weight * prior) / (self.judged + weight))

    def newest(self, count: int) -> "Latest":
        places = self.end[:, None] - np.arange(1, count + 1)
        return Latest(self.shelf.rows[np.maximum(places, -1)], places >= self.first[:, None])


class Latest(NamedTuple):
    """For each moment, some rows of the table, newest first."""

    rows: Indices
    present: NDArray[np.bool_]

    def only(self, count: int) -> "Latest":
        return Latest(self.rows[:, :count], self.present[:, :count])

    def mean(self, column: NDArray[Any]) -> Floats:
        """Average a column of the table over them. NaN if none has a value."""
        values = column[self.rows]
        known = self.present & (values == values)
        return np.asarray(np.where(known, values, 0).sum(axis=1, dtype=float) / known.sum(axis=1))


class Tally:
    """Counts, by key, what had happened before a time."""

    def __init__(self, keys: Indices, times: Floats, weights: Indices | None = None) -> None:
        happened = np.flatnonzero((times < np.inf) & (keys != NONE))
        places = _on_one_axis(keys[happened], times[happened])
        order = places.argsort()
        self._places = places[order]
        self._totals = np.arange(len(order) + 1) if weights is None else np.append(0, weights[happened[order]].cumsum())

    def before(self, keys: Indices, times: Floats) -> Indices:
        first, end = (self._places.searchsorted(_on_one_axis(keys, when)) for when in (np.zeros(1), times))
        return np.asarray(self._totals[end] - self._totals[first])


def _on_one_axis(keys: Indices, times: Floats) -> Indices:
    return np.asarray((keys << 34) + np.ceil(times).clip(0, (1 << 34) - 1).astype(np.intp))
