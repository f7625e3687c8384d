"""Letting pages and health checks through while long work runs on the event loop."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TypeVar

WORK_SECONDS, PAUSE_SECONDS = 0.02, 0.002

_T = TypeVar("_T")


class Turns:
    def __init__(self) -> None:
        self._since = time.monotonic()

    async def give_way(self) -> None:
        """Pause if the work has gone on for a while. One turn of the loop would not do, as a request takes several."""
        if time.monotonic() - self._since > WORK_SECONDS:
            await asyncio.sleep(PAUSE_SECONDS)
            self._since = time.monotonic()

    async def run(self, work: Callable[[], _T], *, is_long: bool) -> _T:
        """Do one piece of work. A thread costs more than a short piece does, so only a long one gets it."""
        if is_long:
            return await asyncio.to_thread(work)
        await self.give_way()
        return work()


async def in_batches(items: Sequence[_T], size: int) -> AsyncIterator[Sequence[_T]]:
    turns = Turns()
    for first in range(0, len(items), size):
        await turns.give_way()
        yield items[first : first + size]
