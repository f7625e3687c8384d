"""What happens to a job between its submission, start and end: suspensions, completing and requeues."""

import sqlite3
from collections.abc import Iterator

from forewarn_alerting.store.database import Table
from forewarn_alerting.store.jobs import IS_ATTEMPT, JOB_COLUMNS, LAST_SEEN
from forewarn_common.slurm.jobs import Job

_STATES = ("RUNNING", "SUSPENDED", "COMPLETING")
_ADD = f"""
    INSERT OR IGNORE INTO job_transitions SELECT cluster, job_id, submit, ?, ? FROM jobs WHERE {IS_ATTEMPT}
    AND ?2 != coalesce((
        SELECT state FROM job_transitions WHERE cluster = ?3 AND job_id = ?4 AND submit = ?5 AND time <= ?1
        ORDER BY time DESC LIMIT 1
    ), 'RUNNING')
"""


def add_transition(connection: sqlite3.Connection, cluster: str, time: float, job: Job) -> None:
    """Note the state in which a poll saw a started job, if that is news. An exporter that starts repeats them all."""
    if job.state in _STATES:
        connection.execute(_ADD, (time, job.state, cluster, *job.key))


class TransitionTable(Table):
    """Both methods cover the attempts with any event since a time."""

    def seen(self, since: float) -> Iterator[tuple[str, Job, float, str]]:
        """Yield the cluster, the attempt, and when it was first seen in which state, in the order of time."""
        query = f"""
            SELECT cluster, time, new_state, {JOB_COLUMNS}
            FROM (SELECT cluster, job_id, submit, time, state AS new_state FROM job_transitions)
            CROSS JOIN jobs USING (cluster, job_id, submit) WHERE {LAST_SEEN} >= ? ORDER BY time, job_id
        """
        for cluster, time, state, *fields in self._database.rows(query, (since,)):
            yield cluster, Job(*fields), time, state

    def of_repeated_ids(self, since: float) -> Iterator[tuple[str, Job]]:
        """Yield the attempts whose id has several, those of one id together."""
        query = f"""
            SELECT cluster, {JOB_COLUMNS}
            FROM (SELECT cluster, job_id FROM jobs GROUP BY cluster, job_id HAVING count(*) > 1)
            CROSS JOIN jobs USING (cluster, job_id) WHERE {LAST_SEEN} >= ? ORDER BY cluster, job_id, submit
        """
        for cluster, *fields in self._database.rows(query, (since,)):
            yield cluster, Job(*fields)
