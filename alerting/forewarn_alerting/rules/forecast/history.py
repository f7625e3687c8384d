"""The past of many series, each with its own times. Samples are kept further apart the older they are."""

from collections.abc import Mapping

import numpy as np

from forewarn_alerting.rules.forecast.past import Counts, Floats
from forewarn_alerting.series.labels import Labels

COLUMNS = 240
# The fewest columns that the statistics can be run on.
NARROWEST = 3


class History:
    def __init__(self, window: float) -> None:
        self._window = window
        self._rows: dict[Labels, int] = {}
        self._samples: Floats = np.zeros((2, 0, COLUMNS))
        """Times, then values. A row is filled from the left."""
        self._counts: Counts = np.zeros(0, np.intp)

    def add(self, time: float, vector: Mapping[Labels, float]) -> Counts:
        """Add samples that are newer than any before. Give their series' rows, which hold until `forget`."""
        rows = np.array([self._rows.setdefault(labels, len(self._rows)) for labels in vector], np.intp)
        if (lacking := len(self._rows) - len(self._counts)) > 0:
            more = lacking + len(self._rows) // 4
            self._samples, self._counts = (
                np.pad(self._samples, ((0, 0), (0, more), (0, 0))),
                np.pad(self._counts, (0, more)),
            )
        self._make_room(rows[self._counts[rows] == COLUMNS], time)
        self._samples[0, rows, self._counts[rows]] = time
        self._samples[1, rows, self._counts[rows]] = list(vector.values())
        self._counts[rows] += 1
        return rows

    def of(self, rows: Counts, now: float) -> tuple[Floats, Floats]:
        """Give the times and values inside the window. A short row repeats its first sample on the left."""
        counts = self._counts[rows][:, None]
        expired = ((self._samples[0, rows] < now - self._window) & (np.arange(COLUMNS) < counts)).sum(axis=1)[:, None]
        columns = np.maximum(counts + np.arange(-max((counts - expired).max(), NARROWEST), 0), expired)
        times, values = np.take(self._samples.reshape(2, -1), columns + COLUMNS * rows[:, None], axis=1)
        return times, values

    def series(self, labels: Labels) -> tuple[Floats, Floats]:
        """Give a copy of one series' times and values, which are empty if it is not known."""
        row = self._rows.get(labels)
        times, values = np.zeros((2, 0)) if row is None else self._samples[:, row, : self._counts[row]].copy()
        return times, values

    def forget(self, before: float) -> None:
        """Drop the series that have had no sample since `before`, once they are enough to be worth moving the rest."""
        rows = np.arange(len(self._rows))
        alive = self._samples[0, rows, self._counts[rows] - 1] >= before
        if alive.sum() < 0.9 * len(rows):
            kept = (labels for labels, keep in zip(self._rows, alive, strict=True) if keep)
            self._rows = {labels: row for row, labels in enumerate(kept)}
            self._samples, self._counts = np.take(self._samples, rows[alive], axis=1), self._counts[rows[alive]]

    def _make_room(self, rows: Counts, now: float) -> None:
        """Drop each row's oldest sample if it has expired, or else the one that leaves the least gap for its age."""
        if not len(rows):
            return
        times = self._samples[0, rows]
        dropped = 1 + ((times[:, 2:] - times[:, :-2]) / (now - times[:, 1:-1])).argmin(axis=1)
        moved = np.arange(COLUMNS - 1) >= np.where(times[:, 0] < now - self._window, 0, dropped)[:, None]
        for matrix in self._samples:
            old = matrix[rows]
            matrix[rows, :-1] = np.where(moved, old[:, 1:], old[:, :-1])
        self._counts[rows] -= 1
