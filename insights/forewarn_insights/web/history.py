"""The store's jobs, as far as one reader may see them. Pages have no other way into the store."""

import sqlite3
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from forewarn_alerting.models.job_risk.features import View
from forewarn_alerting.models.job_risk.history import past_around
from forewarn_alerting.store.job_risks import given_risks
from forewarn_alerting.store.job_slices import Slice, clusters
from forewarn_common.config.settings import JobRiskConfig
from forewarn_common.net.callers import Caller
from forewarn_common.problems import InputError
from forewarn_common.slurm.jobs import Job
from forewarn_insights.efficiency.explanation import Explanation, explain_stored
from forewarn_insights.efficiency.lookup import parse_job
from forewarn_insights.efficiency.records import label_of

_FIELDS = ", ".join(Job._fields[:-1])
# Ids wrap around, and then a series with that id is of the newer job.
_CURRENT = """
    (end IS NULL OR end >= ?) AND NOT EXISTS (
        SELECT 1 FROM jobs AS newer
        WHERE (newer.cluster, newer.job_id) = (jobs.cluster, jobs.job_id) AND newer.submit > jobs.submit
    )
"""


class Stored(NamedTuple):
    cluster: str
    job: Job

    @property
    def label(self) -> str:
        return label_of(self.job)


class History:
    def __init__(self, database: sqlite3.Connection, caller: Caller) -> None:
        self._database = database
        self._user = None if caller.sees_everything else caller.user
        self._whose, self._values = ("1", []) if self._user is None else ("user = ?", [self._user])

    def clusters(self) -> list[str]:
        return list(clusters(self._database))

    def explanations(self, text: str) -> dict[str, list[Explanation]]:
        """Give what `explain` says of this id, in each cluster that has it. The newest is first."""
        try:
            wanted = parse_job(text)
        except InputError:
            return {}
        found = filter(None, (explain_stored(self._database, name, wanted, self._user) for name in self.clusters()))
        return {parts[0].cluster: parts for parts in sorted(found, key=lambda parts: -parts[0].job.submit)}

    def given_risks(self, stored: Stored) -> tuple[float | None, ...]:
        return given_risks(self._database, stored.cluster, *stored.job[:2])

    def last_attempt(self, cluster: str, job_id: int) -> Stored | None:
        return next(iter(self._jobs(cluster, "job_id = ? ORDER BY submit DESC LIMIT 1", job_id)), None)

    def current(self, since: float) -> list[tuple[str, int]]:
        """Give the cluster and id of each job that had not ended by then."""
        return [(name, stored.job.job_id) for name in self.clusters() for stored in self._jobs(name, _CURRENT, since)]

    def lately_ended(self, count: int) -> list[Stored]:
        newest = "end IS NOT NULL ORDER BY end DESC LIMIT ?"
        jobs = [stored for cluster in self.clusters() for stored in self._jobs(cluster, newest, count)]
        return sorted(jobs, key=lambda stored: -(stored.job.end or 0))[:count]

    def sampled(self, cluster: str, series: Iterable[str], count: int) -> list[Any]:
        """Of the last jobs to end, give those with series: their id, submit time, state, user and each series' mean."""
        means = ", ".join(f"json_extract(signature, '$.{name}.mean')" for name in series)
        query = f"""
            SELECT job_id, submit, state, user, {means}
            FROM (SELECT * FROM jobs WHERE cluster = ? AND {self._whose} AND end IS NOT NULL ORDER BY end DESC LIMIT ?)
            CROSS JOIN job_signatures USING (cluster, job_id, submit) ORDER BY end DESC
        """
        return self._database.execute(query, (cluster, *self._values, count)).fetchall()

    def similar_to(self, stored: Stored, settings: JobRiskConfig, now: float) -> list[tuple[Stored, float]]:
        """Give the risk model's neighbours of a job, with their similarity, among the jobs that ended before it."""
        cluster, job = stored
        moment = job.end or max(int(now), job.start or job.submit)
        past = past_around(Slice(self._database, cluster, moment), [job], [job.user], settings.failure_states)
        table = past.table
        rows, cosines = View(past, table.at(np.arange(1), np.array([float(moment)])), settings.similarity).neighbours
        return [
            (other, cosine)
            for row, cosine in zip(rows[0].tolist(), cosines[0].tolist(), strict=True)
            if cosine > 0
            for other in self._jobs(cluster, "job_id = ? AND submit = ?", int(table.job_id[row]), table.submit[row])
        ]

    def _jobs(self, cluster: str, condition: str, *values: object) -> list[Stored]:
        query = f"SELECT {_FIELDS} FROM jobs WHERE cluster = ? AND {self._whose} AND {condition}"
        rows = self._database.execute(query, (cluster, *self._values, *values))
        return [Stored(cluster, Job(*fields)) for fields in rows]
