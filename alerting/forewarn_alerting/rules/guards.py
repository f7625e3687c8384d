"""A rule's guard: a cheap query without whose answer the rule finds nothing. It is a comment, `# only if: QUERY`.

Prometheus works out both sides of `and` and `unless` even if the first is empty, so no expression can do this itself.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from forewarn_alerting.series.narrowing import Narrower
from forewarn_alerting.series.source import Partial, Source, Vector

_GUARD = re.compile(r"\s*#[ \t]*only if:(.*(?:\n[ \t]*#[ \t]{2,}.*)*)")


def guard_of(expr: str) -> str:
    """It must come first, and may go on in comments that are indented."""
    found = _GUARD.match(expr)
    return re.sub(r"\n[ \t]*#", "\n", found[1]).strip() if found else ""


def guards_of(expressions: Iterable[str]) -> list[str]:
    return list(filter(None, map(guard_of, expressions)))


def with_guard_changed(expr: str, change: Callable[[str], str]) -> str:
    guard = guard_of(expr)
    if not guard or (changed := change(guard)) == guard:
        return expr
    return _GUARD.sub(lambda _: "# only if: " + changed.replace("\n", "\n#  "), expr, count=1)


class Guarded:
    """A source for one evaluation. Rules with the same guard share its answer."""

    def __init__(self, source: Source, narrower: Narrower | None) -> None:
        self._source, self._narrower = source, narrower
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._answers: dict[tuple[str, float], Vector] = {}

    async def instant(self, expr: str, at: float) -> Vector:
        if not (guard := guard_of(expr)):
            return await self._source.instant(expr, at)
        async with self._locks[guard]:
            if (guard, at) not in self._answers:
                self._answers[guard, at] = await self._source.instant(guard, at)
        suspects = self._answers[guard, at]
        if not suspects:
            return suspects
        if self._narrower and not isinstance(suspects, Partial):
            return await self._narrower.instant(self._source, expr, at, suspects)
        return await self._source.instant(expr, at)

    async def range(self, expr: str, start: float, end: float, step: float) -> dict[float, Vector]:
        return await self._source.range(expr, start, end, step)
