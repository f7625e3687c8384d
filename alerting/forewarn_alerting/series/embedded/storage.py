"""Samples in memory, and how long they are kept."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from forewarn_alerting.series.columns import SeriesSet, groups, remembered
from forewarn_alerting.series.embedded.matchers import Matchers
from forewarn_alerting.series.embedded.ranges import RangeSamples
from forewarn_alerting.series.embedded.stream import Frame, Stream, time_of
from forewarn_alerting.series.labels import Labels
from forewarn_alerting.series.source import Vector
from forewarn_alerting.series.table import EMPTY, Subset, Table

LOOKBACK = 300.0
# An old frame stands in for later ones over at most this share of its age.
THINNING = 1 / 16
GROWTH_BETWEEN_CHECKS = 1.2
"""A stream is searched for ended series each time that it has grown by this factor."""
REMEMBER_FOR = 3600.0
"""Seconds for which what queries have worked out is kept. Values that flap give them new sets to join without end."""


@dataclass(frozen=True)
class Retention:
    """How long a metric's samples are kept."""

    whole: float
    """Seconds for which every sample is kept."""
    thinned: float = 0.0
    """Seconds for which some are, for forecasts."""
    fixed: frozenset[tuple[float, float]] = frozenset()
    """The start and end of each period that is kept for good, since an `@` names its time."""

    def __or__(self, other: "Retention") -> "Retention":
        return Retention(max(self.whole, other.whole), max(self.thinned, other.thinned), self.fixed | other.fixed)


StreamKey = tuple[str, str]
"""Metric and origin."""
FrameKey = tuple[str, str, float]
"""Metric, origin and time."""
LabelFilter = Callable[[Labels], bool]


class Readable(Protocol):
    """What a query needs of whatever holds the samples."""

    def metrics(self) -> Iterable[str]: ...

    def latest(self, metric: str, at: float, *, times: bool = False) -> Table:
        """With `times`, give each sample's time in place of its value."""

    def between(
        self, metric: str, after: float, end: float, wanted: Matchers, *, with_repeats: bool
    ) -> list[RangeSamples]:
        """As in Prometheus 3, a sample exactly at `after` is left out.

        Without repeats, a sample that equals the one before it may be left out too.
        """


class Storage:
    """The streams of every metric, by origin: a scraped instance or a recording rule.

    Queries may read it in other threads, so they copy a dictionary before they go through it.
    """

    def __init__(self) -> None:
        self._streams: dict[str, dict[str, Stream]] = defaultdict(dict)
        self._forgot_at = 0.0

    def append(self, metric: str, origin: str, time: float, vector: Vector, until: float = 0.0) -> None:
        if origin not in self._streams[metric]:
            self.put((metric, origin), Stream())
        self._streams[metric][origin].append(time, Table.of(vector), until)

    def put(self, key: StreamKey, stream: Stream) -> None:
        self._streams[key[0]][key[1]] = stream

    def is_empty_before(self, metric: str, origin: str, time: float) -> bool:
        """Tell whether an origin's series have all ended before this time, or it has had none."""
        stream = self._streams.get(metric, {}).get(origin)
        return not (stream and stream.frames) or (not stream.frames[-1].present and stream.frames[-1].time < time)

    def metrics(self) -> Iterable[str]:
        return list(self._streams)

    def latest(self, metric: str, at: float, *, times: bool = False) -> Table:
        current = [
            (frame, stream)
            for stream in self._of(metric)
            if (frame := stream.frame_at(at)) and frame.present and frame.stands_until > at - LOOKBACK
        ]
        if len(current) < 2:
            return current[0][1].table(current[0][0], times=times) if current else EMPTY
        # Two origins can have the same series. Its newest sample stands, and of two at one time the first.
        current.sort(key=lambda pair: -pair[0].time)
        every = Table.joined([stream.table(frame, times=times) for frame, stream in current])
        return every.only(_each_once(every.series))

    def between(
        self, metric: str, after: float, end: float, wanted: Matchers, *, with_repeats: bool
    ) -> list[RangeSamples]:
        streams = self._of(metric)
        # Where two origins have the same series, their samples take turns.
        found = (each.between(after, end, wanted, with_repeats=with_repeats or len(streams) > 1) for each in streams)
        return [samples for samples in found if samples]

    def thin(self, retentions: Mapping[str, Retention], now: float) -> None:
        for (metric, origin), stream in self.streams().items():
            stream.frames = _thin(stream.frames, retentions[metric], now) if metric in retentions else []
            if not stream.frames:
                del self._streams[metric][origin]
        if abs(now - self._forgot_at) >= REMEMBER_FOR:
            self._forgot_at = now
            for stream in self.streams().values():
                stream.forget_answers()
        # One at a time, since the store must then write the whole stream again. With short jobs many are due at once,
        # so the one that has grown most goes first, or the last would never have its turn.
        grown = [(key, stream) for key, stream in self.streams().items() if stream.growth > GROWTH_BETWEEN_CHECKS]
        for key, stream in sorted(grown, key=lambda pair: -pair[1].growth):
            self.put(key, smaller := stream.without_ended_series())
            if smaller is not stream:
                break

    def move(self, moved: Callable[[float], float]) -> None:
        """Give every frame the time that a stepped clock would have given it."""
        for stream in self.streams().values():
            stream.frames = [replace(f, time=moved(f.time), stands_until=moved(f.stands_until)) for f in stream.frames]

    def streams(self) -> dict[StreamKey, Stream]:
        return {(metric, o): stream for metric, origins in self._streams.items() for o, stream in origins.items()}

    def frames(self) -> Iterator[tuple[FrameKey, Frame]]:
        for key, stream in self.streams().items():
            yield from (((*key, frame.time), frame) for frame in stream.frames)

    def _of(self, metric: str) -> list[Stream]:
        return list(self._streams.get(metric, {}).values())


@remembered
def _each_once(series: SeriesSet) -> Subset | None:
    first, _ = groups(series.keys())
    return Subset(series.take(first), first) if len(first) < series.size else None


def _thin(frames: list[Frame], retention: Retention, now: float) -> list[Frame]:
    recent = bisect_right(frames, now - retention.whole, key=time_of)
    kept: list[Frame] = []
    for frame in frames[:recent] if retention.thinned or retention.fixed else ():
        if any(start <= frame.time <= end for start, end in retention.fixed):
            kept.append(frame)
        elif not retention.thinned:
            continue
        elif kept and frame.stands_until - kept[-1].time < THINNING * (now - frame.time):
            kept[-1] = replace(kept[-1], stands_until=frame.stands_until)
        elif frame.stands_until > now - retention.thinned - retention.whole:
            kept.append(frame)
    return kept + frames[recent:]
