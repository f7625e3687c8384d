"""Giving each rule its turn, so that neither a slow source nor a model that stalls costs the other rules theirs."""

import asyncio
import math
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from forewarn_alerting.series.source import Partial, Source, Vector

T = TypeVar("T")


class Observed:
    """A source, as one evaluation of one rule uses it."""

    def __init__(self, source: Source) -> None:
        self.warning = ""
        """Why an answer may have lacked series."""
        self.idle_since = time.monotonic()
        """Infinite while a query is under way. That has a time limit of its own."""
        self._source = source

    async def instant(self, expr: str, at: float) -> Vector:
        with self._asking():
            return self._noted(await self._source.instant(expr, at))

    async def range(self, expr: str, start: float, end: float, step: float) -> dict[float, Vector]:
        with self._asking():
            return {at: self._noted(each) for at, each in (await self._source.range(expr, start, end, step)).items()}

    def _noted(self, vector: Vector) -> Vector:
        self.warning = vector.warning if isinstance(vector, Partial) else self.warning
        return vector

    @contextmanager
    def _asking(self) -> Iterator[None]:
        self.idle_since = math.inf
        try:
            yield
        finally:
            self.idle_since = time.monotonic()


class Turns(Generic[T]):
    def __init__(self, patience: float = math.inf, connections: int = sys.maxsize) -> None:
        """`patience` is how long a model may work between two queries before the evaluation goes on without it."""
        self._patience = patience
        # No more rules than connections, so that a rule's later queries, and its templates', wait in no queue.
        self._slots = asyncio.Semaphore(connections)
        self._late: dict[str, asyncio.Task[T]] = {}

    def is_overdue(self, key: str) -> bool:
        return key in self._late and not self._late[key].done()

    async def take(
        self, key: str, work: Callable[[Observed], Coroutine[Any, Any, T]], source: Source, *, may_stall: bool
    ) -> T | None:
        """Give None if the work stalls. It goes on, and its result is that of the first turn after it ends."""
        if key in self._late:
            return None if self.is_overdue(key) else self._late.pop(key).result()
        async with self._slots:
            observed = Observed(source)
            if not may_stall or self._patience == math.inf:
                return await work(observed)
            task = self._late[key] = asyncio.create_task(work(observed))
            while not task.done() and (left := observed.idle_since + self._patience - time.monotonic()) > 0:
                await asyncio.wait([task], timeout=min(left, self._patience))
            return self._late.pop(key).result() if task.done() else None

    def cancel(self) -> None:
        for task in self._late.values():
            task.cancel()
        self._late.clear()
