"""Letting pages and health checks through while long work runs on the event loop."""

import asyncio
import time

WORK_SECONDS, PAUSE_SECONDS = 0.02, 0.002


class Turns:
    def __init__(self) -> None:
        self._since = time.monotonic()

    async def give_way(self) -> None:
        """Pause if the work has gone on for a while. One turn of the loop would not do, as a request takes several."""
        if time.monotonic() - self._since > WORK_SECONDS:
            await asyncio.sleep(PAUSE_SECONDS)
            self._since = time.monotonic()
