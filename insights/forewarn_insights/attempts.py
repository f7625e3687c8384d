"""Reading job attempts, for `factors` and the exports."""

from collections.abc import Iterator
from functools import lru_cache

from forewarn_alerting.store.store import Store
from forewarn_common.problems import BadValueError
from forewarn_common.slurm.hostlist import expand_hostlist
from forewarn_common.slurm.jobs import Job

# A requeued job is submitted anew as it ends, or while Slurm still remembers it. Ids also come round again, much later.
_LONGEST_REQUEUE = 3600


def with_predecessors(store: Store, since: float) -> Iterator[tuple[str, Job, Job | None]]:
    """Give each attempt with the one that it carries on from, if any, which came just before it."""
    last_key: tuple[str, int, str] | None = None
    last: Job | None = None
    for cluster, job in store.jobs.by_job(since):
        key = cluster, job.job_id, job.user
        carries_on = last and key == last_key and job.submit <= (last.end or job.submit) + _LONGEST_REQUEUE
        yield cluster, job, last if carries_on else None
        last_key, last = key, job


@lru_cache(maxsize=1024)
def nodes_in(hostlist: str) -> tuple[str, ...]:
    """A list that a narrow column has cut short names no node."""
    try:
        return () if hostlist.endswith("+") else tuple(dict.fromkeys(expand_hostlist(hostlist)))
    except BadValueError:
        return ()


def seconds_between(first: int | None, last: int | None) -> int | None:
    return None if first is None or last is None or last < first else last - first
