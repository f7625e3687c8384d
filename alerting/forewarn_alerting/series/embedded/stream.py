"""The samples of one metric from one origin, kept as they arrive: a frame for each scrape."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.series.columns import Mask, Rows, SeriesSet, positions, remembered
from forewarn_alerting.series.embedded.matchers import Matchers, matching
from forewarn_alerting.series.embedded.ranges import RangeSamples
from forewarn_alerting.series.table import EMPTY, FEW, Floats, Subset, Table, subset

VALUE_TYPES: dict[int, np.dtype[Any]] = {1: np.dtype("u1"), 4: np.dtype("<f4"), 8: np.dtype("<f8")}
"""By their size. A frame's values have the first that holds them all exactly."""
MAX_SUBSETS = 8

time_of = attrgetter("time")


@dataclass(slots=True, eq=False)
class Frame:
    """A series that the next frame lacks is stale.

    The store knows a saved frame by its identity, so one that changes must be replaced.
    """

    time: float
    present: bytes
    """A bit for each of the stream's series, up to the last one that has a value here."""
    values: NDArray[Any]
    stands_until: float
    """The time of the last later frame that thinning dropped in this one's favour."""


def packed(mask: Mask) -> bytes:
    return np.packbits(mask).tobytes().rstrip(b"\0")


def unpacked(present: bytes, size: int) -> Mask:
    return np.unpackbits(np.frombuffer(present.ljust(1, b"\0"), np.uint8), count=size).view(bool)


@dataclass(frozen=True, eq=False)
class _Catalogue:
    """All of a stream's series. Frames with the same ones get the same set, and so what is remembered of it."""

    series: SeriesSet

    @cached_property
    def _subsets(self) -> dict[bytes, Subset]:
        return {}

    def subset(self, present: bytes) -> Subset:
        if (found := self._subsets.get(present)) is None:
            if len(self._subsets) >= (MAX_SUBSETS if self.series.size <= FEW else 2):
                self._subsets.clear()
            some = subset(self.series, unpacked(present, self.series.size))
            found = self._subsets[present] = some or Subset(self.series, np.arange(self.series.size))
        return found


class Stream:
    """A query may read it in another thread. So series are only ever added, and before the frame that has them."""

    def __init__(self, series: SeriesSet = EMPTY.series) -> None:
        self._catalogue = _Catalogue(series)
        self.frames: list[Frame] = []
        self._size_when_checked = series.size

    @property
    def series(self) -> SeriesSet:
        return self._catalogue.series

    @property
    def growth(self) -> float:
        """By what factor its series have multiplied since it was last searched for ended ones."""
        return self.series.size / max(self._size_when_checked, 1)

    def append(self, time: float, table: Table, until: float) -> None:
        present, order, new = _placed(self.series, table.series) if table else (b"", slice(0), None)
        if new is not None:
            self._catalogue = _Catalogue(SeriesSet.joined(self.series, table.series.take(new)))
        self.add(Frame(time, present, _narrowed(table.numbers[order]), max(time, until)))

    def add(self, frame: Frame) -> None:
        if self.frames and self.frames[-1].time >= frame.time:  # The clock was set back.
            self.frames = [each for each in self.frames if each.time < frame.time]
        # Sizes, limits and flags seldom change, so frames share them.
        if self.frames and (last := self.frames[-1]).present == frame.present:
            frame.present = last.present
            if last.values.tobytes() == frame.values.tobytes():
                frame.values = last.values
        self.frames.append(frame)

    def frame_at(self, time: float) -> Frame | None:
        frames = self.frames
        return frames[index - 1] if (index := bisect_right(frames, time, key=time_of)) else None

    def table(self, frame: Frame, *, times: bool = False) -> Table:
        if not frame.present:
            return EMPTY
        numbers = np.full(len(frame.values), frame.time) if times else frame.values.astype(float, copy=False)
        return Table(self._catalogue.subset(frame.present).series, numbers)

    def between(self, after: float, end: float, wanted: Matchers, *, with_repeats: bool) -> RangeSamples | None:
        frames = self.frames
        frames = frames[bisect_right(frames, after, key=time_of) : bisect_right(frames, end, key=time_of)]
        if not with_repeats:
            frames = [next(same) for _, same in groupby(frames, key=lambda frame: (frame.present, id(frame.values)))]
        # Frames in a row often have the same series, and are then moved as one block.
        runs = [list(run) for present, run in groupby(frames, key=attrgetter("present")) if present]
        if not runs:
            return None
        catalogue, times = self._catalogue, np.array([frame.time for run in runs for frame in run])
        masks = [unpacked(run[0].present, catalogue.series.size) for run in runs] if len(runs) > 1 else []
        series, rows = catalogue.subset(packed(np.logical_or.reduce(masks)) if masks else runs[0][0].present)
        series, chosen = matching(series, wanted) or (series, slice(None))
        if not series.size:
            return None
        if not masks:
            return RangeSamples.of(series, times, _block(runs[0])[:, chosen])
        return RangeSamples(series, *_ragged(runs, masks, rows[chosen], times))

    def forget_answers(self) -> None:
        """Let go of all that is remembered about its series, by giving them a new set."""
        self._catalogue = _Catalogue(SeriesSet(self.series.columns, self.series.size))

    def without_ended_series(self) -> "Stream":
        """Return the stream without the series that no frame has any longer, if they are a tenth of all."""
        self._size_when_checked = size = self.series.size
        kinds, kept = {frame.present for frame in self.frames}, np.zeros(size, bool)
        for present in kinds:
            kept |= unpacked(present, size)
        if kept.sum() > 0.9 * size:
            return self
        renumbered = {present: packed(unpacked(present, size)[kept]) for present in kinds}
        stream = Stream(SeriesSet.joined(self.series.take(kept.nonzero()[0])))
        stream.frames = [Frame(f.time, renumbered[f.present], f.values, f.stands_until) for f in self.frames]
        return stream


@remembered
def _placed(known: SeriesSet, arriving: SeriesSet) -> tuple[bytes, Rows | slice, Rows | None]:
    """Return which series a frame has, the order that its values must be put in, and which of them are new."""
    rows = positions(known.keys(), arriving.keys())
    new = (rows < 0).nonzero()[0]
    rows[new] = known.size + np.arange(len(new))
    present = np.zeros(known.size + len(new), bool)
    present[rows] = True
    is_in_order = (rows[1:] > rows[:-1]).all()
    return packed(present), slice(None) if is_in_order else rows.argsort(), new if len(new) else None


def _narrowed(values: Floats) -> NDArray[Any]:
    if len(values) > FEW:
        with np.errstate(all="ignore"):
            for size in (1, 4):
                if (narrow := values.astype(VALUE_TYPES[size])).astype(float).tobytes() == values.tobytes():
                    return narrow
    return values.astype(VALUE_TYPES[8])


def _block(run: list[Frame]) -> NDArray[Any]:
    return np.concatenate([frame.values for frame in run]).reshape(len(run), -1)


def _ragged(runs: list[list[Frame]], masks: list[Mask], rows: Rows, times: Floats) -> tuple[Rows, Floats, Floats]:
    """Return the counts, times and values of series that not every frame has."""
    values, present, first = np.empty((len(times), len(rows))), np.empty((len(times), len(rows)), bool), 0
    for run, mask in zip(runs, masks, strict=True):
        place = slice(first, first := first + len(run))
        present[place], values[place] = mask[rows], _block(run).take(mask.cumsum()[rows] - 1, axis=1)
    return present.sum(axis=0), np.broadcast_to(times, present.T.shape)[present.T], values.T[present.T]
