"""The embedded source: scraping, and answering queries from what was scraped."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Iterable, Mapping

from forewarn_alerting.http import HttpError
from forewarn_alerting.labels import NAME, to_labels
from forewarn_alerting.sources.embedded.promql import compile_query
from forewarn_alerting.sources.embedded.scrape_text import SampleParser
from forewarn_alerting.sources.embedded.storage import Retention, Storage
from forewarn_alerting.sources.source import Vector

log = logging.getLogger(__name__)

JOB = "forewarn"
# A forecast's history is rebuilt from the storage after a restart, and its newest part matters most.
WHOLE_FOR_FORECASTS = 3600.0

Fetch = Callable[[], Awaitable[bytes]]


class EmbeddedSource:
    def __init__(self) -> None:
        self.storage = Storage()
        self._targets: Mapping[str, Fetch] = {}
        self._retentions: dict[str, Retention] = {}
        self._parsers: dict[str, SampleParser] = {}
        self._errors: dict[str, str] = {}

    def configure(self, targets: Mapping[str, Fetch], queries: Iterable[tuple[str, float]]) -> None:
        """Scrape `targets`, by `instance` label, for these expressions and as many seconds of their past."""
        self._targets = targets
        self._parsers = {instance: SampleParser({"job": JOB, "instance": instance}) for instance in targets}
        self._retentions = {}
        for expr, history in queries:
            for metric, reach in compile_query(expr).reach.items():
                needed = Retention(max(reach, min(history, WHOLE_FOR_FORECASTS)), history)
                self._retentions[metric] = self._retentions.get(metric, needed) | needed

    async def scrape(self, now: float) -> None:
        await asyncio.gather(*(self._scrape(instance, now) for instance in self._targets))
        self.storage.thin(self._retentions, now)

    async def instant(self, expr: str, at: float) -> Vector:
        await asyncio.sleep(0)  # Between queries, let the process answer its health checks.
        return compile_query(expr).evaluate(self.storage, at)

    async def range(self, expr: str, start: float, end: float, step: float) -> dict[float, Vector]:
        times = (start + index * step for index in range(math.floor((end - start) / step) + 1))
        return {time: vector for time in times if (vector := await self.instant(expr, time))}

    async def _scrape(self, instance: str, now: float) -> None:
        fetch, parser = self._targets[instance], self._parsers[instance]
        vectors, error = {}, ""
        try:
            text = (await fetch()).decode(errors="replace")
            vectors = await asyncio.to_thread(parser.parse, text, self._retentions)
        except (HttpError, ValueError) as failure:
            error = str(failure)
        if error != self._errors.get(instance, ""):
            log.warning("Exporter %s: %s", instance, f"cannot scrape: {error}" if error else "scraping again")
        self._errors[instance] = error
        vectors["up"] = {to_labels({NAME: "up", "job": JOB, "instance": instance}): float(not error)}
        for metric in self._retentions:
            self.storage.append(metric, instance, now, vectors.get(metric, {}))
