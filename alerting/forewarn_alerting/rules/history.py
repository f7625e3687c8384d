"""The recent past of an expression, as one matrix: fetched once, then extended at each evaluation."""

import math
from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.labels import Labels
from forewarn_alerting.sources.source import Source, Vector

Floats = NDArray[np.float64]

# The newest columns are an evaluation apart. Older ones are thinned to an even grid over the window.
FINE_COLUMNS = 80
COARSE_COLUMNS = 160
FORGET_AFTER = 1 / 8  # Of the window.


class History:
    def __init__(self, expr: str, window: float, interval: float) -> None:
        self._expr = expr
        self._window = window
        self._interval = interval
        self._times: list[float] = []
        self._rows: dict[Labels, int] = {}
        self._values: Floats = np.empty((0, 0))

    async def extend(self, source: Source, now: float) -> Vector:
        """Catch up to `now`, and give the series that have a finite value then."""
        vector = await source.instant(self._expr, now)
        current = {labels: value for labels, value in vector.items() if math.isfinite(value)}
        self._keep_columns(list(range(bisect_left(self._times, now))))  # In case the clock was set back.
        self._append(await self._missed(source, now) | {now: current})
        self._thin(now)
        return current

    def of(self, series: list[Labels]) -> tuple[Floats, Floats]:
        """Give the times, and a row of values for each series, with NaN where it had none."""
        return np.array(self._times), self._values[[self._rows[labels] for labels in series]]

    async def _missed(self, source: Source, now: float) -> dict[float, Vector]:
        start = max([*self._times[-1:], now - self._window])
        fine_start = max(start, now - FINE_COLUMNS * self._interval)
        coarse_step = max(self._window / COARSE_COLUMNS, self._interval)
        missed: dict[float, Vector] = {}
        for first, last, step in ((start, fine_start, coarse_step), (fine_start, now, self._interval)):
            if last - first > 3 * step:
                missed |= await source.range(self._expr, first + step, last - step / 2, step)
        return missed

    def _append(self, vectors: dict[float, Vector]) -> None:
        rows, (old_rows, old_columns) = self._rows, self._values.shape
        placed = [[rows.setdefault(labels, len(rows)) for labels in vector] for vector in vectors.values()]
        values = np.full((len(rows), old_columns + len(vectors)), np.nan)
        values[:old_rows, :old_columns] = self._values
        for column, (indices, vector) in enumerate(zip(placed, vectors.values(), strict=True), old_columns):
            values[indices, column] = list(vector.values())
        self._values = values
        self._times += vectors

    def _thin(self, now: float) -> None:
        step, first_fine = self._window / COARSE_COLUMNS, len(self._times) - FINE_COLUMNS
        self._keep_columns(
            [
                index
                for index, time in enumerate(self._times)
                if time >= now - self._window
                and (index >= first_fine or index == 0 or time // step != self._times[index - 1] // step)
            ]
        )
        # A series that has been gone for long has ended, as a finished job's has. A short gap is an outage.
        lately = bisect_left(self._times, now - self._window * FORGET_AFTER)
        alive = ~np.isnan(self._values[:, lately:]).all(axis=1)
        if not alive.all():
            kept = (labels for labels, keep in zip(self._rows, np.ravel(alive), strict=True) if keep)
            self._rows, self._values = {labels: row for row, labels in enumerate(kept)}, self._values[alive]

    def _keep_columns(self, columns: list[int]) -> None:
        if len(columns) < len(self._times):
            self._times = [self._times[index] for index in columns]
            self._values = self._values[:, columns]
