"""Synthetic jobs whose use of what they asked for is known."""

from forewarn_alerting.store.store import write_store
from forewarn_common.slurm.jobs import Job

GIB = 1 << 30
START = 1_700_000_000


def used_job(job_id=1, state="COMPLETED", *, day=0, seconds=3600, busy=0.25, **fields):
    """It held 4 CPUs and 8 GiB for an hour of ten, and used one of each."""
    submit = START + day * 86400
    asked = {"time_limit": 36000.0, "cpus": 4, "memory_bytes": 8 * GIB, "node_count": 1}
    used = {"cpu_seconds": busy * 4 * seconds, "max_rss_bytes": GIB, "step_rss_bytes": GIB}
    used |= {"total_rss_bytes": GIB, "most_steps": 0, "most_tasks": 1, "failed_steps": 0}
    job = Job(job_id, submit, state, "ana", "physics", "batch", start=submit, end=submit + seconds, **asked, **used)
    return job._replace(**fields)


def stored(path, jobs, cluster=""):
    with write_store(path) as store:
        store.history.add_imported([(cluster, job) for job in jobs])
    return path
