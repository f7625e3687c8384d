"""Reading job attempts, for `factors` and the exports."""

import sqlite3
from collections.abc import Iterator
from functools import lru_cache

from forewarn_common.problems import BadValueError
from forewarn_common.slurm.hostlist import expand_hostlist
from forewarn_common.slurm.jobs import Job

BY_JOB = "cluster, job_id, submit"
LAST_SEEN = "coalesce(end, start, submit)"
# A requeued job is submitted anew as it ends, or while Slurm still remembers it. Ids also come round again, much later.
_LONGEST_REQUEUE = 3600


def attempts(database: sqlite3.Connection, since: float, order: str) -> Iterator[tuple[str, Job]]:
    """Give, with its cluster, each attempt that something has happened to since then."""
    query = f"SELECT cluster, {', '.join(Job._fields[:-1])} FROM jobs WHERE {LAST_SEEN} >= ? ORDER BY {order}"
    for cluster, *fields in database.execute(query, (since,)):
        yield cluster, Job(*fields)


def with_predecessors(database: sqlite3.Connection, since: float) -> Iterator[tuple[str, Job, Job | None]]:
    """Give each attempt with the one that it carries on from, if any, which came just before it."""
    last_key: tuple[str, int, str] | None = None
    last: Job | None = None
    for cluster, job in attempts(database, since, BY_JOB):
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
