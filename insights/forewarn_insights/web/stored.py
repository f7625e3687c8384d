"""Looking jobs up in the store."""

import sqlite3
from typing import NamedTuple

import numpy as np

from forewarn_alerting.risk.features import View
from forewarn_alerting.risk.history import past_around
from forewarn_alerting.store.job_slices import Slice, clusters
from forewarn_common.config import JobRiskConfig
from forewarn_common.jobs import STAND_IN_IDS, Job
from forewarn_common.problems import InputError
from forewarn_insights.efficiency.lookup import holds_task, parse_job
from forewarn_insights.efficiency.records import label_of

_FIELDS = ", ".join(Job._fields[:-1])


class Stored(NamedTuple):
    cluster: str
    job: Job

    @property
    def label(self) -> str:
        return label_of(self.job)


def last_attempt(database: sqlite3.Connection, cluster: str, job_id: int) -> Stored | None:
    return next(iter(_jobs(database, cluster, "job_id = ? ORDER BY submit DESC LIMIT 1", job_id)), None)


def find(database: sqlite3.Connection, text: str) -> list[Stored]:
    """Give the job with this id, as `123` or `123_4`, in each cluster that has one. The newest is first."""
    try:
        number, task = parse_job(text)
    except InputError:
        return []
    found: list[Stored] = []
    for cluster in list(clusters(database)):
        if task is not None:
            latest = "array_job_id = ? AND array_tasks = ? ORDER BY submit DESC LIMIT 1"
            found += _jobs(database, cluster, latest, number, str(task)) or _waiting(database, cluster, number, task)
        elif stored := last_attempt(database, cluster, number):
            found.append(stored)
        elif number < STAND_IN_IDS:  # An import may know an array only by its tasks.
            found += _jobs(database, cluster, "array_job_id = ? LIMIT 1", number)
    return sorted(found, key=lambda stored: -stored.job.submit)


def _waiting(database: sqlite3.Connection, cluster: str, array: int, task: int) -> list[Stored]:
    """A task that has not started is still part of its array's row."""
    rows = _jobs(database, cluster, "array_job_id = ? AND array_tasks GLOB '*[-,]*' ORDER BY submit DESC", array)
    return [stored for stored in rows if holds_task(stored.job.array_tasks, task)][:1]


def lately_ended(database: sqlite3.Connection, count: int) -> list[Stored]:
    newest = "end IS NOT NULL ORDER BY end DESC LIMIT ?"
    jobs = [stored for cluster in list(clusters(database)) for stored in _jobs(database, cluster, newest, count)]
    return sorted(jobs, key=lambda stored: -(stored.job.end or 0))[:count]


def similar_to(
    database: sqlite3.Connection, stored: Stored, settings: JobRiskConfig, now: float
) -> list[tuple[Stored, float]]:
    """Give the risk model's neighbours of a job, with their similarity, among the jobs that ended before it."""
    cluster, job = stored
    moment = job.end or max(int(now), job.start or job.submit)
    past = past_around(Slice(database, cluster, moment), [job], [job.user], settings.failure_states)
    table = past.table
    rows, cosines = View(past, table.at(np.arange(1), np.array([float(moment)])), settings.similarity).neighbours
    return [
        (other, cosine)
        for row, cosine in zip(rows[0].tolist(), cosines[0].tolist(), strict=True)
        if cosine > 0
        for other in _jobs(database, cluster, "job_id = ? AND submit = ?", int(table.job_id[row]), table.submit[row])
    ]


def _jobs(database: sqlite3.Connection, cluster: str, condition: str, *values: object) -> list[Stored]:
    query = f"SELECT {_FIELDS} FROM jobs WHERE cluster = ? AND {condition}"
    return [Stored(cluster, Job(*fields)) for fields in database.execute(query, (cluster, *values))]
