"""What a backtest reads: a series file, Prometheus' past, or what the embedded source has stored."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import promql_parser as promql

from forewarn_alerting.series.embedded.matchers import Matchers, matching
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.embedded.ranges import RangeSamples
from forewarn_alerting.series.embedded.relabelling import RELABELLINGS
from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.series.embedded.storage import LOOKBACK
from forewarn_alerting.series.expressions import metric_names, parse_expression
from forewarn_alerting.series.files import Track
from forewarn_alerting.series.labels import NAME, Labels, only
from forewarn_alerting.series.source import QueryError, Source, Vector
from forewarn_alerting.series.table import Floats, Table
from forewarn_alerting.store.store import Store
from forewarn_common.problems import BadValueError

FIRST_STEPS = 10
MAX_STEPS = 120
# A model reads every node or job, and the answers of all its queries are held at once.
POINTS_PER_QUERY = 100_000

Part = dict[str, dict[Labels, Track]]
"""Series by metric. The expressions never combine series of different parts, so each can be left out by itself."""


class OwnTimes:
    """Serves one rule's expressions at the time that `moments` last gave, for only the series sampled then."""

    def __init__(self, tracks: Mapping[Labels, Track], expressions: Sequence[str], subquery_step: float) -> None:
        present = frozenset(dict(labels)[NAME] for labels in tracks)
        metrics = frozenset().union(*(metric_names(expr, present) for expr in expressions))
        self._subquery_step, self._rewritten = subquery_step, _rewritten_labels(expressions)
        used = {labels: track for labels, track in tracks.items() if dict(labels)[NAME] in metrics}
        self._apart = _never_combined(expressions, list(used)) - self._rewritten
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
            tracks = [
                track
                for series in self._parts.get(self.part_of(result), {}).values()
                for labels, track in series.items()
                if all(name in self._rewritten or own.get(name, value) == value for name, value in labels)
            ]
            self._times_of[result] = _timeline(tracks)
        times = self._times_of[result]
        index = times.searchsorted(at)
        return bool(index < len(times) and times[index] == at)

    async def instant(self, expr: str, at: float) -> Vector:
        vector = compile_query(expr).evaluate(self, at, self._subquery_step)
        return {labels: value for labels, value in vector.items() if self.is_judged(labels, at)}

    async def range(self, expr: str, start: float, end: float, step: float) -> dict[float, Vector]:
        """Return nothing: a rule is shown every sample in turn, so it has no past to fetch."""
        return {}

    def metrics(self) -> Iterable[str]:
        return {metric for part in self.sampled for metric in self._parts[part]}

    def latest(self, metric: str, at: float, *, times: bool = False) -> Table:
        return Table.of(
            {
                labels: float((taken if times else values)[index - 1])
                for labels, (taken, values) in self._tracks(metric)
                if (index := taken.searchsorted(at, "right")) and (index < len(taken) or taken[-1] > at - LOOKBACK)
            }
        )

    def between(
        self, metric: str, after: float, end: float, wanted: Matchers, *, with_repeats: bool
    ) -> list[RangeSamples]:
        return _samples_between(self._tracks(metric), after, end, wanted)

    def _tracks(self, metric: str) -> Iterator[tuple[Labels, Track]]:
        return (pair for part in self.sampled for pair in self._parts[part].get(metric, {}).items())


def _samples_between(
    tracks: Iterable[tuple[Labels, Track]], after: float, end: float, wanted: Matchers
) -> list[RangeSamples]:
    spans = {
        labels: (times[span], values[span])
        for labels, (times, values) in tracks
        if len(times[span := slice(*times.searchsorted((after, end), "right"))])
    }
    counts = Table.of({labels: len(times) for labels, (times, _) in spans.items()})
    if not (counts := counts.only(matching(counts.series, wanted))):
        return []
    times, values = map(np.concatenate, zip(*map(spans.__getitem__, counts), strict=True))
    return [RangeSamples(counts.series, counts.numbers.astype(np.intp), times, values)]


def _timeline(tracks: list[Track]) -> Floats:
    if tracks and all(np.array_equal(track.times, tracks[0].times) for track in tracks[1:]):
        return tracks[0].times
    return np.unique(np.concatenate([np.empty(0), *(track.times for track in tracks)]))


def _rewritten_labels(expressions: Sequence[str]) -> set[str]:
    """Name the labels whose values in a result need not be those of the series behind it."""
    names = {NAME}

    def note(node: promql.Expr) -> None:
        target: object = None
        if isinstance(node, promql.Call) and node.func.name in RELABELLINGS:
            target = node.args[1]
        elif isinstance(node, promql.AggregateExpr):
            target = node.param
        if isinstance(target, promql.StringLiteral):
            names.add(target.val)

    for expr in expressions:
        promql.walk(parse_expression(expr), note)
    return names


def _never_combined(expressions: Sequence[str], series: list[Labels]) -> set[str]:
    """Name the labels across which the expressions neither aggregate nor match."""
    names = {name for labels in series for name, _ in labels} - {NAME}
    if len(expressions) > 1:  # A model pairs its inputs by whatever labels both have.
        names.intersection_update(*map(dict, series))

    def narrow(node: promql.Expr) -> None:
        match node:
            case promql.AggregateExpr(modifier=modifier):
                if modifier and modifier.type == promql.AggModifierType.Without:
                    names.difference_update(modifier.labels)
                else:
                    names.intersection_update(modifier.labels if modifier else ())
            case promql.BinaryExpr(modifier=modifier) if modifier and modifier.matching:
                if modifier.matching.type == promql.LabelModifierType.Include:
                    names.intersection_update(modifier.matching.labels)
                else:
                    names.difference_update(modifier.matching.labels)
            case promql.Call() if node.func.name in ("absent", "absent_over_time", "vector", "scalar"):
                names.clear()
            case promql.Call() if node.func.name == "histogram_quantile":
                names.discard("le")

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
        """Return times a step apart, leaving out those that bring no new sample."""
        tracks = (track for of_metric in self._tracks.values() for track in of_metric.values())
        steps = {step for track in tracks for step in np.ceil((track.times - self.start) / self.step).tolist()}
        return [self.start + step * self.step for step in sorted(steps)]

    async def instant(self, expr: str, at: float) -> Vector:
        return compile_query(expr).evaluate(self, at)

    async def range(self, expr: str, start: float, end: float, step: float) -> dict[float, Vector]:
        times = (start + index * step for index in range(math.floor((end - start) / step) + 1))
        return {time: vector for time in times if time >= self.start and (vector := await self.instant(expr, time))}

    def metrics(self) -> Iterable[str]:
        return self._tracks.keys()

    def latest(self, metric: str, at: float, *, times: bool = False) -> Table:
        return Table.of(
            {
                labels: float((taken if times else values)[index - 1])
                for labels, (taken, values) in self._tracks[metric].items()
                if (index := taken.searchsorted(at, "right")) and taken[index - 1] > at - self._lookback
            }
        )

    def between(
        self, metric: str, after: float, end: float, wanted: Matchers, *, with_repeats: bool
    ) -> list[RangeSamples]:
        return _samples_between(self._tracks[metric].items(), after, end, wanted)


class _Piece(NamedTuple):
    first: float
    steps: int
    vectors: dict[int, Vector] | QueryError

    @property
    def next_steps(self) -> int:
        series = 0 if isinstance(self.vectors, QueryError) else max(map(len, self.vectors.values()), default=0)
        return max(1, min(MAX_STEPS, POINTS_PER_QUERY // max(series, 1)))


class Prefetching:
    """Answers the instant queries of a replay from a few range queries."""

    def __init__(self, source: Source, start: float, end: float, step: float) -> None:
        self._source = source
        self._start, self._end, self._step = start, end, step
        self._fetched: dict[tuple[str, int], _Piece] = {}

    async def instant(self, expr: str, at: float) -> Vector:
        # A group with a `query_offset` asks between the others' steps.
        key = expr, round((at - self._start) * 1000) % round(self._step * 1000)
        piece = self._fetched.get(key)
        if piece is None or not 0 <= self._steps(piece.first, at) < piece.steps:
            steps = piece.next_steps if piece else FIRST_STEPS
            piece = self._fetched[key] = _Piece(at, steps, await self._fetch(expr, at, steps))
        if isinstance(piece.vectors, QueryError):
            raise QueryError(str(piece.vectors))
        return piece.vectors.get(self._steps(piece.first, at), {})

    async def range(self, expr: str, start: float, end: float, step: float) -> dict[float, Vector]:
        return await self._source.range(expr, start, end, step)

    async def _fetch(self, expr: str, first: float, steps: int) -> dict[int, Vector] | QueryError:
        last = min(first + (steps - 1) * self._step, self._end) + self._step / 2
        try:
            vectors = await self._source.range(expr, first, last, self._step)
        except QueryError as error:
            return error
        return {self._steps(first, time): vector for time, vector in vectors.items()}

    def _steps(self, first: float, time: float) -> int:
        return round((time - first) / self._step)


class StepByStep(Prefetching):
    async def range(self, expr: str, start: float, end: float, step: float) -> dict[float, Vector]:
        """Give a forecast the past from before the replay. It is shown the rest step by step."""
        return await super().range(expr, start, min(end, self._start), step) if start < self._start else {}


class StoredPast(EmbeddedSource):
    """The embedded source's stored past. Each metric reaches back only as far as the running rules needed."""

    def __init__(self, store: Store, recorded_anew: Container[str], subquery_step: float) -> None:
        super().__init__(subquery_step)
        for _ in store.restoring_samples(self.storage):
            pass
        if store.damage:
            raise BadValueError("its samples are damaged", "restart the alerter, which then rebuilds the store")
        self._kept_since: dict[str, float] = {}
        for (metric, _, time), _ in self.storage.frames():
            if metric not in recorded_anew:
                self._kept_since[metric] = min(time, self._kept_since.get(metric, math.inf))

    async def instant(self, expr: str, at: float) -> Vector:
        """Return nothing where a metric is no longer stored, since `absent` and `unless` would think it absent."""
        metrics = metric_names(expr, frozenset(self._kept_since))
        is_known = all(self._kept_since.get(metric, at) <= at for metric in metrics)
        return await super().instant(expr, at) if is_known else {}
