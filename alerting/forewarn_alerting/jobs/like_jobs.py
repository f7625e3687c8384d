"""What the earlier jobs of the same array or name say about the memory of a running job."""

import asyncio
import logging
import math
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from forewarn_alerting.rules.forecast.job_memory import Precedent
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.like_jobs import RunningJob
from forewarn_alerting.store.store import Store
from forewarn_common.durations import DAY
from forewarn_common.logs import log_error_change
from forewarn_common.slurm.jobs import NO_NAMES, Job, without_numbers

log = logging.getLogger(__name__)

LOOK_BACK = 30 * DAY
JOBS_READ = 300
"""Of each user."""
MIN_LIKE, MAX_LIKE = 2, 10
# A job has outlived the earlier ones when it has run this many times as long as the longest, and these seconds more.
OUTLIVES, GRACE = 1.5, 60
CPU_SHARE = 0.01
"""Of one core. Searches of all running jobs are spaced out to keep to it."""

_TELLING_STATES = ("COMPLETED", "TIMEOUT", "FAILED", "OUT_OF_MEMORY")
_KILLED = (9, 137)

_Kin = tuple[str, object]
"""What like jobs have in common."""


class _Search(NamedTuple):
    dying: Mapping[str, Precedent]
    at: float
    pause: float


class LikeJobFinder:
    """Its `precedents` are the rules' `LikeJobs`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._searches: dict[str, _Search] = {}
        self._error = ""

    async def precedents(self, label: str, job_ids: Collection[str], now: float) -> Mapping[str, Precedent]:
        """While the store fails there are none, and the forecast stands."""
        found, error = {}, ""
        try:
            found = await asyncio.to_thread(self._read, label, job_ids, now)
        except StoreError as failure:
            error = str(failure)
        failed, recovered = "Memory forecasts cannot use earlier jobs", "Memory forecasts use earlier jobs again"
        log_error_change(log, self._error, error, failed=failed, recovered=recovered)
        self._error = error
        return found

    def _read(self, label: str, job_ids: Collection[str], now: float) -> dict[str, Precedent]:
        with self._store.snapshot() as store:
            cluster, last = store.cluster_of(label), self._searches.get(label)
            if not (last and 0 <= now - last.at < last.pause):
                started, users = time.thread_time(), store.like_jobs.users_out_of_memory(cluster, now - LOOK_BACK)
                dying = dict(_of_users(store, cluster, users, (), now))
                last = self._searches[label] = _Search(dying, now, (time.thread_time() - started) / CPU_SHARE)
            wanted = {int(each) for each in job_ids if re.fullmatch("[0-9]{1,18}", each)}
            users = store.like_jobs.owners(cluster, wanted, now)
            return {**last.dying, **dict(_of_users(store, cluster, users, wanted, now))}


def _of_users(
    store: Store, cluster: str, users: Iterable[str], wanted: Collection[int], now: float
) -> Iterator[tuple[str, Precedent]]:
    """Yield the precedents of the `wanted` jobs, and of the users' others whose like all died."""
    peak_of = cache(partial(store.like_jobs.peak, cluster))
    for user in users:
        if not (running := store.like_jobs.running(cluster, user, now)):
            continue
        earlier: dict[_Kin, list[Job]] = defaultdict(list)
        for job in store.jobs.last_run(cluster, JOBS_READ, user, since=now - LOOK_BACK):
            for kin in _kin_of(job, user) if job.state in _TELLING_STATES else ():
                earlier[kin].append(job)
        groups: dict[tuple[_Kin, float, int], list[RunningJob]] = defaultdict(list)
        for each in running:
            if nearest := next((kin for kin in _kin_of(each, user) if len(earlier.get(kin, ())) >= MIN_LIKE), None):
                groups[nearest, each.memory, each.nodes].append(each)
        for (kin, _, _), jobs in groups.items():
            like = [job for job in earlier[kin] if not _died_with_less(job, jobs[0])][:MAX_LIKE]
            yield from _dying(jobs, like, now)
            yield from _living([each for each in jobs if each.job_id in wanted], like, peak_of, now)


def _kin_of(job: Job | RunningJob, user: str) -> Iterator[_Kin]:
    """Yield the nearest first. Where users are not named, a name may be anybody's."""
    if job.array_job_id is not None:
        yield "array", job.array_job_id
    if user and job.name not in NO_NAMES:
        yield "name", job.name
        yield "script", without_numbers(job.name)


def _dying(jobs: Sequence[RunningJob], like: Sequence[Job], now: float) -> Iterator[tuple[str, Precedent]]:
    """The first tasks of an array to end are often those that die, so the tasks that go on speak for all the rest."""
    if len(like) < MIN_LIKE or any(job.state != "OUT_OF_MEMORY" for job in like):
        return
    run_times = [job.run_time or 0 for job in like]
    longest, usual = max(run_times), statistics.median(run_times)
    survivors = [each for each in jobs if now - each.start > longest]
    if len(survivors) < len(like) and not any(_has_outlived(each, like, now) for each in survivors):
        yield from ((str(each.job_id), Precedent(len(like), each.start + usual)) for each in jobs)


def _living(
    jobs: Sequence[RunningJob], like: Sequence[Job], peak_of: Callable[..., float], now: float
) -> Iterator[tuple[str, Precedent]]:
    if not jobs or any(map(_may_have_died, like)):
        return
    memory = jobs[0].memory
    # One that had more memory may have needed it between two samples.
    peaks = {job: peak_of(job, at_worst=_memory_of(job) > memory) for job in like}
    for each in jobs:
        lived = [job for job, peak in peaks.items() if peak and _shows_need(job, each)]
        if len(lived) >= MIN_LIKE and not _has_outlived(each, lived, now):
            yield str(each.job_id), Precedent(peak=max(peaks[job] for job in lived) / memory)


def _shows_need(earlier: Job, job: RunningJob) -> bool:
    """One that was cut short may have been growing still, and one on more nodes had less of the work on each."""
    had_its_time = (earlier.time_limit or math.inf) >= (job.time_limit or math.inf)
    is_whole = earlier.state == "COMPLETED" or (earlier.state == "TIMEOUT" and had_its_time)
    return is_whole and (earlier.node_count or 1) <= job.nodes


def _died_with_less(earlier: Job, job: RunningJob) -> bool:
    """That says nothing of this request. More nodes are as usual a cure as more memory on each."""
    had_less = _memory_of(earlier) < job.memory or (earlier.node_count or 1) < job.nodes
    return had_less and _may_have_died(earlier)


def _may_have_died(job: Job) -> bool:
    """If only a step runs out of memory, the state is that of the script. With no cgroups, SIGKILL is the only sign."""
    was_killed = job.state == "FAILED" and (job.signal in _KILLED or job.exit_code in _KILLED)
    return job.state == "OUT_OF_MEMORY" or job.reason == "OutOfMemory" or was_killed


def _memory_of(job: Job) -> float:
    return (job.memory_bytes or 0) // (job.node_count or 1)


def _has_outlived(job: RunningJob, like: Sequence[Job], now: float) -> bool:
    return now - job.start > OUTLIVES * max(each.run_time or 0 for each in like) + GRACE
