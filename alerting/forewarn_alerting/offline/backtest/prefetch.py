"""Answering the instant queries of a replay from a few range queries."""

from typing import NamedTuple

from forewarn_alerting.series.source import QueryError, Source, Vector

FIRST_STEPS, MOST_STEPS = 10, 120
# A model reads every node or job, and the answers of all its queries are held at once.
POINTS_PER_QUERY = 100_000


class _Piece(NamedTuple):
    first: float
    steps: int
    vectors: dict[int, Vector] | QueryError

    @property
    def next_steps(self) -> int:
        series = 0 if isinstance(self.vectors, QueryError) else max(map(len, self.vectors.values()), default=0)
        return max(1, min(MOST_STEPS, POINTS_PER_QUERY // max(series, 1)))


class Prefetching:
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
