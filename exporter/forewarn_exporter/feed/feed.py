"""Answering requests for the event feed, from memory or, for older events, from Slurm's accounting."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web

from forewarn_common.slurm.events import Event
from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.outages import NodeOutage
from forewarn_common.transport import Request, Transport, TransportError
from forewarn_exporter.poller import Poller
from forewarn_exporter.replies import CollectorError, NotApplicableError
from forewarn_exporter.slurm import node_events
from forewarn_exporter.slurm.accounting import MAX_LOOKUPS, EndedJobsQuery, LookupQuery, QuerySpan, SacctQuery

DEFAULT_PAGE = 1000
MAX_PAGE = 10_000
_LATEST_TIME = 2**32

# However many clients ask, slurmdbd gets one query at a time, and this long to rest after each span.
REST = 1.0


class Feed:
    def __init__(self, poller: Poller) -> None:
        self._poller = poller
        self._span, self._outage_span = QuerySpan(), QuerySpan(node_events.MAX_SPAN)
        self._turn = asyncio.Lock()
        self._rested_at = 0.0

    async def handle(self, request: web.Request) -> web.Response:
        status, body = await self.answer(request.query)
        return web.json_response(body, status=status)

    async def answer(self, query: Mapping[str, str]) -> tuple[int, dict[str, Any]]:
        """Return the HTTP status and the JSON for a request with these parameters."""
        try:
            since, until = _number(query, "since", 0, _LATEST_TIME), _number(query, "until", 0, _LATEST_TIME)
            limit = int(_number(query, "limit", 1, MAX_PAGE) or DEFAULT_PAGE)
            outages_since = _number(query, "outages_since", 0, _LATEST_TIME)
            waits_since = _number(query, "waits_since", 0, _LATEST_TIME)
        except ValueError as error:
            return 400, {"error": str(error)}
        try:
            if outages_since is not None:
                return 200, await self._outages_page(outages_since)
            status, page = await self._events_page(since, until, limit)
            return status, page if waits_since is None else page | self._waits_page(waits_since, limit)
        except CollectorError as error:
            return 501 if isinstance(error, NotApplicableError) else 503, {"error": str(error)}

    async def _events_page(self, since: float | None, until: float | None, limit: int) -> tuple[int, dict[str, Any]]:
        # Shard 0 has every job. With no horizon, a restart of another is not taken for a gap in their history.
        without_jobs = {"horizon": 0, "complete_until": 0} if self._poller.config.exporter.shard else {}
        if until is None:
            tracker = self._poller.cluster.tracker
            complete_until = tracker.complete_until  # Taken first: all that it covers is then in the log.
            page = tracker.log.after(since or 0, limit)
            progress = {"horizon": page.horizon, "complete_until": complete_until}
            return 200, self._page(page.events, page.next, more=page.more) | progress | without_jobs
        if without_jobs:
            return 200, self._page([], until, more=False) | without_jobs
        if since is None or since > until:
            return 400, {"error": "`until` needs a `since` that is not later"}
        events, reached = await self.backfill(since, until)
        return 200, self._page(events, reached, more=reached < until or reached == since)

    def _waits_page(self, since: float, limit: int) -> dict[str, Any]:
        page = self._poller.cluster.waits.after(since, limit)
        waits = page.waits
        if mentions := self._poller.renderer.mentions:
            mentions.learn({group.user for group in self._poller.cluster.demand})
            waits = [mentions.hide_in_wait(wait) for wait in waits]
        return {"waiting": page._asdict() | {"waits": [wait.to_json() for wait in waits]}}

    async def backfill(self, since: float, until: float) -> tuple[list[Event], float]:
        """Ask sacct for the end events of the first part of a span, and say where that stops. Raises CollectorError."""
        async with self._asking(self._span) as transport:
            cluster = self._poller.cluster
            is_current, is_newer = cluster.is_accounting_current(time.time()), bool(cluster.is_sacct_newer)
            query = EndedJobsQuery(since, until + 1, self._span.seconds, is_newer=is_newer)
            jobs = await _ended_jobs(transport, query, is_newer=is_newer)
        # While the database may be behind, the same span must be asked for again.
        return [Event("end", job.end or 0, job, accounted=True) for job in jobs], query.end if is_current else since

    async def _outages_page(self, since: float) -> dict[str, Any]:
        """Ask sacctmgr for the first part of the time since then. Raises CollectorError."""
        now = time.time()
        if self._poller.backfill_transport() and not self._poller.cluster.is_accounting_current(now):
            return self._page([], since, more=True) | {"outages": []}
        async with self._asking(self._outage_span) as transport:
            query = node_events.NodeEventsQuery(min(since, now), min(since + self._outage_span.seconds, now + 1))
            outages = await asyncio.to_thread(query.read, await transport.fetch(Request(commands=(query.command,))))
        rows = await asyncio.to_thread(lambda: [self._without_names(outage)._asdict() for outage in outages])
        return self._page([], query.end, more=query.end < int(now)) | {"outages": rows}

    def _without_names(self, outage: NodeOutage) -> NodeOutage:
        """An old reason can name somebody who has had no job since the exporter started."""
        mentions = self._poller.renderer.mentions
        return outage._replace(reason=mentions.hide_people(outage.reason)) if mentions else outage

    @asynccontextmanager
    async def _asking(self, span: QuerySpan) -> AsyncIterator[Transport]:
        """Wait for a turn with slurmdbd, and adapt the span to whether it answers."""
        async with self._turn:
            if (transport := self._poller.backfill_transport()) is None:
                raise NotApplicableError("this exporter does not read Slurm's accounting")
            await asyncio.sleep(self._rested_at - time.monotonic())
            answered = False
            try:
                yield transport
                answered = True
            except TransportError as error:
                raise CollectorError(str(error)) from None
            finally:
                self._rested_at = time.monotonic() + REST
                span.adapt(answered=answered)

    def _page(self, events: list[Event], following: float, *, more: bool) -> dict[str, Any]:
        keyed = self._poller.renderer.path_hasher.keyed
        events = [event._replace(job=keyed(event.job)) if event.job else event for event in events]
        if mentions := self._poller.renderer.mentions:
            mentions.learn(event.job.user for event in events if event.job)
            events = [mentions.hide_in_event(event) for event in events]
        cluster = self._poller.config.cluster
        return {"cluster": cluster, "events": [event.to_json() for event in events], "next": following, "more": more}


def _number(query: Mapping[str, str], name: str, low: int, high: int) -> float | None:
    if name not in query:
        return None
    try:
        number = float(query[name])
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        raise ValueError(f"`{name}` must be a number from {low} to {high}")
    return number


async def _ended_jobs(transport: Transport, query: EndedJobsQuery, *, is_newer: bool) -> list[Job]:
    whole, partial = query.split(await _ask(transport, query))
    attempts = {(job.job_id, job.submit): job for job in partial}
    for first in range(0, len(partial), MAX_LOOKUPS):
        job_ids = (job.job_id for job in partial[first : first + MAX_LOOKUPS])
        found = await _ask(transport, LookupQuery(job_ids, is_newer=is_newer))
        attempts |= {(job.job_id, job.submit): job for job in found if (job.job_id, job.submit) in attempts}
    return [*whole, *attempts.values()]


async def _ask(transport: Transport, query: SacctQuery) -> list[Job]:
    jobs, _ = await asyncio.to_thread(query.read, await transport.fetch(Request(commands=(query.command,))))
    return jobs
