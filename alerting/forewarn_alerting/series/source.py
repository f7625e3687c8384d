"""The interface between rules and whatever holds the series."""

from collections.abc import Mapping
from typing import Protocol, TypeAlias

from forewarn_alerting.series.labels import Labels

Vector: TypeAlias = Mapping[Labels, float]


class Partial(dict[Labels, float]):
    """An answer from which series may be missing. What is in it is true, but what is not proves nothing."""

    def __init__(self, vector: Vector, warning: str) -> None:
        super().__init__(vector)
        self.warning = warning


class QueryError(Exception):
    """There is no answer to this query, which is not the same as an empty one."""


class Source(Protocol):
    async def instant(self, expr: str, at: float) -> Vector:
        """Evaluate at one time. A scalar comes as one series with no labels."""

    async def range(self, expr: str, start: float, end: float, step: float) -> dict[float, Vector]:
        """Evaluate at `start` and every `step` up to `end`. Times with no series may be left out."""
