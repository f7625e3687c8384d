"""Each running job and what it was given, over all its nodes, from `squeue`."""

from forewarn_exporter.api import Collector, Reply, Request, Samples, gauge

INFO = gauge(
    "hpc_job_info", "Names the user, account and partition of a running job.", "job_id", "user", "account", "partition"
)
CPUS = gauge("hpc_slurm_job_cpus", "CPUs allocated to the job.", "job_id")
MEMORY = gauge("hpc_slurm_job_memory_bytes", "Memory allocated to the job, over all its nodes.", "job_id")
GPUS = gauge("hpc_slurm_job_gpus", "GPUs allocated to the job. Absent if none.", "job_id")
NODES = gauge("hpc_slurm_job_nodes", "Number of nodes allocated to the job.", "job_id")
START = gauge("hpc_slurm_job_start_timestamp_seconds", "Unix time at which the job started.", "job_id")
TIME_LIMIT = gauge("hpc_slurm_job_time_limit_seconds", "The job's time limit. Absent if unlimited.", "job_id")

_NUMBERS = (CPUS, MEMORY, GPUS, NODES, START, TIME_LIMIT)


class SlurmRunningJobsCollector(Collector):
    name = "slurm_running_jobs"
    scope = "slurm"
    is_essential = True

    def request(self) -> Request:
        return Request(commands=(self.context.cluster.queue.command(),))

    def collect(self, reply: Reply, samples: Samples) -> None:
        self.context.cluster.queue.read(reply)
        for index, (job_id, job) in enumerate(sorted(self.context.cluster.running.items())):
            values = (job.cpus, job.memory_bytes, job.gpus or None, job.node_count, job.start, job.time_limit)
            if index >= self.context.settings.max_jobs:
                samples.over_job_cap += 1 + len(values) - values.count(None)
                continue
            samples.add(INFO, 1, str(job_id), job.user, job.account, job.partition)
            for metric, value in zip(_NUMBERS, values, strict=True):
                samples.add(metric, value, str(job_id))
