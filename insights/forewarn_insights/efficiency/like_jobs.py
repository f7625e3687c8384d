"""Which of a user's jobs are alike. Slurm keeps no script, so the name and the size have to stand for it."""

import re
from collections.abc import Hashable, Iterable
from itertools import islice

from forewarn_alerting.store.store import Store
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.slurm.jobs import Job, has_own_name
from forewarn_insights.efficiency.facts import cpus_asked_for

MAX_SEARCHED = 3000
MAX_RECORDS = 500

_NUMBERS = re.compile(r"[0-9]+")


def script_of(job: Job) -> Hashable:
    """Return a key that the jobs of one script share. Names such as `run_07` are often numbered by a loop."""
    return _NUMBERS.sub("#", job.name) if has_own_name(job) else (job.name, size_of(job))


def size_of(job: Job) -> tuple[int, int]:
    return cpus_asked_for(job) or 1, job.gpus


def is_same_size(job: Job, other: Job) -> bool:
    """`job` may be a script's request, which need not say how many nodes it takes, or how many CPUs go with a GPU."""
    cpus = cpus_asked_for(other) if job.gpus and not cpus_asked_for(job) else size_of(job)[0]
    nodes = job.node_count or job.requested_nodes
    nodes_agree = not nodes or not other.node_count or nodes in (other.node_count, other.requested_nodes)
    return (cpus or 1, job.gpus) == size_of(other) and nodes_agree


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
    if not job.user:  # Where names are not kept, everybody's jobs have the empty one.
        return []
    script = script_of(job)
    last = store.jobs.last_run(cluster, MAX_SEARCHED, job.user)
    found = [other for other in last if other.name == job.name or script_of(other) == script]
    named = [other for other in found if other.name == job.name]
    same_size = [[other for other in jobs if is_same_size(job, other)] for jobs in (named, found)]
    like = same_size[0] or (has_own_name(job) and named) or same_size[1]
    wanted = set(islice(dict.fromkeys(map(submission_of, like)), submissions))
    return store.usage.records_of(cluster, [other for other in like if submission_of(other) in wanted][:MAX_RECORDS])
