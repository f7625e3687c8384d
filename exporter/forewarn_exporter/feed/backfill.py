"""Fetching from sacct the jobs that ended while nobody was listening."""

import asyncio
import time
from collections.abc import Callable

from forewarn_common.slurm.events import Event
from forewarn_common.slurm.jobs import Job
from forewarn_common.transport import Request, Transport, TransportError
from forewarn_exporter.replies import CollectorError, NotApplicableError
from forewarn_exporter.slurm.accounting import MAX_LOOKUPS, EndedJobsQuery, LookupQuery, SacctQuery, Span
from forewarn_exporter.slurm.cluster import Cluster

# However many clients ask, slurmdbd gets one query at a time, and this long to rest after each span.
REST = 1.0


class Backfill:
    def __init__(self, open_transport: Callable[[], Transport | None], cluster: Cluster) -> None:
        self._cluster, self._span = cluster, Span()
        self._open_transport = open_transport
        self._turn = asyncio.Lock()
        self._rested_at = 0.0

    async def fetch(self, since: float, until: float) -> tuple[list[Event], float]:
        """Give the ends in the first part of the span, and where that part stops. Raises CollectorError."""
        async with self._turn:
            if (transport := self._open_transport()) is None:
                raise NotApplicableError("this exporter does not read Slurm's accounting")
            await asyncio.sleep(self._rested_at - time.monotonic())
            query, jobs = EndedJobsQuery(since, until + 1, self._span.seconds), None
            is_current = self._cluster.is_accounting_current(time.time())
            try:
                jobs = await _ended_jobs(transport, query)
            except TransportError as error:
                raise CollectorError(str(error)) from None
            finally:
                self._rested_at = time.monotonic() + REST
                self._span.adapt(answered=jobs is not None)
        # While the database may be behind, the same span must be asked for again.
        return [Event("end", job.end or 0, job, accounted=True) for job in jobs], query.end if is_current else since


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
