"""Queries for comparing the memory of a user's running jobs with that of their earlier ones."""

from collections.abc import Iterable

from forewarn_alerting.store.database import Table
from forewarn_alerting.store.jobs import IS_ATTEMPT, JOB_COLUMNS, LATEST_END
from forewarn_common.slurm.jobs import Job

_ENOUGH_SAMPLES = 10
_RUNNING = f"""
    SELECT {JOB_COLUMNS} FROM jobs WHERE cluster = ? AND end IS NULL AND start IS NOT NULL AND state = 'RUNNING'
    AND {LATEST_END} > ? AND memory_bytes > 0
"""


class PrecedentQueries(Table):
    def users_out_of_memory(self, cluster: str, since: float) -> set[str]:
        # With DISTINCT, SQLite would read the index of all users' jobs.
        query = "SELECT user FROM jobs WHERE cluster = ? AND state = 'OUT_OF_MEMORY' AND end >= ?"
        return {user for (user,) in self._database.rows(query, (cluster, since))}

    def running(self, cluster: str, job_ids: Iterable[int], now: float) -> list[Job]:
        """Return those of these jobs that are running, and have a memory limit."""
        query = f"{_RUNNING} AND job_id = ?"
        return [Job(*row) for job_id in job_ids for row in self._database.rows(query, (cluster, now, job_id))]

    def running_of(self, cluster: str, user: str, now: float) -> list[Job]:
        return [Job(*row) for row in self._database.rows(f"{_RUNNING} AND user = ?", (cluster, now, user))]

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
