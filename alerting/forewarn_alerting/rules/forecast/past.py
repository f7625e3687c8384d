"""The samples that a forecast looks at, and the statistics that its parts share."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Counts = NDArray[np.intp]

# Turns a median of absolute deviations into the standard deviation of normal noise.
MAD_TO_SIGMA = 1.4826
NOISE_SAMPLES = 60

_erfc = np.vectorize(math.erfc, otypes=[float])


@dataclass(frozen=True)
class Past:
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
        """The standard deviation of what does not last: how far samples are from the line through their neighbours."""
        steps, changes = (np.diff(matrix[:, -NOISE_SAMPLES:]) for matrix in (self.times, self.values))
        share = np.where(steps[:, :-1] > 0, steps[:, :-1] / (steps[:, :-1] + steps[:, 1:]), np.nan)
        bends = changes[:, :-1] * (1 - share) - changes[:, 1:] * share
        return np.nan_to_num(median(np.abs(bends))) * (MAD_TO_SIGMA / math.sqrt(1.5))

    def rows(self, wanted: Counts) -> "Past":
        return Past(self.times[wanted], self.values[wanted])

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
    """Give each row's median, passing over NaN. numpy's own nanmedian is many times slower."""
    ordered, known = np.sort(rows), (rows == rows).sum(axis=1)
    every = np.arange(len(rows))
    return np.asarray((ordered[every, (known - 1) // 2] + ordered[every, known // 2]) / 2)


def normal_cdf(scores: Floats) -> Floats:
    return np.asarray(_erfc(-scores / math.sqrt(2)) / 2)
