"""Starts and ends of jobs since the exporter started, found by comparing polls. This fills the event feed too."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from copy import deepcopy

from forewarn_common.slurm.jobs import FAILURES, Job
from forewarn_exporter.api import Collector, Reply, Request, Samples, counter, gauge
from forewarn_exporter.metrics import histogram

FINISHED = counter("hpc_slurm_jobs_finished_total", "Job attempts that ended, by final state.", "partition", "state")
WAITS = histogram("hpc_slurm_job_wait_seconds", "How long jobs waited, from being eligible to starting.", "partition")
NODE_FINISHED = counter("hpc_slurm_node_jobs_finished_total", "Job attempts that ended on the node.", "node")
NODE_FAILED = counter(
    "hpc_slurm_node_jobs_failed_total",
    "Job attempts on the node that ended as FAILED, TIMEOUT, OUT_OF_MEMORY or NODE_FAIL.",
    "node",
)
FAILED_ALONE = gauge(
    "hpc_slurm_node_tasks_failed_alone",
    "Array tasks in squeue that failed on this node, while their array succeeds only on others. Absent if none.",
    "node",
)
USER_FINISHED = counter("hpc_slurm_user_jobs_finished_total", "The user's job attempts that ran and ended.", "user")
USER_FAILED = counter(
    "hpc_slurm_user_jobs_failed_total",
    "The user's job attempts that ended as FAILED, TIMEOUT or OUT_OF_MEMORY.",
    "user",
)

# A user's first jobs can end before any scrape has seen their counters, so those stay at 0 for this many polls.
POLLS_AT_ZERO = 3

_USUAL_STATES = sorted(state.lower() for state in (*FAILURES, "COMPLETED", "CANCELLED"))

# A task that is still running has survived only once it has far outlasted those that failed.
_MARGIN = 60


class SlurmEventsCollector(Collector):
    name = "slurm_events"
    scope = "slurm"

    def request(self) -> Request:
        return Request(commands=(self.context.cluster.queue.command(),))

    def collect(self, reply: Reply, samples: Samples) -> None:
        cluster, tracker = self.context.cluster, self.context.cluster.tracker
        jobs = cluster.queue.read(reply)
        tracker.record_time(time.time())
        tracker.record_queue(jobs, reply.sent_at, is_whole=not cluster.queue.bad_lines)
        for name, count in sorted(failed_alone(jobs, reply.received_at).items()):
            samples.add(FAILED_ALONE, count, name)
        with tracker.lock:
            # A counter must be seen at 0 first, or `increase` misses its first step.
            for partition in cluster.partitions():
                tracker.finished.update({(partition, state): 0 for state in _USUAL_STATES})
            for labels, count in sorted(tracker.finished.items()):
                samples.add(FINISHED, count, *labels)
            for partition in sorted({*cluster.partitions(), *tracker.waits}):
                samples.add(WAITS, deepcopy(tracker.waits[partition]), partition)
            for name in cluster.nodes_by_name:
                samples.add(NODE_FINISHED, tracker.finished_on[name], name)
                samples.add(NODE_FAILED, tracker.failed_on[name], name)
            for user in sorted({*(group.user for group in cluster.demand), *tracker.finished_by, *tracker.users_since}):
                age = reply.sent_at - tracker.users_since.setdefault(user, reply.sent_at)
                is_new = age < POLLS_AT_ZERO * self.context.settings.interval
                samples.add(USER_FINISHED, 0 if is_new else tracker.finished_by[user], user)
                samples.add(USER_FAILED, 0 if is_new else tracker.failed_by[user], user)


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
