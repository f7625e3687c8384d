"""Each node as Slurm sees it, from `scontrol`."""

from forewarn_common.transport import Reply, Request
from forewarn_exporter.collectors.base import Collector
from forewarn_exporter.metrics import gauge
from forewarn_exporter.samples import Samples
from forewarn_exporter.slurm.nodes import SCONTROL, SlurmNode

STATE = gauge("hpc_slurm_node_state", "The node's base state.", "node", "state")
FLAG = gauge("hpc_slurm_node_flag", "A state flag that the node has.", "node", "flag")
REASON = gauge("hpc_slurm_node_reason_info", "Why the node is down or drained.", "node", "reason")
REASON_TIME = gauge("hpc_slurm_node_reason_timestamp_seconds", "When the node's reason was set.", "node")
PARTITION = gauge("hpc_slurm_node_partition_info", "A partition that the node is in.", "node", "partition")
CPUS = gauge("hpc_slurm_node_cpus", "CPUs that jobs may use.", "node")
CPUS_ALLOCATED = gauge("hpc_slurm_node_cpus_allocated", "CPUs given to jobs.", "node")
CPUS_FREE = gauge(
    "hpc_slurm_node_cpus_free", "CPUs that any job could get: none if out of service or reserved.", "node"
)
LOAD = gauge("hpc_slurm_node_load", "The load average that slurmd last reported.", "node")
MEMORY = gauge("hpc_slurm_node_memory_bytes", "Memory that Slurm is configured with.", "node")
MEMORY_ALLOCATED = gauge("hpc_slurm_node_memory_allocated_bytes", "Memory given to jobs.", "node")
MEMORY_FREE = gauge("hpc_slurm_node_memory_free_bytes", "The free memory that slurmd last reported.", "node")
GPUS = gauge("hpc_slurm_node_gpus", "GPUs or MIG devices that Slurm is configured with.", "node", "model")
GPUS_ALLOCATED = gauge("hpc_slurm_node_gpus_allocated", "GPUs given to jobs.", "node", "model")
GPUS_FREE = gauge("hpc_slurm_node_gpus_free", "GPUs that a job could get whole.", "node")
SHARDS = gauge("hpc_slurm_node_gpu_shards", "Shards that the GPUs are divided into.", "node")
SHARDS_ALLOCATED = gauge("hpc_slurm_node_gpu_shards_allocated", "Shards given to jobs.", "node")


class SlurmNodesCollector(Collector):
    name = "slurm_nodes"
    scope = "slurm"
    is_essential = True

    def request(self) -> Request:
        return Request(commands=(SCONTROL,))

    def collect(self, reply: Reply, samples: Samples) -> None:
        cluster = self.context.cluster
        nodes = cluster.nodes.read(reply)
        samples.bad_line(*cluster.nodes.bad_lines)
        for node in nodes:
            _add_node(node, samples)
        cluster.ledger.see_nodes(nodes, reply.received_at)


def _add_node(node: SlurmNode, samples: Samples) -> None:
    name, gpus = node.name, node.gpus
    samples.add(STATE, 1, name, node.state)
    for flag in node.flags:
        samples.add(FLAG, 1, name, flag)
    for partition in node.partitions:
        samples.add(PARTITION, 1, name, partition)
    if node.reason:
        samples.add(REASON, 1, name, node.reason)
        samples.add(REASON_TIME, node.reason_time, name)
    samples.add(CPUS, node.cpus, name)
    samples.add(CPUS_ALLOCATED, node.cpus_allocated, name)
    samples.add(CPUS_FREE, node.cpus_free, name)
    samples.add(LOAD, node.load, name)
    samples.add(MEMORY, node.memory_bytes, name)
    samples.add(MEMORY_ALLOCATED, node.memory_allocated_bytes, name)
    samples.add(MEMORY_FREE, node.memory_free_bytes, name)
    for model, count in gpus.total.items():
        samples.add(GPUS, count, name, model)
        samples.add(GPUS_ALLOCATED, None if gpus.allocated is None else gpus.allocated.get(model, 0), name, model)
        samples.add(GPUS_FREE, node.gpus_free, name)
    if gpus.shards:
        samples.add(SHARDS, gpus.shards, name)
        samples.add(SHARDS_ALLOCATED, gpus.shards_allocated, name)
