"""Helpers for tasks that run for as long as the process does."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T", bound=Hashable)


async def keep_running(
    members: Callable[[], Iterable[T]], work: Callable[[T], Coroutine[Any, Any, None]], changed: asyncio.Event
) -> None:
    """Run `work` for every member, starting and cancelling tasks to match each time `changed` is set."""
    tasks: dict[T, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as group:
        while True:
            changed.clear()
            wanted = dict.fromkeys(members())
            for member in tasks.keys() - wanted.keys():
                tasks.pop(member).cancel()
            tasks |= {member: group.create_task(work(member)) for member in wanted if member not in tasks}
            await changed.wait()


async def wait_at_most(seconds: float, event: asyncio.Event) -> None:
    """On Python 3.11, `asyncio.wait_for` swallows a cancellation that comes just as the event is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
