"""The stored samples of a forecast's series, and the window of them that one evaluation looks at."""

import math
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.series.columns import Keys, SeriesSet, key_of, positions
from forewarn_alerting.series.labels import Labels
from forewarn_alerting.series.table import Floats, Table

Counts = NDArray[np.intp]

MAX_SAMPLES = 240
"""How many samples of each series are kept."""
MIN_COLUMNS = 3
"""The statistics need arrays of at least this width."""
BATCH = 500
"""Enough rows to make numpy's overhead small, and few enough to stay in the CPU's cache."""
NOISE_SAMPLES = 60
MAD_TO_SIGMA = 1.4826
"""Turns a median absolute deviation into the standard deviation of normal noise."""


class History:
    """Samples of many series, each with its own times. Older samples are thinned out to make room."""

    def __init__(self, window: float) -> None:
        self._window = window
        self._keys: Keys = np.zeros(0, np.int64)
        self._counts: Counts = np.zeros(0, np.intp)
        """A row with no samples is free."""
        self._samples: Floats = np.zeros((2, 0, MAX_SAMPLES))
        """Times, then values. A row is filled from the left."""
        self._newest: Floats = np.zeros(0)
        self._last_added: tuple[SeriesSet, Counts] | None = None

    def __contains__(self, labels: Labels) -> bool:
        return len(self.series(labels)[0]) > 0

    def copy(self) -> "History":
        twin = copy(self)
        twin._keys, twin._counts = self._keys.copy(), self._counts.copy()
        twin._samples, twin._newest = self._samples.copy(), self._newest.copy()
        return twin

    def add(self, time: float, table: Table) -> Counts:
        """Add samples that are newer than any before. Return their rows, which are valid until `forget`."""
        if not self._last_added or self._last_added[0] is not table.series:
            self._last_added = table.series, self._rows_for(table.series.keys())
        rows = self._last_added[1]
        full = rows[self._counts[rows] == MAX_SAMPLES]
        for first in range(0, len(full), BATCH):
            self._make_room(full[first : first + BATCH], time)
        columns = self._counts[rows]
        self._samples[0, rows, columns], self._samples[1, rows, columns] = time, table.numbers
        self._counts[rows], self._newest[rows] = columns + 1, time
        return rows

    def of(self, rows: Counts, now: float) -> tuple[Floats, Floats]:
        """Return the times and values in the window. A short row repeats its first sample on the left."""
        counts = self._counts[rows][:, None]
        is_expired = (self._samples[0, rows] < now - self._window) & (np.arange(MAX_SAMPLES) < counts)
        expired = is_expired.sum(axis=1)[:, None]
        columns = np.maximum(counts + np.arange(-max((counts - expired).max(), MIN_COLUMNS), 0), expired)
        times, values = np.take(self._samples.reshape(2, -1), columns + MAX_SAMPLES * rows[:, None], axis=1)
        return times, values

    def series(self, labels: Labels) -> tuple[Floats, Floats]:
        """Return a copy of one series' times and values, which are empty if it is not known."""
        keys, counts, samples = self._keys, self._counts, self._samples  # Another thread may be adding rows.
        for row in (keys == key_of(labels)).nonzero()[0]:
            if counts[row]:
                return samples[0, row, : counts[row]].copy(), samples[1, row, : counts[row]].copy()
        return np.zeros(0), np.zeros(0)

    def forget(self, before: float) -> None:
        """Drop the series that have had no sample since `before`."""
        if (ended := (self._newest < before) & (self._counts > 0)).any():
            self._counts[ended], self._last_added = 0, None

    def _rows_for(self, keys: Keys) -> Counts:
        used = self._counts.nonzero()[0]
        found = positions(self._keys[used], keys)
        is_new = found < 0
        if (needed := len(used) + is_new.sum()) > len(self._counts):
            self._grow(2 * needed)
        rows = np.append(used, 0)[found]
        rows[is_new] = (self._counts == 0).nonzero()[0][: is_new.sum()]
        self._keys[rows] = keys
        return rows

    def _grow(self, size: int) -> None:
        samples = np.zeros((2, size, MAX_SAMPLES))  # A row takes no memory until it is written.
        samples[:, : len(self._counts)], more = self._samples, (0, size - len(self._counts))
        self._samples, self._newest = samples, np.pad(self._newest, more)
        self._counts, self._keys = np.pad(self._counts, more), np.pad(self._keys, more)

    def _make_room(self, rows: Counts, now: float) -> None:
        """Drop each row's oldest sample if it has expired, or else the one that leaves the least gap for its age."""
        times = self._samples[0, rows]
        dropped = 1 + ((times[:, 2:] - times[:, :-2]) / (now - times[:, 1:-1])).argmin(axis=1)
        moved = np.arange(MAX_SAMPLES - 1) >= np.where(times[:, 0] < now - self._window, 0, dropped)[:, None]
        for matrix in self._samples:
            old = matrix[rows]
            matrix[rows, :-1] = np.where(moved, old[:, 1:], old[:, :-1])
        self._counts[rows] -= 1


@dataclass(frozen=True)
class Window:
    """Times and values, both relative to a row's last sample. A short row repeats its first sample on the left."""

    times: Floats
    values: Floats

    @property
    def age(self) -> Floats:
        return -self.times[:, 0]

    @cached_property
    def count(self) -> Counts:
        return self.samples_after(self.times[:, :1])[:, 0] + 1

    @cached_property
    def noise(self) -> Floats:
        """The standard deviation of the noise, from how far samples are from the line through their neighbours."""
        steps, changes = (np.diff(matrix[:, -NOISE_SAMPLES:]) for matrix in (self.times, self.values))
        share = np.where(steps[:, :-1] > 0, steps[:, :-1] / (steps[:, :-1] + steps[:, 1:]), np.nan)
        bends = changes[:, :-1] * (1 - share) - changes[:, 1:] * share
        return np.nan_to_num(median(np.abs(bends))) * (MAD_TO_SIGMA / math.sqrt(1.5))

    def rows(self, wanted: Counts) -> "Window":
        return Window(self.times[wanted], self.values[wanted])

    def at(self, times: Floats) -> Floats:
        """Interpolate each row at its own `times`."""
        return np.asarray(np.interp(self._end_to_end(times), self._all_times, self.values.ravel()))

    def samples_after(self, times: Floats) -> Counts:
        """Count each row's samples that are later than each of its own `times`."""
        row_ends = self.times.shape[1] * np.arange(1, len(times) + 1)[:, None]
        later = row_ends - np.searchsorted(self._all_times, self._end_to_end(times), side="right")
        return np.asarray(later + (times < self.times[:, :1]))

    @cached_property
    def _all_times(self) -> Floats:
        return self._end_to_end(self.times).ravel()

    def _end_to_end(self, times: Floats) -> Floats:
        """Put the rows on one time axis, so that one search serves them all."""
        return np.asarray(np.maximum(times, self.times[:, :1]) + np.arange(len(times))[:, None] * (self.age.max() + 1))


def median(rows: Floats) -> Floats:
    """Return each row's median, ignoring NaN. numpy's own nanmedian is many times slower."""
    ordered, known = np.sort(rows), (~np.isnan(rows)).sum(axis=1)
    every = np.arange(len(rows))
    return np.asarray((ordered[every, (known - 1) // 2] + ordered[every, known // 2]) / 2)
