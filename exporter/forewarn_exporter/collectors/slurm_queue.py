"""The queue, from `squeue`. Each array task counts, and a pending job counts in each partition that it waits in."""

from collections import Counter

from forewarn_common.slurm.jobs import ENDINGS, Job
from forewarn_common.slurm.values import parse_partitions
from forewarn_exporter.api import Collector, Reply, Request, Samples, gauge
from forewarn_exporter.metrics import Metric

JOBS = gauge("hpc_slurm_jobs", "Jobs that have not ended, by state.", "partition", "state")
PENDING = gauge("hpc_slurm_pending_jobs", "Pending jobs, by Slurm's reason.", "partition", "reason")
OLDEST = gauge(
    "hpc_slurm_oldest_pending_seconds",
    "Longest time that any pending job has been eligible to start. 0 if none is.",
    "partition",
)
QOS_JOBS = gauge("hpc_slurm_qos_jobs", "Jobs of the QoS that have not ended.", "qos", "state")
ACCOUNT_JOBS = gauge("hpc_slurm_account_jobs", "The account's jobs that have not ended.", "account", "state")
ACCOUNT_CPUS = gauge("hpc_slurm_account_cpus", "CPUs that the account's jobs hold or request.", "account", "state")
ACCOUNT_GPUS = gauge("hpc_slurm_account_gpus", "GPUs that the account's jobs hold or request.", "account", "state")
USER_JOBS = gauge("hpc_slurm_user_jobs", "The user's jobs that have not ended.", "user", "state")
USER_CPUS = gauge("hpc_slurm_user_cpus", "CPUs that the user's jobs hold or request.", "user", "state")
USER_GPUS = gauge("hpc_slurm_user_gpus", "GPUs that the user's jobs hold or request.", "user", "state")

# A job that was eligible and is then held keeps its eligible time.
_NOT_WAITING_FOR_SLURM = ("JobHeld", "Dependency", "BeginTime")


class SlurmQueueCollector(Collector):
    name = "slurm_queue"
    scope = "slurm"
    is_essential = True

    def request(self) -> Request:
        return Request(commands=(self.context.cluster.queue.command(),))

    def collect(self, reply: Reply, samples: Samples) -> None:
        cluster = self.context.cluster
        jobs = cluster.queue.read(reply)
        samples.bad_line(*cluster.queue.bad_lines)
        partitions = sorted({*cluster.partitions(), *(name for group in cluster.demand for name in group.partitions)})
        totals: Counter[tuple[Metric, str, str]] = Counter(
            {(JOBS, name, state): 0 for name in partitions for state in ("pending", "running")}
        )
        for group in cluster.demand:
            if group.state.upper() in ENDINGS:
                continue
            for partition in group.partitions:
                totals[JOBS, partition, group.state] += group.jobs
                if group.state == "pending":
                    totals[PENDING, partition, group.reason] += group.jobs
            for owner, metrics in (
                (group.qos, (QOS_JOBS,)),
                (group.account, (ACCOUNT_JOBS, ACCOUNT_CPUS, ACCOUNT_GPUS)),
                (group.user, (USER_JOBS, USER_CPUS, USER_GPUS)),
            ):
                amounts = zip(metrics, (group.jobs, group.cpus, group.gpus), strict=False)
                totals.update({(metric, owner, group.state): amount for metric, amount in amounts if amount and owner})
        for (metric, *labels), total in totals.items():
            samples.add(metric, total, *labels)
        oldest = _first_eligible(jobs)
        for name in partitions:
            samples.add(OLDEST, round(max(reply.received_at - oldest.get(name, reply.received_at), 0)), name)


def _first_eligible(jobs: list[Job]) -> dict[str, int]:
    waiting = {(job.eligible, job.partition, job.reason) for job in jobs if job.eligible and job.state == "PENDING"}
    return {
        name: eligible
        for eligible, partitions, reason in sorted(waiting, reverse=True)
        if not reason.startswith(_NOT_WAITING_FOR_SLURM)
        for name in parse_partitions(partitions)
    }
