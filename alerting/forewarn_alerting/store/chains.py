"""The timeouts of one job name, and marking those that are checkpoints in a chain of jobs."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import starmap

from forewarn_alerting.store.database import Table
from forewarn_alerting.store.jobs import IS_ATTEMPT, JOB_COLUMNS
from forewarn_common.slurm.jobs import Job

MAX_EARLIER = 1000
"""How many timeouts from before a span are read. Chains of up to half as many jobs side by side are found."""

# Where names are not kept, the account has to stand for the user.
_SAME_NAME = "cluster = ? AND user = ? AND account = ? AND name = ? AND start IS NOT NULL"


class ChainTable(Table):
    def timeouts_like(self, cluster: str, job: Job, since: float, until: float) -> list[Job]:
        """Return those with the job's owner and name, of a span and from before it, in the order of their starts."""
        select = f"SELECT {JOB_COLUMNS} FROM jobs WHERE {_SAME_NAME} AND state = 'TIMEOUT'"
        name = cluster, job.user, job.account, job.name
        rows = [
            *self._database.rows(f"{select} AND end < ? ORDER BY end DESC LIMIT ?", (*name, since, MAX_EARLIER)),
            *self._database.rows(f"{select} AND end BETWEEN ? AND ?", (*name, since, until)),
        ]
        return sorted(starmap(Job, rows), key=lambda each: (each.start, each.key))

    def other_ends(self, cluster: str, job: Job, since: float, until: float) -> list[int]:
        """Return when those with the job's owner and name ended by themselves, in order."""
        states = "state IN ('COMPLETED', 'FAILED', 'OUT_OF_MEMORY')"
        query = f"SELECT end FROM jobs WHERE {_SAME_NAME} AND {states} AND end BETWEEN ? AND ? ORDER BY end"
        return [end for (end,) in self._database.rows(query, (cluster, job.user, job.account, job.name, since, until))]

    def checkpoints_like(self, cluster: str, job: Job, since: float) -> list[Job]:
        """Return those with the job's owner and name that have ended since then."""
        where = f"{_SAME_NAME} AND state = 'TIMEOUT' AND chain_id IS NOT NULL AND end >= ?"
        values = cluster, job.user, job.account, job.name, since
        return list(starmap(Job, self._database.rows(f"SELECT {JOB_COLUMNS} FROM jobs WHERE {where}", values)))

    def latest(self, cluster: str, since: float) -> dict[tuple[str, str, str], list[Job]]:
        """Return the last checkpoint since then with each time limit, by user, account and name."""
        query = f"""
            SELECT {JOB_COLUMNS}, max(end) FROM jobs WHERE cluster = ? AND chain_id IS NOT NULL AND end >= ?
            GROUP BY +user, account, name, time_limit
        """
        found = defaultdict(list)
        for job in (Job(*fields) for *fields, _ in self._database.rows(query, (cluster, since))):
            found[job.user, job.account, job.name].append(job)
        return found

    def mark(self, cluster: str, checkpoints: Iterable[Job]) -> None:
        if rows := [(job.chain_id, cluster, *job.key) for job in checkpoints]:
            with self._database.transaction() as connection:
                connection.executemany(f"UPDATE jobs SET chain_id = ? WHERE {IS_ATTEMPT}", rows)
