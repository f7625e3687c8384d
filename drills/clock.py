"""A clock that stands still while there is work to do, and then jumps to the next timer."""

import asyncio
import itertools
import selectors
import time
from collections.abc import Callable
from functools import partial
from typing import Any

START = 2_745_532_800
"""Midnight before a Monday in 2057. Files keep their real times, which must lie in the simulated past."""

_LATENESS = 1e-6
"""A real timer is never exactly on time, and a loop that waits for a remainder relies on that."""


class Clock:
    elapsed = 0.0


def install() -> None:
    """Replace the process's clocks for good. Call it before forewarn is imported, which keeps hold of some."""
    clocks: dict[str, Callable[..., float]] = {
        "time": lambda: START + Clock.elapsed,
        "monotonic": lambda: Clock.elapsed,
        "clock_gettime": lambda _: Clock.elapsed,
        # forewarn paces some work by what it costs. Here that is 2 s, as on a very large cluster.
        "thread_time": partial(next, itertools.count(step=2.0)),
    }
    vars(time).update(clocks)


class _Selector(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self.children: list[asyncio.SubprocessTransport] = []

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if (events := super().select(0)) or timeout == 0:
            return events
        if timeout is None or any(child.get_returncode() is None for child in self.children):
            return super().select(None)
        Clock.elapsed += timeout + _LATENESS
        return []


class Loop(asyncio.SelectorEventLoop):
    """No time passes while a thread or a child process works, so that every run is the same."""

    def __init__(self) -> None:
        self._jumping_selector = _Selector()
        super().__init__(self._jumping_selector)
        Clock.elapsed = 0.0

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        async def work() -> Any:
            return func(*args)

        return self.create_task(work())

    async def subprocess_exec(self, *args: Any, **kwargs: Any) -> Any:
        transport, protocol = await super().subprocess_exec(*args, **kwargs)
        self._jumping_selector.children.append(transport)
        return transport, protocol
