"""Answering requests for the event feed, from memory or, for older events, from sacct."""

import asyncio
import math
import time
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from forewarn_common.slurm.events import Event
from forewarn_common.slurm.jobs import Job
from forewarn_common.transport import Request, Transport, TransportError
from forewarn_exporter.poller import Poller
from forewarn_exporter.replies import CollectorError, NotApplicableError
from forewarn_exporter.slurm.accounting import MAX_LOOKUPS, EndedJobsQuery, LookupQuery, QuerySpan, SacctQuery

DEFAULT_PAGE = 1000
MAX_PAGE = 10_000
_LATEST_TIME = 2**32

# However many clients ask, slurmdbd gets one query at a time, and this long to rest after each span.
REST = 1.0


class Feed:
    def __init__(self, poller: Poller) -> None:
        self._poller = poller
        self._span = QuerySpan()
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
        except ValueError as error:
            return 400, {"error": str(error)}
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
        try:
            events, reached = await self.backfill(since, until)
        except CollectorError as error:
            return 501 if isinstance(error, NotApplicableError) else 503, {"error": str(error)}
        return 200, self._page(events, reached, more=reached < until or reached == since)

    async def backfill(self, since: float, until: float) -> tuple[list[Event], float]:
        """Ask sacct for the end events of the first part of a span, and say where that stops. Raises CollectorError."""
        async with self._turn:
            if (transport := self._poller.backfill_transport()) is None:
                raise NotApplicableError("this exporter does not read Slurm's accounting")
            await asyncio.sleep(self._rested_at - time.monotonic())
            query, jobs = EndedJobsQuery(since, until + 1, self._span.seconds), None
            is_current = self._poller.cluster.is_accounting_current(time.time())
            try:
                jobs = await _ended_jobs(transport, query)
            except TransportError as error:
                raise CollectorError(str(error)) from None
            finally:
                self._rested_at = time.monotonic() + REST
                self._span.adapt(answered=jobs is not None)
        # While the database may be behind, the same span must be asked for again.
        return [Event("end", job.end or 0, job, accounted=True) for job in jobs], query.end if is_current else since

    def _page(self, events: list[Event], following: float, *, more: bool) -> dict[str, Any]:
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


async def _ended_jobs(transport: Transport, query: EndedJobsQuery) -> list[Job]:
    whole, partial = query.split(await _ask(transport, query))
    attempts = {(job.job_id, job.submit): job for job in partial}
    for first in range(0, len(partial), MAX_LOOKUPS):
        found = await _ask(transport, LookupQuery(job.job_id for job in partial[first : first + MAX_LOOKUPS]))
        attempts |= {(job.job_id, job.submit): job for job in found if (job.job_id, job.submit) in attempts}
    return [*whole, *attempts.values()]


async def _ask(transport: Transport, query: SacctQuery) -> list[Job]:
    jobs, _ = await asyncio.to_thread(query.read, await transport.fetch(Request(commands=(query.command,))))
    return jobs
