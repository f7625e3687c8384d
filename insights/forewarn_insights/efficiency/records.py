"""Job attempts, each with what the store has of its series."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from forewarn_alerting.store.usage import USAGE
from forewarn_common.slurm.jobs import Job

_FIELDS = Job._fields[:-1]  # Nothing here needs the executables.
_SELECT = f"""
    SELECT jobs.cluster, {", ".join(f"jobs.{name}" for name in _FIELDS)}, signature, used.time - (
        SELECT min(time) FROM job_usage WHERE cluster = used.cluster AND job_id = used.job_id AND submit = used.submit
    ), {", ".join(USAGE)}
    FROM jobs LEFT JOIN job_signatures USING (cluster, job_id, submit)
    LEFT JOIN job_usage AS used ON (used.cluster, used.job_id, used.submit) = (jobs.cluster, jobs.job_id, jobs.submit)
    AND used.time = (
        SELECT max(time) FROM job_usage WHERE cluster = jobs.cluster AND job_id = jobs.job_id AND submit = jobs.submit
    )
"""


class Record(NamedTuple):
    cluster: str
    job: Job
    usage: Mapping[str, float] = MappingProxyType({})
    """Those of USAGE that are known, from the attempt's latest row."""
    signature: Mapping[str, Mapping[str, float]] = MappingProxyType({})
    sampled_seconds: int = 0
    """From its first sample to its last."""

    def statistic(self, series: str, name: str = "mean") -> float | None:
        return self.signature.get(series, {}).get(name)


def read_records(database: sqlite3.Connection, where: str = "1", values: Sequence[object] = ()) -> Iterator[Record]:
    """Stream the attempts that meet a condition on the table `jobs`, in the order of submission."""
    at = len(_FIELDS) + 1
    for row in database.execute(f"{_SELECT} WHERE {where} ORDER BY jobs.submit, jobs.job_id", values):
        usage = {name: value for name, value in zip(USAGE, row[at + 2 :], strict=True) if value is not None}
        yield Record(row[0], Job(*row[1:at]), usage, json.loads(row[at]) if row[at] else {}, row[at + 1] or 0)


def latest_attempts(records: Sequence[Record]) -> list[Record]:
    """Keep each job's last attempt."""
    return list({record.job.job_id: record for record in sorted(records, key=lambda r: r.job.submit)}.values())


def label_of(job: Job) -> str:
    """Give the id as Slurm's commands print it: `123`, `123_4`, `123_[5-9]` or `123+1`."""
    if job.het_job_id is not None:
        return f"{job.het_job_id}+{job.het_job_offset}"
    if job.array_job_id is None:
        return str(job.job_id)
    return f"{job.array_job_id}_{job.array_tasks if job.array_tasks.isdigit() else f'[{job.array_tasks}]'}"
