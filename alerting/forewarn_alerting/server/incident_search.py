"""The alerter's search for incidents, in a thread. It marks victims and checkpoints, and tells the rules."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from forewarn_alerting.incidents import measures
from forewarn_alerting.incidents.black_holes import MAX_GAP, RECHECKS, STEP, Acquittal
from forewarn_alerting.incidents.incident import Incident
from forewarn_alerting.incidents.search import find_incidents, record_blame
from forewarn_alerting.jobs.checkpoints import MAX_PAUSE, find_checkpoints
from forewarn_alerting.jobs.feed import FeedStatus, Recorder
from forewarn_alerting.rules.condition import Finding
from forewarn_alerting.rules.history import NODE_VICTIMS, USER_FAILURES, Measure, Verdict, Verdicts
from forewarn_alerting.store.store import Store
from forewarn_common.logs import log_error_change
from forewarn_common.service import wait_at_most
from forewarn_common.slurm.jobs import ENDINGS, Job

log = logging.getLogger(__name__)

OVERLAP = max(RECHECKS) + 600
"""Each search goes this far back into the last one, since a failure can be blamed that long after it."""
LATE_RECORDS = 120
"""A job's end can be heard of this long after it."""
PIECE = 86400
"""How much of the older history is searched at once."""
CATCH_UP_EVERY = 3600.0
OVERDUE = 900.0
"""After this long with no search of fresh jobs, a cluster's findings no longer stand."""
CPU_SHARE, CATCH_UP_SHARE = 0.2, 0.05
"""Of one core. Searches are spaced out to keep to them, but no further than MAX_REST."""
MAX_REST = 300.0
MAX_WAIT = 3.0

_BAD_ENDINGS = sorted({*ENDINGS, "REQUEUED"} - {"COMPLETED"})

T = TypeVar("T")


class _Feeds(NamedTuple):
    """How the feeds stand, as far as the store agrees."""

    stored: Sequence[str]
    """The clusters that the store has jobs of."""
    read_until: Mapping[str, float]
    """For those that a feed gives, the time up to which it has every job. 0 if that is not known."""
    may_have_others: bool
    """A feed that has not yet answered may be of any cluster."""


class _Latest(NamedTuple):
    """The last search of a cluster's recent past."""

    until: float
    searched_at: float
    """By the monotonic clock."""
    spells: measures.Spells
    acquittals: dict[str, Acquittal]
    users: measures.UserFailures
    findings: Mapping[Measure, Sequence[Finding]]


class IncidentSearch:
    def __init__(self, store: Store, recorder: Recorder) -> None:
        self.planned_reasons: str | None = None
        """The config's."""
        self._store, self._recorder = store, recorder
        self._feeds = _Feeds((), {}, may_have_others=True)
        self._latest: dict[str, _Latest] = {}
        self._started_at = time.monotonic()
        self._errors: dict[str, str] = {}
        self._cost = 0.0
        """The CPU seconds of the last search of the newest jobs."""
        self._is_idle = asyncio.Event()
        self._has_skipped = asyncio.Event()
        """Set when there may be older jobs that no search has covered."""

    def verdicts(self, measure: Measure) -> Verdicts:
        now = time.monotonic()
        unknown = Verdict(None, is_overdue=now - self._started_at > OVERDUE)
        verdicts: dict[str | None, Verdict] = dict.fromkeys(self._feeds.read_until, unknown)
        for cluster, latest in self._latest.items():
            is_overdue = now - latest.searched_at > OVERDUE
            verdicts[cluster] = Verdict(None if is_overdue else latest.findings[measure], is_overdue)
        return verdicts | {None: unknown} if self._feeds.may_have_others else verdicts

    async def wait_for_blame(self) -> None:
        """Give a search that is under way a moment to mark its victims."""
        await asyncio.sleep(0)  # One that has just been called for must first begin.
        await wait_at_most(MAX_WAIT, self._is_idle)

    async def run(self) -> None:
        self._started_at = time.monotonic()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_catching_up())
            while True:
                await self._recorder.has_read.wait()
                self._recorder.has_read.clear()
                self._cost = await self.search_recent()
                await _rest_after(self._cost, CPU_SHARE)

    async def _keep_catching_up(self) -> None:
        while True:
            await wait_at_most(CATCH_UP_EVERY, self._has_skipped)
            await self._is_idle.wait()
            await _rest_after(self._cost, CATCH_UP_SHARE)  # The first search after a start is the dearest.
            self._has_skipped.clear()
            await self.catch_up()

    async def search_recent(self) -> float:
        """Search what the feeds have brought since the last time, and return the CPU seconds. It never raises."""
        self._is_idle.clear()
        with self._attempt("the job history"):
            self._note_feeds(_feeds(self._recorder.statuses, self._store))
        cost = 0.0
        for cluster, until in self._feeds.read_until.items():
            before = self._latest.get(cluster)
            if not until or (before and before.until == until):
                continue
            with self._attempt(f"the latest jobs of {cluster or 'the cluster'}"):
                # Chains that are still going on must not wait until the older history has been searched.
                since = before.until if before else max(self._store.jobs.searched_until(cluster), until - MAX_PAUSE)
                cost += await self._mark_checkpoints(cluster, since - LATE_RECORDS, until)
                search = partial(_search_recent, cluster, before, until, self.planned_reasons)
                (latest, incidents), seconds = await self._in_thread(search)
                self._latest[cluster], cost = latest, cost + seconds
                if not before or until - before.until > MAX_GAP - OVERLAP:
                    self._has_skipped.set()
                self._blame(incidents)
        self._is_idle.set()
        return cost

    async def catch_up(self) -> None:
        """Search the history from where that last got to, a piece at a time. It never raises."""
        for cluster in self._feeds.stored:
            with self._attempt(f"the older jobs of {cluster or 'the cluster'}"):
                until, end = self._store.jobs.searched_until(cluster), self._end_of_history(cluster)
                while end and until != end:
                    search = partial(_search_piece, cluster, until, end, self.planned_reasons)
                    since = until - OVERLAP
                    (until, incidents), cost = await self._in_thread(search)
                    cost += await self._mark_checkpoints(cluster, since, until)
                    self._blame(incidents)
                    self._store.jobs.note_search(cluster, until)
                    await _rest_after(cost, CATCH_UP_SHARE)

    def _note_feeds(self, feeds: _Feeds) -> None:
        if not feeds.may_have_others:
            self._latest = {cluster: each for cluster, each in self._latest.items() if cluster in feeds.read_until}
            if self._feeds.may_have_others:
                self._has_skipped.set()
        self._feeds = feeds

    def _end_of_history(self, cluster: str) -> float:
        """Return the time up to which the store has all of a cluster's jobs, or 0 if that is not known."""
        if cluster in self._feeds.read_until or self._feeds.may_have_others:
            return self._feeds.read_until.get(cluster, 0)
        # It was imported, or is no longer recorded.
        return max((job.end + STEP for job in self._store.jobs.last_ended(cluster, 1) if job.end), default=0)

    def _blame(self, incidents: Iterable[Incident]) -> None:
        """Most searches find nothing new, and need not write."""
        news = [replace(each, victims=tuple(v for v in each.victims if v.job.blamed_at is None)) for each in incidents]
        if any(each.victims for each in news):
            record_blame(self._store, news)

    async def _mark_checkpoints(self, cluster: str, since: float, until: float) -> float:
        found, seconds = await self._in_thread(lambda store: find_checkpoints(store, cluster, since, until))
        self._store.chains.mark(cluster, found)
        return seconds

    async def _in_thread(self, work: Callable[[Store], T]) -> tuple[T, float]:
        """Work on a snapshot. Return the result and the CPU seconds."""

        def timed() -> tuple[T, float]:
            started = time.thread_time()
            with self._store.snapshot() as snapshot:
                return work(snapshot), time.thread_time() - started

        return await asyncio.to_thread(timed)

    @contextmanager
    def _attempt(self, what: str) -> Iterator[None]:
        error = ""
        try:
            yield
        except Exception as failure:  # Whatever is in the history, the alerter must go on.
            log.debug("Searching for incidents failed", exc_info=True)
            error = " ".join(str(failure).split()) or type(failure).__name__
        failed, recovered = f"Cannot search {what} for incidents", f"Searching {what} for incidents again"
        log_error_change(log, self._errors.get(what, ""), error, failed=failed, recovered=recovered)
        self._errors[what] = error


async def _rest_after(cpu_seconds: float, share: float) -> None:
    await asyncio.sleep(min(cpu_seconds / share - cpu_seconds, MAX_REST))


def _feeds(statuses: Mapping[str, FeedStatus], store: Store) -> _Feeds:
    read_until: dict[str, float] = {}
    may_have_others, stored = False, store.jobs.clusters()
    for name, status in statuses.items():
        if status.cluster is None:
            position = store.history.position(name)
            may_have_others |= not status.error or bool(stored and position and position.complete_until)
        elif status.cluster in stored:
            # A job that ended in a gap would seem to be running still, and so to have survived.
            until = 0 if store.history.open_gap(name) else status.complete_until
            read_until[status.cluster] = max(until, read_until.get(status.cluster, 0))
    return _Feeds(stored, read_until, may_have_others)


def _search_recent(
    cluster: str, before: _Latest | None, until: float, planned_reasons: str | None, store: Store
) -> tuple[_Latest, list[Incident]]:
    since = max(min(before.until, until) - OVERLAP if before else -math.inf, until - MAX_GAP)
    has_failures = _first_failure(store, cluster, min(since, until - measures.LATELY), until)
    acquittals, users = (before.acquittals, before.users) if before else ({}, measures.UserFailures())
    incidents = []
    if has_failures:
        incidents = find_incidents(store, cluster, since, until, planned_reasons=planned_reasons, acquittals=acquittals)
    spells = measures.lasting_spells(store, cluster, before.spells if before else {}, incidents, until)
    findings = {
        NODE_VICTIMS: measures.node_victims(spells, until),
        USER_FAILURES: list(users.findings(store, cluster, until)) if has_failures else [],
    }
    return _Latest(until, time.monotonic(), spells, acquittals, users, findings), incidents


def _search_piece(
    cluster: str, searched_until: float, end: float, planned_reasons: str | None, store: Store
) -> tuple[float, list[Incident]]:
    """Return how far it got, and the incidents. If the clock was set back, `end` is the earlier of the two times."""
    first = _first_failure(store, cluster, min(searched_until, end) - OVERLAP, end)
    if first is None or first.end is None:
        return end, []
    until = min(max(first.end, searched_until) + PIECE, end)
    return until, find_incidents(store, cluster, first.end, until, planned_reasons=planned_reasons)


def _first_failure(store: Store, cluster: str, since: float, until: float) -> Job | None:
    return next(store.jobs.ended_as(cluster, _BAD_ENDINGS, since, until), None)
