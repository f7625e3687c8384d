"""The queue boiled down: jobs that are alike in all that is counted, and how many there are."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.values import count_array_tasks, parse_partitions

_ALIKE = attrgetter("state", "partition", "account", "user", "qos", "reason", "cpus", "gpus")
_TASKS = attrgetter("array_tasks")


class Demand(NamedTuple):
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
    """Give the records that stand for more than one task."""
    return (job for job in filter(_TASKS, jobs) if not job.array_tasks.isdigit())
