"""What a page is made from: the alerter's view, who the reader is and what they chose, the source and the store."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from forewarn_alerting.series.source import QueryError, Vector
from forewarn_alerting.server.view import View
from forewarn_alerting.store.store import read_store
from forewarn_common.net.callers import Caller
from forewarn_common.problems import BadValueError
from forewarn_insights.web.history import History

QUERY_SECONDS = 5.0

T = TypeVar("T")
Facts = dict[str, object]
"""A template's variables."""


class NotFoundError(Exception):
    """Its text is for the reader."""


@dataclass(frozen=True)
class Visit:
    view: View
    caller: Caller
    choices: Mapping[str, str]
    now: float
    """The time of the last evaluation, so that all parts of a page tell of one moment."""
    workers: Executor

    async def ask(self, *queries: str) -> list[Vector]:
        """Raises QueryError. The answers are of all users, whoever the caller is."""
        try:
            async with asyncio.timeout(QUERY_SECONDS):
                return [await self.view.source.instant(query, self.now) for query in queries]
        except TimeoutError:
            raise QueryError(f"the source gave no answer in {QUERY_SECONDS:g} s") from None
        except BadValueError as error:
            raise QueryError(error.cause) from None

    @contextmanager
    def history(self) -> Iterator[History]:
        """Raises InputError. Use it within `work`."""
        with read_store(self.view.store) as store:
            yield History(store, self.caller)

    async def work(self, function: Callable[[], T]) -> T:
        """Use the pages' own threads, so that readers hold up neither the event loop nor scrapes and scoring."""
        return await asyncio.get_running_loop().run_in_executor(self.workers, function)
