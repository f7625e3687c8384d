"""The records of a user's like jobs, counted in submissions."""

from collections.abc import Iterable
from itertools import islice

from forewarn_alerting.jobs.like_jobs import EarlierJobs
from forewarn_alerting.store.store import Store
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.slurm.jobs import Job

MAX_SEARCHED = 3000
MAX_RECORDS = 500


def submission_of(job: Job) -> int:
    """An array's tasks share this number, and so do the attempts of a requeued job."""
    return job.array_job_id or job.job_id


def by_submission(records: Iterable[JobRecord]) -> list[list[JobRecord]]:
    """Group records by what one `sbatch` made, keeping their order."""
    groups: dict[int, list[JobRecord]] = {}
    for record in records:
        groups.setdefault(submission_of(record.job), []).append(record)
    return list(groups.values())


def like_jobs(store: Store, cluster: str, job: Job, submissions: int) -> list[JobRecord]:
    """Return the owner's last jobs that ran and are like this one, the newest first, without the cluster's victims."""
    like = EarlierJobs(store.jobs.last_run(cluster, MAX_SEARCHED, job.user)).like(job)
    wanted = set(islice(dict.fromkeys(map(submission_of, like)), submissions))
    return store.usage.records_of(cluster, [other for other in like if submission_of(other) in wanted][:MAX_RECORDS])
