"""A job's samples, and their form in the store."""

import struct
import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.jobs.sampling.signature import Floats

KEPT_SAMPLES = 48

Numbers = NDArray[np.int64]

_VERSION = b"\x01"
_SIZES = struct.Struct("<HH")


def stride_at(numbers: Numbers) -> Numbers:
    """For each reading's number, return how many readings apart the kept samples are by then."""
    return np.asarray(1 << np.frexp(numbers // KEPT_SAMPLES)[1], np.int64)


class Samples(NamedTuple):
    names: tuple[str, ...]
    numbers: Numbers
    """Which of the job's readings these are, from 0."""
    times: Floats
    values: Floats
    """A row for each name. NaN is unknown."""

    def part(self, chosen: slice | NDArray[np.bool_]) -> "Samples":
        return Samples(self.names, self.numbers[chosen], self.times[chosen], self.values[:, chosen])

    def of(self, names: tuple[str, ...]) -> "Samples":
        """Return these series, whether or not the job has them."""
        rows = [self.names.index(name) if name in self.names else -1 for name in names]
        return self._replace(names=names, values=np.vstack([self.values, np.full(len(self.times), np.nan)])[rows])

    def after(self, earlier: "Samples") -> "Samples":
        """Fill in from `earlier` what thinning has dropped since."""
        newer = self.part(self.numbers > earlier.numbers[-1])
        values = np.hstack([earlier.of(self.names).values, newer.values])
        return Samples(
            self.names, np.append(earlier.numbers, newer.numbers), np.append(earlier.times, newer.times), values
        )

    def known(self) -> "Samples":
        """Leave out the series that have no value."""
        rows = np.flatnonzero(~np.isnan(self.values).all(axis=1)).tolist()
        return self._replace(names=tuple(self.names[row] for row in rows), values=self.values[rows])

    def is_whole(self) -> bool:
        """Tell whether it has every sample that the job held at any time while it ran."""
        return bool(np.array_equal(self.numbers, np.append(0, self.numbers + stride_at(self.numbers))[:-1]))

    def to_bytes(self) -> bytes:
        """Encode as a version byte and then, compressed, two sizes and the names, numbers, times and values."""
        known = self.known()
        names = " ".join(known.names).encode()
        counts = np.diff([self.numbers, self.times], prepend=0).astype("<i8")
        body = _SIZES.pack(len(names), len(self.times)) + names + counts.tobytes()
        return _VERSION + zlib.compress(body + known.values.astype("<f4").tobytes())

    @classmethod
    def from_bytes(cls, raw: bytes) -> "Samples | None":
        """Return None for what is damaged, or another version's."""
        if raw[:1] != _VERSION:
            return None
        try:
            body = zlib.decompress(raw[1:])
        except zlib.error:
            return None
        length, count = _SIZES.unpack_from(body)
        names, offset = tuple(body[_SIZES.size :][:length].decode().split()), _SIZES.size + length
        counts = np.frombuffer(body, "<i8", 2 * count, offset).reshape(2, count).cumsum(axis=1)
        values = np.frombuffer(body, "<f4", offset=offset + counts.nbytes).reshape(len(names), count)
        return cls(names, counts[0], counts[1].astype(np.float64), values)
