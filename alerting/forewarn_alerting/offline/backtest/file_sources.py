"""A series file as a source."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import promql_parser as promql

from forewarn_alerting.series.embedded.functions import Floats, RangeSamples
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.embedded.storage import LOOKBACK, LabelFilter
from forewarn_alerting.series.expressions import metric_names, parse_expression
from forewarn_alerting.series.files import Track
from forewarn_alerting.series.labels import NAME, Labels, only
from forewarn_alerting.series.source import Vector

Part = dict[str, dict[Labels, Track]]
"""Series by metric. The expressions never combine series of different parts, so each can be left out by itself."""


class OwnTimes:
    """Serves one rule's expressions at the time that `moments` last gave, for only the series sampled then."""

    def __init__(self, tracks: Mapping[Labels, Track], expressions: Sequence[str]) -> None:
        metrics = frozenset().union(*map(metric_names, expressions))
        used = {labels: track for labels, track in tracks.items() if dict(labels)[NAME] in metrics}
        self._apart = _never_combined(expressions, list(used))
        self._parts: dict[Labels, Part] = defaultdict(lambda: defaultdict(dict))
        for labels, track in used.items():
            self._parts[self.part_of(labels)][dict(labels)[NAME]][labels] = track
        self.sampled: list[Labels] = []
        """The parts that have a sample at the moment."""
        self._times_of: dict[Labels, Floats] = {}

    def part_of(self, labels: Labels) -> Labels:
        return only(labels, self._apart)

    def moments(self) -> Iterator[float]:
        parts = list(self._parts)
        timelines = [_timeline([t for each in part.values() for t in each.values()]) for part in self._parts.values()]
        if not timelines:
            return
        times = np.concatenate(timelines)
        order = np.argsort(times, kind="stable")
        owners = np.repeat(np.arange(len(parts)), list(map(len, timelines)))[order]
        moments, firsts = np.unique(times[order], return_index=True)
        for moment, first, end in zip(moments.tolist(), firsts, [*firsts[1:], len(times)], strict=True):
            self.sampled = [parts[index] for index in owners[first:end].tolist()]
            yield moment

    def is_judged(self, result: Labels, at: float) -> bool:
        """Tell whether a series that agrees with a result on all the labels that both have was sampled at `at`."""
        if result not in self._times_of:
            own = dict(result)
            self._times_of[result] = _timeline(
                [
                    track
                    for series in self._parts.get(self.part_of(result), {}).values()
                    for labels, track in series.items()
                    if all(name == NAME or own.get(name, value) == value for name, value in labels)
                ]
            )
        times = self._times_of[result]
        index = times.searchsorted(at)
        return bool(index < len(times) and times[index] == at)

    async def instant(self, expr: str, at: float) -> Vector:
        vector = compile_query(expr).evaluate(self, at)
        return {labels: value for labels, value in vector.items() if self.is_judged(labels, at)}

    async def range(self, expr: str, start: float, end: float, step: float) -> dict[float, Vector]:
        """No rule has a past to fetch: it is shown every sample in turn."""
        return {}

    def latest(self, metric: str, at: float) -> Vector:
        return {
            labels: float(values[index - 1])
            for labels, (times, values) in self._tracks(metric)
            if (index := times.searchsorted(at, "right")) and (index < len(times) or times[-1] > at - LOOKBACK)
        }

    def between(self, metric: str, after: float, end: float, wanted: LabelFilter) -> RangeSamples | None:
        return _samples_between(self._tracks(metric), after, end, wanted)

    def _tracks(self, metric: str) -> Iterator[tuple[Labels, Track]]:
        return (pair for part in self.sampled for pair in self._parts[part].get(metric, {}).items())


def _samples_between(
    tracks: Iterable[tuple[Labels, Track]], after: float, end: float, wanted: LabelFilter
) -> RangeSamples | None:
    parts = []
    for labels, (times, values) in tracks:
        first, last = times.searchsorted((after, end), "right")
        if first < last and wanted(labels):
            parts.append(RangeSamples([labels], np.array([last - first]), times[first:last], values[first:last]))
    return RangeSamples.joined(parts)


def _timeline(tracks: list[Track]) -> Floats:
    if tracks and all(np.array_equal(track.times, tracks[0].times) for track in tracks[1:]):
        return tracks[0].times
    return np.unique(np.concatenate([np.empty(0), *(track.times for track in tracks)]))


def _never_combined(expressions: Sequence[str], series: list[Labels]) -> set[str]:
    """Name the labels across which the expressions neither aggregate nor match."""
    names = {name for labels in series for name, _ in labels} - {NAME}
    if len(expressions) > 1:  # A model pairs its inputs by whatever labels both have.
        names.intersection_update(*map(dict, series))

    def narrow(node: promql.Expr) -> None:
        match node:
            case promql.AggregateExpr(modifier=modifier) if (
                modifier and modifier.type == promql.AggModifierType.Without
            ):
                names.difference_update(modifier.labels)
            case promql.AggregateExpr(modifier=modifier):
                names.intersection_update(modifier.labels if modifier else ())
            case promql.BinaryExpr(modifier=modifier) if modifier and modifier.matching:
                is_on = modifier.matching.type == promql.LabelModifierType.Include
                (names.intersection_update if is_on else names.difference_update)(modifier.matching.labels)
            case promql.Call() if node.func.name in ("absent", "vector"):
                names.clear()

    for expr in expressions:
        promql.walk(parse_expression(expr), narrow)
    return names


class WholeFile:
    """Serves all series at any time, and lets them go stale. It is for models that read many metrics at once."""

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
        return _samples_between(self._tracks[metric].items(), after, end, wanted)
