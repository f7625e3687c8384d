"""Picking and naming a job's attempts."""

from collections.abc import Sequence

from forewarn_alerting.store.usage import JobRecord
from forewarn_common.slurm.jobs import Job


def latest_attempts(records: Sequence[JobRecord]) -> list[JobRecord]:
    """Keep each job's last attempt."""
    return list({record.job.job_id: record for record in sorted(records, key=lambda r: r.job.submit)}.values())


def label_of(job: Job) -> str:
    """Give the id as Slurm's commands print it: `123`, `123_4`, `123_[5-9]` or `123+1`."""
    if job.het_job_id is not None:
        return f"{job.het_job_id}+{job.het_job_offset}"
    if job.array_job_id is None:
        return str(job.job_id)
    return f"{job.array_job_id}_{job.array_tasks if job.array_tasks.isdigit() else f'[{job.array_tasks}]'}"
