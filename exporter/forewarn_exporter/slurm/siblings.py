"""Comparing an array's tasks across nodes, which tells a bad node from a broken script."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from forewarn_common.slurm.jobs import Job

# A task that is still running has survived only once it has far outlasted those that failed.
_MARGIN = 60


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
