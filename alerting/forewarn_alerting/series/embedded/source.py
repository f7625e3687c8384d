"""The embedded source: scraping, and answering queries from what was scraped."""

import asyncio
import logging
import math
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.embedded.scraping import SampleParser
from forewarn_alerting.series.embedded.selecting import DEFAULT_SUBQUERY_STEP
from forewarn_alerting.series.embedded.storage import Retention, Storage
from forewarn_alerting.series.labels import NAME, to_labels
from forewarn_alerting.series.source import Vector
from forewarn_alerting.turns import Turns
from forewarn_common.logs import log_error_change
from forewarn_common.net.http import HttpError

log = logging.getLogger(__name__)

JOB = "forewarn"
OWN_JOB = "forewarn-alerter"
LARGE = 20_000
"""From this many scraped series on, queries run in a thread, so that pages and health checks need not wait for them."""

_METRIC = re.compile(rb"^[A-Za-z_:][\w:]*", re.MULTILINE)

Fetch = Callable[[], Awaitable[bytes]]


class Need(NamedTuple):
    """An expression that will be run, whose metrics must therefore be scraped and kept."""

    expr: str
    offset: float = 0.0
    """How long before the present it is run."""
    history: float = 0.0
    """How much of its past a forecast wants."""


def retentions_for(needs: Iterable[Need], metrics: Collection[str] = ()) -> dict[str, Retention]:
    """`metrics` are the names among which a selector that has none chooses."""
    retentions: dict[str, Retention] = {}
    for expr, offset, history in needs:
        for metric, read in compile_query(expr).retentions(metrics):
            needed = replace(read, whole=read.whole + offset, thinned=history)
            retentions[metric] = retentions.get(metric, needed) | needed
    return retentions


class EmbeddedSource:
    def __init__(self, subquery_step: float = DEFAULT_SUBQUERY_STEP) -> None:
        self.storage = Storage()
        self.subquery_step = subquery_step
        """For a subquery that names none."""
        self.may_skip = True
        """Whether to skip the parts of a query that cannot change its result."""
        self._needs: list[Need] = []
        self._seen: set[str] | None = None
        """Every metric's name so far, if a selector has no name and so chooses among them."""
        self._targets: dict[str, tuple[Fetch, SampleParser]] = {}
        self._retentions: dict[str, Retention] = {}
        self._errors: dict[str, str] = {}
        self._turns = Turns()
        self._sizes: dict[str, int] = {}
        """How many series each target had."""

    def configure(self, targets: Mapping[str, Fetch], needs: Iterable[Need], own: Fetch | None = None) -> None:
        """Scrape the exporters in `targets`, by their `instance` label, and the alerter's `own` metrics."""
        self._targets = {name: (fetch, SampleParser({"job": JOB, "instance": name})) for name, fetch in targets.items()}
        if own:
            self._targets[OWN_JOB] = own, SampleParser({"job": OWN_JOB, "instance": OWN_JOB})
        self._needs = list(needs)
        self._retentions = retentions_for(self._needs)
        self._seen = None if all(compile_query(need.expr).names_all_metrics for need in self._needs) else set()

    async def scrape(self, now: float, doubtful_lead: float = 0.0) -> None:
        """`doubtful_lead` is the seconds by which `now` may be too late. They age no sample."""
        self._admit(["up", *self.storage.metrics()])
        await asyncio.gather(*(self._scrape(instance, now) for instance in self._targets))
        self.storage.thin(self._retentions, now - doubtful_lead)

    async def instant(self, expr: str, at: float) -> Vector:
        query = partial(compile_query(expr).evaluate, self.storage, at, self.subquery_step, may_skip=self.may_skip)
        return await self._turns.run(query, is_long=sum(self._sizes.values()) >= LARGE)

    async def range(self, expr: str, start: float, end: float, step: float) -> dict[float, Vector]:
        times = (start + index * step for index in range(math.floor((end - start) / step) + 1))
        return {at: vector for at in times if (vector := await self.instant(expr, at))}

    def _admit(self, metrics: Iterable[str]) -> None:
        """Start to keep those of the metrics that a selector with no name takes."""
        if self._seen is not None and (new := set(metrics) - self._seen):
            self._seen |= new
            self._retentions = retentions_for(self._needs, self._seen)

    async def _scrape(self, instance: str, now: float) -> None:
        fetch, parser = self._targets[instance]
        vectors: dict[str, Vector] = {}
        error = ""
        try:
            text = await fetch()
            self._admit(match[0].decode() for match in _METRIC.finditer(text))
            vectors |= await asyncio.to_thread(parser.parse, text, self._retentions)
            self._sizes[instance] = sum(map(len, vectors.values()))
            del text
        except (HttpError, ValueError) as failure:
            error = str(failure)
        failed, recovered = f"Exporter {instance}: cannot scrape", f"Exporter {instance}: scraping again"
        log_error_change(log, self._errors.get(instance, ""), error, failed=failed, recovered=recovered)
        self._errors[instance] = error
        vectors["up"] = {to_labels({NAME: "up", **parser.target_labels}): float(not error)}
        # The alerter's own target lacks nearly every metric, and repeating that would double the frames. Thinning needs
        # the empty ones, though, and an exporter's tell a backtest since when a metric has been kept.
        for metric, retention in self._retentions.items():
            is_needed = instance != OWN_JOB or metric in vectors or retention.thinned
            if is_needed or not self.storage.is_empty_before(metric, instance, now):
                self.storage.append(metric, instance, now, vectors.get(metric, {}))
                await self._turns.give_way()
