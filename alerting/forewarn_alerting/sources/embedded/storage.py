"""Samples in memory. They are kept as they arrive: one frame for each metric and scrape."""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter

from forewarn_alerting.labels import Labels
from forewarn_alerting.sources.source import Vector

LOOKBACK = 300.0
THINNED_FRAMES = 240

_time_of = attrgetter("time")


@dataclass(slots=True)
class Frame:
    """A metric's series from one origin at one time. A series that the next frame lacks is stale."""

    time: float
    series: tuple[Labels, ...]
    values: "array[float]"
    stands_until: float
    """The time of the last later frame that thinning dropped in this one's favour."""


@dataclass(frozen=True)
class Retention:
    whole: float
    """Seconds for which every sample is kept."""
    thinned: float = 0.0
    """Seconds for which some are, for forecasts."""

    def __or__(self, other: "Retention") -> "Retention":
        return Retention(max(self.whole, other.whole), max(self.thinned, other.thinned))


FrameKey = tuple[str, str, float]
"""Metric, origin and time."""


class Storage:
    def __init__(self) -> None:
        self._frames: dict[str, dict[str, list[Frame]]] = defaultdict(dict)

    def append(self, metric: str, origin: str, time: float, vector: Vector, until: float = 0.0) -> None:
        frames = self._frames[metric].setdefault(origin, [])
        while frames and frames[-1].time >= time:  # The clock was set back.
            frames.pop()
        series = tuple(vector)
        if frames and frames[-1].series == series:
            series = frames[-1].series
        frames.append(Frame(time, series, array("d", vector.values()), max(time, until)))

    def latest(self, metric: str, at: float) -> Vector:
        vector: Vector = {}
        for frames in self._frames.get(metric, {}).values():
            index = bisect_right(frames, at, key=_time_of)
            if index and frames[index - 1].stands_until > at - LOOKBACK:
                vector.update(zip(frames[index - 1].series, frames[index - 1].values, strict=True))
        return vector

    def between(self, metric: str, after: float, end: float) -> dict[Labels, tuple[list[float], list[float]]]:
        """Give each series' times and values. As in Prometheus 3, a sample exactly at `after` is left out."""
        found: dict[Labels, tuple[list[float], list[float]]] = {}
        for frames in self._frames.get(metric, {}).values():
            first, last = (bisect_right(frames, time, key=_time_of) for time in (after, end))
            series, rows = None, []
            for frame in frames[first:last]:
                if frame.series is not series:
                    series = frame.series
                    rows = [found.setdefault(labels, ([], [])) for labels in series]
                for (times, values), value in zip(rows, frame.values, strict=True):
                    times.append(frame.time)
                    values.append(value)
        return found

    def thin(self, retentions: Mapping[str, Retention], now: float) -> None:
        for metric, origins in list(self._frames.items()):
            for origin, frames in list(origins.items()):
                origins[origin] = _thinned(frames, retentions[metric], now) if metric in retentions else []
                if not origins[origin]:
                    del origins[origin]

    def frames(self) -> Iterable[tuple[FrameKey, Frame]]:
        for metric, origins in self._frames.items():
            for origin, frames in origins.items():
                yield from (((metric, origin, frame.time), frame) for frame in frames)


def _thinned(frames: list[Frame], retention: Retention, now: float) -> list[Frame]:
    recent = bisect_right(frames, now - retention.whole, key=_time_of)
    kept: list[Frame] = []
    if retention.thinned:
        step = retention.thinned / THINNED_FRAMES
        for frame in frames[:recent]:
            if kept and kept[-1].time // step == frame.time // step:
                kept[-1].stands_until = frame.stands_until
            elif frame.stands_until > now - retention.thinned - retention.whole:
                kept.append(frame)
    return kept + frames[recent:]
