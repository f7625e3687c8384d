"""The stored samples of a forecast's series, and the window of them that one evaluation looks at."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.series.labels import Labels

Floats = NDArray[np.float64]
Counts = NDArray[np.intp]

MAX_SAMPLES = 240
"""How many samples of each series are kept."""
MIN_COLUMNS = 3
"""The statistics need arrays of at least this width."""
NOISE_SAMPLES = 60
MAD_TO_SIGMA = 1.4826
"""Turns a median absolute deviation into the standard deviation of normal noise."""


class History:
    """Samples of many series, each with its own times. Older samples are thinned out to make room."""

    def __init__(self, window: float) -> None:
        self._window = window
        self._rows: dict[Labels, int] = {}
        self._samples: Floats = np.zeros((2, 0, MAX_SAMPLES))
        """Times, then values. A row is filled from the left."""
        self._counts: Counts = np.zeros(0, np.intp)

    def __contains__(self, labels: Labels) -> bool:
        return labels in self._rows

    def add(self, time: float, vector: Mapping[Labels, float]) -> Counts:
        """Add samples that are newer than any before. Return their rows, which are valid until `forget`."""
        rows = np.array([self._rows.setdefault(labels, len(self._rows)) for labels in vector], np.intp)
        if (missing := len(self._rows) - len(self._counts)) > 0:
            more = missing + len(self._rows) // 4
            self._samples = np.pad(self._samples, ((0, 0), (0, more), (0, 0)))
            self._counts = np.pad(self._counts, (0, more))
        self._make_room(rows[self._counts[rows] == MAX_SAMPLES], time)
        self._samples[0, rows, self._counts[rows]] = time
        self._samples[1, rows, self._counts[rows]] = list(vector.values())
        self._counts[rows] += 1
        return rows

    def of(self, rows: Counts, now: float) -> tuple[Floats, Floats]:
        """Return the times and values in the window. A short row repeats its first sample on the left."""
        counts = self._counts[rows][:, None]
        expired = ((self._samples[0, rows] < now - self._window) & (np.arange(MAX_SAMPLES) < counts)).sum(axis=1)[
            :, None
        ]
        columns = np.maximum(counts + np.arange(-max((counts - expired).max(), MIN_COLUMNS), 0), expired)
        times, values = np.take(self._samples.reshape(2, -1), columns + MAX_SAMPLES * rows[:, None], axis=1)
        return times, values

    def series(self, labels: Labels) -> tuple[Floats, Floats]:
        """Return a copy of one series' times and values, which are empty if it is not known."""
        row = self._rows.get(labels)
        times, values = np.zeros((2, 0)) if row is None else self._samples[:, row, : self._counts[row]].copy()
        return times, values

    def forget(self, before: float) -> None:
        """Drop the series that have had no sample since `before`, once they are a tenth of all."""
        rows = np.arange(len(self._rows))
        alive = self._samples[0, rows, self._counts[rows] - 1] >= before
        if alive.sum() < 0.9 * len(rows):
            kept = (labels for labels, keep in zip(self._rows, alive, strict=True) if keep)
            self._rows = {labels: row for row, labels in enumerate(kept)}
            self._samples = np.take(self._samples, rows[alive], axis=1)
            self._counts = self._counts[rows[alive]]

    def _make_room(self, rows: Counts, now: float) -> None:
        """Drop each row's oldest sample if it has expired, or else the one that leaves the least gap for its age."""
        if not len(rows):
            return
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
