"""Reading the job history for the models: all of it, or only what a look back from recent times can reach."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from forewarn_alerting.models.job_risk.lookback import CLUSTER_JOBS, DAY, DAYS, JOBS_A_DAY, USER_JOBS
from forewarn_alerting.store.usage import USAGE, UsageRecord
from forewarn_common.slurm.jobs import Job

_FIELDS = ", ".join(Job._fields[:-1])
_NEWEST = "AND start IS NOT NULL ORDER BY end DESC, job_id DESC, submit DESC LIMIT ?"
_USAGE = f"SELECT cluster, job_id, submit, time, {', '.join(USAGE)} FROM job_usage"
_OUT_OF_SERVICE = "(state = 'down' OR flags LIKE '%drain%' OR flags LIKE '%fail%')"


def all_jobs(database: sqlite3.Connection) -> Iterator[tuple[str, Job]]:
    for cluster, *fields in database.execute(f"SELECT cluster, {_FIELDS} FROM jobs ORDER BY submit, job_id, cluster"):
        yield cluster, Job(*fields)


def all_usage(database: sqlite3.Connection) -> Iterator[UsageRecord]:
    yield from database.execute(_USAGE)


def outages(database: sqlite3.Connection, since: float = 0) -> Iterator[tuple[str, str, float]]:
    yield from database.execute(
        f"SELECT cluster, node, time FROM node_states WHERE time >= ? AND {_OUT_OF_SERVICE}", (since,)
    )


def clusters(database: sqlite3.Connection) -> Iterator[str]:
    """Step through the index, since DISTINCT would read all of it."""
    (name,) = database.execute("SELECT min(cluster) FROM jobs").fetchone()
    while name is not None:
        yield name
        (name,) = database.execute("SELECT min(cluster) FROM jobs WHERE cluster > ?", (name,)).fetchone()


class Slice:
    """One cluster's jobs around the time `since`."""

    def __init__(self, database: sqlite3.Connection, cluster: str, since: float) -> None:
        self.database, self.cluster, self.since = database, cluster, since

    def recent(self, user: str | None = None) -> list[Job]:
        """Give the jobs that had not ended by then. Of those that never started, only `user`'s if one is named."""
        whose, values = ("", ()) if user is None else ("AND (start IS NOT NULL OR user = ?)", (user,))
        return [*self._jobs(f"end IS NULL {whose}", *values), *self._jobs(f"end >= ? {whose}", self.since, *values)]

    def older(self, users: Iterable[str]) -> Iterator[Job]:
        """Give, once each, the other jobs that these users' features can depend on."""
        seen: set[tuple[int, int]] = set()
        for job in chain(self._jobs(f"end < ? {_NEWEST}", self.since, CLUSTER_JOBS), *map(self._of_user, users)):
            if job[:2] not in seen:
                seen.add(job[:2])
                yield job

    def last_of(self, user: str) -> list[Job]:
        return list(self._jobs(f"user = ? AND end IS NOT NULL {_NEWEST}", user, USER_JOBS))

    def usage(self, jobs: Iterable[tuple[int, int, float]]) -> Iterator[UsageRecord]:
        """Give the last record of each attempt, which is a job id, a submit time and an end."""
        if self.database.execute("SELECT 1 FROM job_usage LIMIT 1").fetchone():
            query = f"{_USAGE} WHERE cluster = ? AND job_id = ? AND submit = ? AND time <= ? ORDER BY time DESC LIMIT 1"
            for attempt in jobs:
                yield from self.database.execute(query, (self.cluster, *attempt))

    def _of_user(self, user: str) -> Iterator[Job]:
        latest = list(self._jobs(f"user = ? AND end < ? {_NEWEST}", user, self.since, USER_JOBS))
        yield from latest
        if len(latest) == USER_JOBS:
            midnights = (DAY * (self.since // DAY + 1 - days) for days in range(DAYS + 1))
            for end, start in pairwise(midnights):
                if start <= (latest[-1].end or 0):
                    span = start, min(end, self.since)
                    yield from self._jobs(f"user = ? AND end >= ? AND end < ? {_NEWEST}", user, *span, JOBS_A_DAY)

    def _jobs(self, condition: str, *values: object) -> Iterator[Job]:
        query = f"SELECT {_FIELDS} FROM jobs WHERE cluster = ? AND {condition}"
        for fields in self.database.execute(query, (self.cluster, *values)):
            yield Job(*fields)
