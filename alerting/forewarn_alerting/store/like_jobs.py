"""Queries for comparing the memory of a user's running jobs with that of their earlier ones."""

from collections.abc import Iterable
from typing import NamedTuple

from forewarn_alerting.store.database import Table
from forewarn_alerting.store.jobs import IS_ATTEMPT, LATEST_END
from forewarn_common.slurm.jobs import Job

_ENOUGH_SAMPLES = 10
_IS_RUNNING = f"end IS NULL AND start IS NOT NULL AND state = 'RUNNING' AND {LATEST_END} > ?"
_NODES = "max(coalesce(node_count, 1), 1)"


class RunningJob(NamedTuple):
    job_id: int
    start: int
    name: str
    array_job_id: int | None
    memory: float
    """Its limit on each node, in bytes."""
    nodes: int
    time_limit: float | None


class LikeJobQueries(Table):
    def users_out_of_memory(self, cluster: str, since: float) -> set[str]:
        # With DISTINCT, SQLite would read the index of all users' jobs.
        query = "SELECT user FROM jobs WHERE cluster = ? AND state = 'OUT_OF_MEMORY' AND end >= ?"
        return {user for (user,) in self._database.rows(query, (cluster, since))}

    def owners(self, cluster: str, job_ids: Iterable[int], now: float) -> set[str]:
        """Name the users of those of these jobs that are running."""
        query = f"SELECT user FROM jobs WHERE cluster = ? AND job_id = ? AND {_IS_RUNNING}"
        return {user for job_id in job_ids for (user,) in self._database.rows(query, (cluster, job_id, now))}

    def running(self, cluster: str, user: str, now: float) -> list[RunningJob]:
        query = f"""
            SELECT job_id, start, name, array_job_id, memory_bytes / {_NODES}, {_NODES}, time_limit FROM jobs
            WHERE cluster = ? AND user = ? AND {_IS_RUNNING} AND memory_bytes > 0
        """
        return list(map(RunningJob._make, self._database.rows(query, (cluster, user, now))))

    def peak(self, cluster: str, job: Job, *, at_worst: bool) -> float:
        """Return the most bytes that an ended job used on a node, or 0 if that is not known.

        Its own samples count for more than sacct's figure, which can include the page cache. But they can miss a
        peak, so `at_worst` takes the higher of the two.
        """
        query = f"""
            SELECT json_extract(signature, '$.memory_share.max'), json_extract(signature, '$.memory_share.count')
            FROM job_signatures WHERE {IS_ATTEMPT}
        """
        share, count = self._database.row(query, (cluster, *job.key)) or (0, 0)
        nodes = job.node_count or 1
        sampled = (share or 0) * (job.memory_bytes or 0) / nodes
        if sampled and count >= _ENOUGH_SAMPLES and not at_worst:
            return sampled
        return max(sampled, job.max_rss_bytes or 0, (job.step_rss_bytes or 0) / nodes)
