"""The config's source, as a backtest reads its past."""

import math
from collections.abc import Container
from typing import NamedTuple

from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.series.expressions import metric_names
from forewarn_alerting.series.source import QueryError, Source, Vector

FIRST_STEPS = 10
MAX_STEPS = 120
# A model reads every node or job, and the answers of all its queries are held at once.
POINTS_PER_QUERY = 100_000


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


class KeptPast(EmbeddedSource):
    """The embedded source's stored past. Each metric reaches back only as far as the running rules needed."""

    def __init__(self) -> None:
        super().__init__()
        self._kept_since: dict[str, float] = {}

    def note_what_is_kept(self, recorded_anew: Container[str]) -> None:
        for (metric, _, time), _ in self.storage.frames():
            if metric not in recorded_anew:
                self._kept_since[metric] = min(time, self._kept_since.get(metric, math.inf))

    async def instant(self, expr: str, at: float) -> Vector:
        """A metric that has been forgotten was not absent, as `absent` and `unless` would take it to be."""
        is_known = all(self._kept_since.get(metric, at) <= at for metric in metric_names(expr))
        return await super().instant(expr, at) if is_known else {}
