"""A query's answer as arrays. It is a mapping like any other, whose labels are made only if somebody reads them."""

from collections.abc import ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.series.columns import Mask, Rows, SeriesSet, remembered
from forewarn_alerting.series.labels import Labels

Floats = NDArray[np.float64]

FEW = 200
"""For up to this many series, numpy's calls cost more than its work, and remembering costs little memory."""

_few_series = lru_cache(maxsize=1024)(SeriesSet.of)
_joined = remembered(SeriesSet.joined)
_few_labels = remembered(SeriesSet.labels)


class Subset(NamedTuple):
    """Some series of a set. `None` stands in its place for all of them."""

    series: SeriesSet
    rows: Rows


def subset(series: SeriesSet, mask: Mask) -> Subset | None:
    rows = mask.nonzero()[0]
    return Subset(series.take(rows), rows) if len(rows) < series.size else None


@remembered
def _subset_of_few(series: SeriesSet, mask: bytes) -> Subset | None:
    return subset(series, np.frombuffer(mask, bool))


class Table(Mapping[Labels, float]):
    __slots__ = ("_as_dict", "numbers", "series")

    def __init__(self, series: SeriesSet, numbers: Floats) -> None:
        self.series, self.numbers = series, numbers
        self._as_dict: dict[Labels, float] | None = None

    @classmethod
    def of(cls, vector: Mapping[Labels, float]) -> "Table":
        if isinstance(vector, Table):
            return vector
        if not vector:
            return EMPTY
        series = _few_series(tuple(vector)) if len(vector) <= FEW else SeriesSet.of(vector)
        return cls(series, np.fromiter(vector.values(), float, len(vector)))

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        parts = [table for table in tables if table.series.size]
        if len(parts) < 2:
            return parts[0] if parts else EMPTY
        return cls(_joined(*(part.series for part in parts)), np.concatenate([part.numbers for part in parts]))

    def where(self, mask: Mask) -> "Table":
        series = self.series
        return self.only(_subset_of_few(series, mask.tobytes()) if series.size <= FEW else subset(series, mask))

    def only(self, some: Subset | None) -> "Table":
        return self if some is None else Table(some.series, self.numbers.take(some.rows))

    def take(self, rows: Rows) -> "Table":
        return Table(self.series.take(rows), self.numbers.take(rows))

    def __len__(self) -> int:
        return self.series.size

    def __getitem__(self, labels: Labels) -> float:
        return self._dict()[labels]

    def __iter__(self) -> Iterator[Labels]:
        return iter(self._dict())

    def __repr__(self) -> str:
        return repr(self._dict())

    def keys(self) -> KeysView[Labels]:
        return self._dict().keys()

    def values(self) -> ValuesView[float]:
        return self._dict().values()

    def items(self) -> ItemsView[Labels, float]:
        return self._dict().items()

    def _dict(self) -> dict[Labels, float]:
        if self._as_dict is None:
            labels = _few_labels(self.series) if len(self) <= FEW else self.series.labels()
            self._as_dict = dict(zip(labels, self.numbers.tolist(), strict=True))
        return self._as_dict


EMPTY = Table(SeriesSet({}, 0), np.zeros(0))
