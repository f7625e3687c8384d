"""Why each waiting job waits. Only the latest word is kept, and only until the job starts or ends."""

import json
from collections.abc import Iterable, Iterator

from pydantic import TypeAdapter

from forewarn_alerting.store.database import StoreError, Table
from forewarn_alerting.store.jobs import IS_ATTEMPT, IS_LATEST, JOB_COLUMNS
from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.waits import Wait

WAIT = TypeAdapter(Wait)

_IS_WAITING = f"start IS NULL AND end IS NULL AND {IS_LATEST}"
# A job's own record can come a little after its wait.
_GRACE = 3600
_PRUNED_AT_ONCE = 1000


class WaitTable(Table):
    def add(self, cluster: str, waits: Iterable[Wait]) -> None:
        rows = [
            (cluster, wait.job_id, wait.submit, wait.time, wait.cause.can_never_start, json.dumps(wait.to_json()))
            for wait in waits
        ]
        with self._database.transaction() as connection:
            connection.executemany("REPLACE INTO waits VALUES (?, ?, ?, ?, ?, ?)", rows)

    def forget_before(self, cluster: str, time: float) -> None:
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM waits WHERE cluster = ? AND time < ?", (cluster, time))

    def pruning(self, now: float) -> Iterator[None]:
        """Delete those of the jobs that wait no longer. It yields often, since a large cluster has many."""
        same = "job.cluster = waits.cluster AND job.job_id = waits.job_id AND job.submit = waits.submit"
        is_over = f"NOT EXISTS (SELECT 1 FROM jobs AS job WHERE {same} AND {_IS_WAITING})"
        some, done = f"SELECT rowid AS place FROM waits WHERE rowid > ? ORDER BY rowid LIMIT {_PRUNED_AT_ONCE}", 0
        while last := self._database.row(f"SELECT max(place) FROM ({some})", (done,))[0]:
            with self._database.transaction() as connection:
                delete = f"DELETE FROM waits WHERE rowid > ? AND rowid <= ? AND time < ? AND {is_over}"
                connection.execute(delete, (done, last, now - _GRACE))
            done = last
            yield

    def of(self, cluster: str, job: Job) -> Wait | None:
        row = self._database.row(f"SELECT record FROM waits WHERE {IS_ATTEMPT}", (cluster, *job.key))
        try:
            return WAIT.validate_json(row[0]) if row else None
        except ValueError:
            raise StoreError("the record of a waiting job is garbled", may_be_damage=True) from None

    def never_starting(self, cluster: str) -> Iterator[Job]:
        query = f"""
            SELECT {JOB_COLUMNS} FROM waits CROSS JOIN jobs AS job USING (cluster, job_id, submit)
            WHERE cluster = ? AND can_never_start AND {_IS_WAITING} ORDER BY job_id
        """
        return (Job(*row) for row in self._database.rows(query, (cluster,)))

    def dependants(self, cluster: str, user: str) -> Iterator[tuple[Job, str]]:
        """Yield the user's jobs that wait for others, each with Slurm's list of its dependencies."""
        query = f"""
            SELECT {JOB_COLUMNS}, record FROM jobs AS job CROSS JOIN waits USING (cluster, job_id, submit)
            WHERE cluster = ? AND user = ? AND {_IS_WAITING} AND record LIKE '%"reason": "Dependency"%'
        """
        for *fields, record in self._database.rows(query, (cluster, user)):
            yield Job(*fields), WAIT.validate_json(record).cause.dependency
