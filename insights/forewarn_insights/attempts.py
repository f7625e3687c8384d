"""Reading job attempts, for `factors` and the exports."""

from collections.abc import Iterable, Iterator

from forewarn_common.slurm.jobs import Job

# A requeued job is submitted anew as it ends, or while Slurm still remembers it. Ids also come round again, much later.
_MAX_REQUEUE = 3600


def with_predecessors(jobs: Iterable[tuple[str, Job]]) -> Iterator[tuple[str, Job, Job | None]]:
    """Yield each attempt with the one that was requeued to become it, if any. Those of one id must come together."""
    last_key: tuple[str, int, str] | None = None
    last: Job | None = None
    for cluster, job in jobs:
        key = cluster, job.job_id, job.user
        carries_on = last and key == last_key and job.submit <= (last.end or job.submit) + _MAX_REQUEUE
        yield cluster, job, last if carries_on else None
        last_key, last = key, job


def seconds_between(first: int | None, last: int | None) -> int | None:
    return None if first is None or last is None or last < first else last - first
