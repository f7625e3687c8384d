"""Windows on the job history: for many moments at once, the jobs of a key that had ended before each.

A job's rank is its place in the order in which jobs ended. A failure that was the cluster's is in the windows only from
its end until that became known. After that it is as if it had never been submitted, so it takes no other job's place.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.models.job_risk.table import NONE, Floats, Indices, Mask


class EndedJobs(NamedTuple):
    """Columns by rank. Each has a dummy at its end, for the rank NONE to point at."""

    rows: Indices
    failed: Floats
    end: Floats
    counts_until: Floats
    """Infinite, unless its failure was the cluster's."""


class _SortedJobs:
    """Jobs, grouped by a key and sorted by rank within it."""

    def __init__(self, ended: EndedJobs, keys: Indices, ranks: Indices) -> None:
        self._width = len(ended.rows)
        self._places = np.sort(keys * self._width + ranks)
        ranks = self._places % self._width
        labels = ended.failed[ranks]
        self.failed_before = np.append(False, labels == 1).cumsum(dtype=np.int32)
        self.labelled_before = np.append(False, labels >= 0).cumsum(dtype=np.int32)
        self.ranks = np.append(ranks, NONE).astype(np.int32)

    def span(self, keys: Indices, oldest: Indices | int, before: Indices) -> "_Span":
        first, end = self.place(keys, oldest), self.place(keys, before)
        return _Span(self, keys, np.minimum(first, end), end)

    def place(self, keys: Indices, ranks: Indices | int) -> Indices:
        return self._places.searchsorted(keys * self._width + np.minimum(ranks, self._width - 1))


@dataclass(frozen=True)
class _Span:
    """For each moment, the jobs from `first` up to `end` in a _SortedJobs."""

    jobs: _SortedJobs
    keys: Indices
    first: Indices
    end: Indices

    @property
    def size(self) -> Indices:
        return self.end - self.first

    def total(self, before: NDArray[np.int32]) -> Indices:
        return np.asarray(before[self.end] - before[self.first], np.intp)

    def last(self, count: Indices) -> "_Span":
        return replace(self, first=np.maximum(self.first, self.end - count))

    def since(self, ranks: Indices) -> "_Span":
        return replace(self, first=np.clip(self.jobs.place(self.keys, ranks), self.first, self.end))

    def rank_of(self, nth: Indices | int) -> Indices:
        """Return the rank of the nth newest job, from 1, or NONE if there are fewer."""
        return self.jobs.ranks[np.where((nth >= 1) & (nth <= self.size), self.end - nth, -1)].astype(np.intp)

    def newest_ranks(self, count: int) -> Indices:
        places = self.end[:, None] - np.arange(1, count + 1)
        return self.jobs.ranks[np.where(places >= self.first[:, None], places, -1)].astype(np.intp)


class JobsByKey:
    """Ended jobs, grouped by a key. A job may be listed under several keys."""

    def __init__(self, ended: EndedJobs, keys: Indices, ranks: Indices) -> None:
        is_listed = (keys != NONE) & (ranks != NONE)
        keys, ranks = keys[is_listed].astype(np.intp), ranks[is_listed]
        lasts = np.isinf(ended.counts_until[ranks])
        self._ended, self._lasting = ended, _SortedJobs(ended, keys[lasts], ranks[lasts])
        self._victim_keys, self._victim_ranks = keys[~lasts], ranks[~lasts]

    def at(self, times: Floats) -> "KnownJobs":
        """List each of the cluster's victims once for each of these times at which it still counted."""
        distinct, slots = np.unique(times, return_inverse=True)
        ended, ranks = self._ended, self._victim_ranks
        first, end = (distinct.searchsorted(column[ranks], "right") for column in (ended.end, ended.counts_until))
        copies = np.maximum(end - first, 0)
        slot = np.arange(copies.sum()) + np.repeat(first + copies - copies.cumsum(), copies)
        passing = _SortedJobs(ended, np.repeat(self._victim_keys, copies) * len(distinct) + slot, ranks.repeat(copies))
        return KnownJobs(ended.rows, self._lasting, passing, slots, len(distinct))


class KnownJobs(NamedTuple):
    """A JobsByKey as it stood at some moments."""

    rows: Indices
    lasting: _SortedJobs
    passing: _SortedJobs
    """Failures that would later be found to be the cluster's. Its keys include the slot of the moment's time."""
    slots: Indices
    slot_count: int

    def window(self, keys: Indices, oldest: Indices | int, before: Indices) -> "JobWindow":
        """Return, for each key, its jobs whose ranks are from `oldest` up to `before`. The moments are axis 0."""
        timed_keys = keys * self.slot_count + self.slots.reshape(-1, *[1] * (keys.ndim - 1))
        spans = self.lasting.span(keys, oldest, before), self.passing.span(timed_keys, oldest, before)
        return JobWindow(self.rows, keys, *spans)


@dataclass(frozen=True)
class JobWindow:
    """For each moment, some jobs of one key. It merges two spans by rank, so nothing shows which a job is in."""

    _rows: Indices
    keys: Indices
    _lasting: _Span
    _passing: _Span

    @property
    def size(self) -> Indices:
        return self._lasting.size + self._passing.size

    @property
    def failed(self) -> Indices:
        return np.asarray(sum(span.total(span.jobs.failed_before) for span in (self._lasting, self._passing)))

    @property
    def labelled(self) -> Indices:
        """How many failed or succeeded, and were not cancelled, say."""
        return np.asarray(sum(span.total(span.jobs.labelled_before) for span in (self._lasting, self._passing)))

    @property
    def oldest_rank(self) -> Indices:
        spans = self._lasting, self._passing
        one, other = (np.where(span.size > 0, span.rank_of(span.size), np.iinfo(np.intp).max) for span in spans)
        return np.asarray(np.minimum(one, other))

    @property
    def newest_rank(self) -> Indices:
        return np.asarray(np.maximum(self._lasting.rank_of(1), self._passing.rank_of(1)))

    def last(self, count: int) -> "JobWindow":
        # A binary search for how many of the last `count` are passing ones.
        taken = np.zeros_like(self._passing.end)
        for bit in reversed(range(int(self._passing.size.max(initial=0)).bit_length())):
            more = taken + (1 << bit)
            is_among = (more <= count) & (self._passing.rank_of(more) > self._lasting.rank_of(count - more + 1))
            taken = np.where(is_among, more, taken)
        return replace(self, _lasting=self._lasting.last(count - taken), _passing=self._passing.last(taken))

    def since(self, ranks: Indices) -> "JobWindow":
        return replace(self, _lasting=self._lasting.since(ranks), _passing=self._passing.since(ranks))

    def rate(self, prior: Floats | float, weight: float = 1) -> Floats:
        """Return the share that failed, as if `weight` more jobs had failed at the rate `prior`."""
        return np.asarray((self.failed + weight * prior) / (self.labelled + weight))

    def newest(self, count: int) -> "JobRows":
        ranks = self._lasting.newest_ranks(count)
        if self._passing.size.any():
            ranks = -np.sort(-np.hstack([ranks, self._passing.newest_ranks(count)]))[:, :count]
        return JobRows(self._rows[ranks], ranks != NONE)

    def rows_of(self, moment: int) -> Indices:
        spans = self._lasting, self._passing
        ranks: Indices = np.concatenate([span.jobs.ranks[span.first[moment] : span.end[moment]] for span in spans])
        return self._rows[ranks]


class JobRows(NamedTuple):
    """For each moment, some rows of the table. Where there are too few, the rest are not `present`."""

    rows: Indices
    present: Mask

    def values(self, column: NDArray[Any], missing: float = np.nan) -> NDArray[Any]:
        return np.where(self.present, column[self.rows], missing)

    def mean(self, column: NDArray[Any]) -> Floats:
        """Average a column of the table over them. NaN if none has a value."""
        values = self.values(column)
        return np.asarray(np.nansum(values, axis=1, dtype=float) / (~np.isnan(values)).sum(axis=1))
