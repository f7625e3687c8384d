"""The job queue, from squeue."""

from collections import Counter

from forewarn_common.slurm_values import count_array_tasks
from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.collectors.base import Collector, CollectorError, Context, output_of
from forewarn_exporter.collectors.records import new_delimiter, split_records
from forewarn_exporter.metrics import Samples, gauge

JOBS = gauge("hpc_slurm_jobs", "Jobs in the queue. Each array task counts.", "partition", "state")
INFO = gauge("hpc_job_info", "A running job, and whose it is.", "job_id", "user", "account", "partition")

MAX_RUNNING_JOBS = 20_000

_FIELDS = ("JobID", "ArrayTaskID", "State", "Partition", "UserName", "Account")


class SlurmQueueCollector(Collector):
    name = "slurm_queue"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._delimiter = ""

    def request(self) -> Request:
        self._delimiter = new_delimiter()
        return Request(commands=(self._squeue(),))

    def _squeue(self) -> Command:
        columns = ",".join(f"{field}:{self._delimiter}" for field in _FIELDS)
        return Command("squeue", ("squeue", "-a", "-h", "-O", columns))

    def collect(self, reply: Reply, samples: Samples) -> None:
        counts: Counter[tuple[str, str]] = Counter()
        running = []
        for record in split_records(output_of(reply, self._squeue()), self._delimiter, len(_FIELDS)):
            try:
                job_id, tasks, state, partitions, user, account = record
                number, size = int(job_id), count_array_tasks(tasks)
            except ValueError:
                samples.bad_line("|".join(record))
                continue
            for partition in partitions.split(","):
                counts[partition, state.lower()] += size
            if state == "RUNNING":
                running.append((number, user, "" if account == "(null)" else account, partitions))
        if samples.bad_lines and not counts:
            raise CollectorError(f"squeue printed no job that could be read: {samples.bad_lines[0]!r}")
        for partition in self.context.inventory.partitions | {partition for partition, _ in counts}:
            counts.update({(partition, "pending"): 0, (partition, "running"): 0})
        for labels, count in sorted(counts.items()):
            samples.add(JOBS, count, *labels)
        for number, *owner in sorted(running)[:MAX_RUNNING_JOBS]:
            samples.add(INFO, 1, str(number), *owner)
