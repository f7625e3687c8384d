"""Keeping pages for a moment, so that many readers cost no more than one."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from aiohttp import web

MAX_PAGES = 32
MAX_AT_ONCE = 8
# A page that was slow to make is kept this many times as long as that took, up to MAX_SECONDS seconds.
SLOW_PAGE_FACTOR = 5
MAX_SECONDS = 30

T = TypeVar("T")


class Cache(Generic[T]):
    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[T]] = {}
        self._expiry: dict[Hashable, float] = {}
        """Of the tasks that are done, the oldest first."""

    async def get(self, key: Hashable, make: Callable[[], Awaitable[T]], seconds: float) -> T:
        if self._expiry.get(key, math.inf) <= time.monotonic():
            self._drop(key)
        if key not in self._tasks:
            if len(self._tasks) - len(self._expiry) >= MAX_AT_ONCE:
                raise web.HTTPServiceUnavailable(text="Too many pages are being made.\n", headers={"Retry-After": "5"})
            if len(self._tasks) >= MAX_PAGES:
                self._drop(next(iter(self._expiry)))
            self._tasks[key] = asyncio.create_task(self._made(key, make, seconds))
        # A reader who leaves must not cancel what others wait for.
        return await asyncio.shield(self._tasks[key])

    async def _made(self, key: Hashable, make: Callable[[], Awaitable[T]], seconds: float) -> T:
        started = time.monotonic()
        try:
            return await make()
        finally:
            now = time.monotonic()
            self._expiry[key] = now + max(seconds, min(SLOW_PAGE_FACTOR * (now - started), MAX_SECONDS))

    def _drop(self, key: Hashable) -> None:
        del self._tasks[key], self._expiry[key]
