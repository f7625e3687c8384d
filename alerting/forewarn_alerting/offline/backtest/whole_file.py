"""A series file as a source in which series go stale, for the models that look at many metrics at once."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from forewarn_alerting.offline.backtest.own_times import samples_between
from forewarn_alerting.series.embedded.functions import RangeSamples
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.embedded.storage import LOOKBACK, LabelFilter
from forewarn_alerting.series.files import Track
from forewarn_alerting.series.labels import NAME, Labels
from forewarn_alerting.series.source import Vector


class WholeFile:
    def __init__(self, tracks: Mapping[Labels, Track], shortest_step: float) -> None:
        self._tracks: dict[str, dict[Labels, Track]] = defaultdict(dict)
        for labels, track in tracks.items():
            self._tracks[dict(labels)[NAME]][labels] = track
        gaps = [float(np.median(np.diff(track.times))) for track in tracks.values() if len(track.times) > 1]
        self.step = max(shortest_step, float(np.median(gaps or [0])))
        """The usual time between two samples."""
        self.start = min(float(track.times[0]) for track in tracks.values())
        self.end = max(float(track.times[-1]) for track in tracks.values())
        self._lookback = max(LOOKBACK, 1.5 * self.step)

    def moments(self) -> list[float]:
        """Give times a step apart, leaving out those that bring no new sample."""
        tracks = (track for of_metric in self._tracks.values() for track in of_metric.values())
        steps = {step for track in tracks for step in np.ceil((track.times - self.start) / self.step).tolist()}
        return [self.start + step * self.step for step in sorted(steps)]

    async def instant(self, expr: str, at: float) -> Vector:
        return compile_query(expr).evaluate(self, at)

    async def range(self, expr: str, start: float, end: float, step: float) -> dict[float, Vector]:
        times = (start + index * step for index in range(math.floor((end - start) / step) + 1))
        return {time: vector for time in times if time >= self.start and (vector := await self.instant(expr, time))}

    def latest(self, metric: str, at: float) -> Vector:
        return {
            labels: float(values[index - 1])
            for labels, (times, values) in self._tracks[metric].items()
            if (index := times.searchsorted(at, "right")) and times[index - 1] > at - self._lookback
        }

    def between(self, metric: str, after: float, end: float, wanted: LabelFilter) -> RangeSamples | None:
        return samples_between(self._tracks[metric].items(), after, end, wanted)
