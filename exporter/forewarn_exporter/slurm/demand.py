"""Summaries of the queue: jobs counted in groups, and array tasks compared across nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.values import count_array_tasks, parse_partitions

_ALIKE = attrgetter("state", "partition", "account", "user", "qos", "reason", "cpus", "gpus")
_TASKS = attrgetter("array_tasks")

# A task that is still running has survived only once it has far outlasted those that failed.
_MARGIN = 60


class Demand(NamedTuple):
    """A group of jobs with the same state, owner and request, and their totals."""

    state: str
    """In lower case."""
    partitions: list[str]
    account: str
    user: str
    qos: str
    reason: str
    jobs: int
    cpus: int
    gpus: int


def summarise(jobs: list[Job]) -> list[Demand]:
    counts = Counter(map(_ALIKE, jobs))
    for job in _arrays(jobs):
        counts[_ALIKE(job)] += count_array_tasks(job.array_tasks) - 1
    return [
        Demand(state.lower(), parse_partitions(partition), account, user, qos, reason, n, n * (cpus or 0), n * gpus)
        for (state, partition, account, user, qos, reason, cpus, gpus), n in counts.items()
    ]


def _arrays(jobs: list[Job]) -> Iterable[Job]:
    """Return the records that stand for more than one task."""
    return (job for job in filter(_TASKS, jobs) if not job.array_tasks.isdigit())


def failed_alone(jobs: Iterable[Job], now: float) -> Counter[str]:
    """Count, by node, the failed tasks of arrays that work on other nodes and not on this one."""
    arrays: dict[int, list[Job]] = defaultdict(list)
    for job in jobs:
        if job.array_job_id and job.start and job.node_count == 1:
            arrays[job.array_job_id].append(job)
    counts: Counter[str] = Counter()
    for tasks in arrays.values():
        if not (failed := [task for task in tasks if task.state == "FAILED"]):
            continue
        survived_by = now - 2 * max(task.run_time or 0 for task in failed) - _MARGIN
        good_nodes = {
            task.nodes
            for task in tasks
            if task.state == "COMPLETED" or (task.state == "RUNNING" and (task.start or now) < survived_by)
        }
        if good_nodes:
            counts.update(task.nodes for task in failed if task.nodes not in good_nodes)
    return counts
