"""Each partition's capacity, from its nodes, and its use, from its jobs. A node may be in several partitions."""

from collections import Counter, defaultdict

from forewarn_exporter.api import Collector, Reply, Request, Samples, gauge
from forewarn_exporter.metrics import Metric
from forewarn_exporter.slurm.scontrol import SHOW_NODES

NODES = gauge("hpc_slurm_partition_nodes", "Nodes of the partition in each base state.", "partition", "state")
CPUS = gauge("hpc_slurm_partition_cpus", "CPUs on the partition's nodes.", "partition")
CPUS_ALLOCATED = gauge("hpc_slurm_partition_cpus_allocated", "CPUs allocated to the partition's jobs.", "partition")
CPUS_FREE = gauge("hpc_slurm_partition_cpus_free", "CPUs available to new jobs in the partition.", "partition")
CPUS_PENDING = gauge("hpc_slurm_partition_cpus_pending", "CPUs requested by the partition's pending jobs.", "partition")
GPUS = gauge("hpc_slurm_partition_gpus", "GPUs on the partition's nodes.", "partition")
GPUS_ALLOCATED = gauge("hpc_slurm_partition_gpus_allocated", "GPUs allocated to the partition's jobs.", "partition")
GPUS_FREE = gauge("hpc_slurm_partition_gpus_free", "Whole GPUs available to new jobs in the partition.", "partition")

_TOTALS = (CPUS, CPUS_ALLOCATED, CPUS_FREE, CPUS_PENDING, GPUS, GPUS_ALLOCATED, GPUS_FREE)
_HOLDING = ("running", "configuring", "completing")


class SlurmPartitionsCollector(Collector):
    name = "slurm_partitions"
    scope = "slurm"

    def request(self) -> Request:
        return Request(commands=(SHOW_NODES, self.context.cluster.queue.command()))

    def collect(self, reply: Reply, samples: Samples) -> None:
        cluster = self.context.cluster
        cluster.queue.read(reply)
        totals: dict[str, Counter[Metric]] = defaultdict(Counter)
        states: Counter[tuple[str, str]] = Counter()
        alike = Counter(
            (node.partitions, node.state, node.cpus, node.cpus_free, sum(node.gpus.total.values()), node.gpus_free or 0)
            for node in cluster.nodes.read(reply)
        )
        for (partitions, state, *amounts), count in alike.items():
            for name in partitions:
                states[name, state] += count
                totals[name].update(
                    {m: a * count for m, a in zip((CPUS, CPUS_FREE, GPUS, GPUS_FREE), amounts, strict=True)}
                )
        for group in cluster.demand:
            for name in group.partitions:
                if group.state == "pending":
                    totals[name][CPUS_PENDING] += group.cpus
                elif group.state in _HOLDING:
                    totals[name].update({CPUS_ALLOCATED: group.cpus, GPUS_ALLOCATED: group.gpus})
        for labels, count in sorted(states.items()):
            samples.add(NODES, count, *labels)
        for name in sorted(totals):
            for metric in _TOTALS:
                samples.add(metric, totals[name][metric], name)
