"""What the earlier jobs of the same array or name say about the memory of a running job."""

import asyncio
import logging
import math
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice

from forewarn_alerting.jobs.like_jobs import EarlierJobs
from forewarn_alerting.rules.forecast.job_memory import Precedent
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.store import Store
from forewarn_common.durations import DAY
from forewarn_common.logs import log_error_change
from forewarn_common.slurm.jobs import Job, has_own_name

log = logging.getLogger(__name__)

LOOK_BACK = 30 * DAY
JOBS_READ = 300
"""Of each user."""
MIN_LIKE, MAX_LIKE = 2, 10
# A job has outlived the earlier ones when it has run this many times as long as the longest, and these seconds more.
OUTLIVES, GRACE = 1.5, 60
CPU_SHARE = 0.01
"""Of one core. Searches are spaced out to keep to it."""
BRIEF = 0.05
"""An evaluation does not wait for a search if the last one took more CPU seconds than this."""
ASKED_WITHIN = 600
"""A job stays in the searches for this long after a rule has asked for it."""

_TELLING_STATES = ("COMPLETED", "TIMEOUT", "FAILED", "OUT_OF_MEMORY")
_KILLED = (9, 137)


@dataclass
class _Known:
    """Of one cluster."""

    found: dict[str, Precedent] = field(default_factory=dict)
    looked_up: set[str] = field(default_factory=set)
    asked_at: dict[str, float] = field(default_factory=dict)
    search: asyncio.Task[None] | None = None
    searched_at: float = -math.inf
    cost: float = 0.0


class PrecedentFinder:
    """Its `precedents` are the rules' `LikeJobs`. While the store fails there are none, and the forecast stands.

    A search finds the jobs whose like all died, and renews what is known of those that rules ask for. Where that is
    dear it runs beside the evaluations, which then read the store only for a job that is new to them.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, _Known] = defaultdict(_Known)
        self._error = ""

    async def precedents(self, label: str, job_ids: Collection[str], now: float) -> Mapping[str, Precedent]:
        known = self._known[label]
        known.asked_at |= dict.fromkeys(job_ids, now)
        is_resting = 0 <= now - known.searched_at < known.cost / CPU_SHARE
        if not is_resting and (known.search is None or known.search.done()):
            known.asked_at = {job_id: at for job_id, at in known.asked_at.items() if abs(now - at) < ASKED_WITHIN}
            known.search = asyncio.create_task(self._search(known, label, set(known.asked_at), now))
        if known.search and known.cost < BRIEF:
            await asyncio.shield(known.search)
        if new := set(job_ids) - known.looked_up:
            found, _ = await self._read(label, new, now, with_dying=False)
            known.found, known.looked_up = known.found | found, known.looked_up | new
        return known.found

    async def _search(self, known: _Known, label: str, job_ids: set[str], now: float) -> None:
        known.found, known.cost = await self._read(label, job_ids, now, with_dying=True)
        known.looked_up, known.searched_at = job_ids, now

    async def _read(
        self, label: str, job_ids: Collection[str], now: float, *, with_dying: bool
    ) -> tuple[dict[str, Precedent], float]:
        """Also return the CPU seconds that it took."""

        def read() -> tuple[dict[str, Precedent], float]:
            started, wanted = time.thread_time(), {int(each) for each in job_ids if re.fullmatch("[0-9]{1,18}", each)}
            with self._store.snapshot() as store:
                found = dict(_precedents(store, store.cluster_of(label), wanted, now, with_dying=with_dying))
            return found, time.thread_time() - started

        result, error = None, ""
        try:
            result = await asyncio.to_thread(read)
        except StoreError as failure:
            error = str(failure)
        failed, recovered = "Memory forecasts cannot use earlier jobs", "Memory forecasts use earlier jobs again"
        log_error_change(log, self._error, error, failed=failed, recovered=recovered)
        self._error = error
        return result or ({}, 0.0)


def _precedents(
    store: Store, cluster: str, wanted: Collection[int], now: float, *, with_dying: bool
) -> Iterator[tuple[str, Precedent]]:
    """Yield those of the `wanted` jobs whose like lived, and with `with_dying` those of all whose like died."""
    since, peak_of = now - LOOK_BACK, cache(partial(store.precedents.peak, cluster))
    asked: dict[str, list[Job]] = defaultdict(list)
    for job in store.precedents.running(cluster, wanted, now):
        asked[job.user].append(job)
    with_deaths = {
        user
        for user in (store.precedents.users_out_of_memory(cluster, since) if with_dying else ())
        if store.jobs.last_run_states(cluster, JOBS_READ, user, since, math.inf).count("OUT_OF_MEMORY") >= MIN_LIKE
    }
    for user in with_deaths.union(asked):
        if running := store.precedents.running_of(cluster, user, now) if user in with_deaths else asked[user]:
            last = store.jobs.last_run(cluster, JOBS_READ, user, since)
            for jobs, like in _with_their_like(running, [job for job in last if job.state in _TELLING_STATES]):
                if user in with_deaths:
                    yield from _dying(jobs, like, now)
                yield from _living([each for each in jobs if each.job_id in wanted], like, peak_of, now)


def _with_their_like(running: Iterable[Job], ended: Sequence[Job]) -> Iterator[tuple[list[Job], list[Job]]]:
    """Group a user's running jobs by their like jobs and their memory.

    An array's own tasks come first. Other jobs that Slurm named have only their size in common, which is too little
    to raise or withhold an alert on.
    """
    earlier, tasks = EarlierJobs(ended), defaultdict(list)
    for job in ended:
        tasks[job.array_job_id].append(job)
    groups: dict[tuple[int, float, int], tuple[list[Job], Sequence[Job]]] = {}
    for job in running:
        like: Sequence[Job] = tasks[job.array_job_id] if job.array_job_id is not None else ()
        if len(like) < MIN_LIKE:
            like = earlier.like(job, MIN_LIKE) if has_own_name(job) else ()
        if like:
            groups.setdefault((id(like), _memory_of(job), _nodes_of(job)), ([], like))[0].append(job)
    for jobs, like in groups.values():
        yield jobs, list(islice((job for job in like if not _died_with_less(job, jobs[0])), MAX_LIKE))


def _dying(jobs: Sequence[Job], like: Sequence[Job], now: float) -> Iterator[tuple[str, Precedent]]:
    """The first tasks of an array to end are often those that die, so the tasks that go on speak for all the rest."""
    if len(like) < MIN_LIKE or any(job.state != "OUT_OF_MEMORY" for job in like):
        return
    run_times = [job.run_time or 0 for job in like]
    longest, usual = max(run_times), statistics.median(run_times)
    survivors = [each for each in jobs if _age_of(each, now) > longest]
    if len(survivors) < len(like) and not any(_has_outlived(each, like, now) for each in survivors):
        yield from ((str(each.job_id), Precedent(len(like), now - _age_of(each, now) + usual)) for each in jobs)


def _living(
    jobs: Sequence[Job], like: Sequence[Job], peak_of: Callable[..., float], now: float
) -> Iterator[tuple[str, Precedent]]:
    if not jobs or any(map(_may_have_died, like)):
        return
    memory = _memory_of(jobs[0])
    # One that had more memory may have needed it between two samples.
    peaks = {job: peak_of(job, at_worst=_memory_of(job) > memory) for job in like}
    for each in jobs:
        lived = [job for job, peak in peaks.items() if peak and _shows_need(job, each)]
        if len(lived) >= MIN_LIKE and not _has_outlived(each, lived, now):
            yield str(each.job_id), Precedent(peak=max(peaks[job] for job in lived) / memory)


def _shows_need(earlier: Job, job: Job) -> bool:
    """One that was cut short may have been growing still, and one on more nodes had less of the work on each."""
    had_its_time = (earlier.time_limit or math.inf) >= (job.time_limit or math.inf)
    is_whole = earlier.state == "COMPLETED" or (earlier.state == "TIMEOUT" and had_its_time)
    return is_whole and _nodes_of(earlier) <= _nodes_of(job)


def _died_with_less(earlier: Job, job: Job) -> bool:
    """That says nothing of this request. More nodes are as usual a cure as more memory on each."""
    had_less = _memory_of(earlier) < _memory_of(job) or _nodes_of(earlier) < _nodes_of(job)
    return had_less and _may_have_died(earlier)


def _may_have_died(job: Job) -> bool:
    """If only a step runs out of memory, the state is that of the script. With no cgroups, SIGKILL is the only sign."""
    was_killed = job.state == "FAILED" and (job.signal in _KILLED or job.exit_code in _KILLED)
    return job.state == "OUT_OF_MEMORY" or job.reason == "OutOfMemory" or was_killed


def _memory_of(job: Job) -> float:
    return (job.memory_bytes or 0) // _nodes_of(job)


def _nodes_of(job: Job) -> int:
    return job.node_count or 1


def _age_of(job: Job, now: float) -> float:
    return now - (job.start or now)


def _has_outlived(job: Job, like: Sequence[Job], now: float) -> bool:
    return _age_of(job, now) > OUTLIVES * max(each.run_time or 0 for each in like) + GRACE
