"""Each node as Slurm sees it, from scontrol."""

import re
from dataclasses import dataclass

from forewarn_common.slurm_values import parse_gpus
from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.collectors.base import Collector, CollectorError, output_of
from forewarn_exporter.metrics import Samples, gauge

STATE = gauge("hpc_slurm_node_state", "The node's base state.", "node", "state")
FLAG = gauge("hpc_slurm_node_flag", "A state flag that the node has.", "node", "flag")
REASON = gauge("hpc_slurm_node_reason_info", "Why the node is down or drained.", "node", "reason")
REASON_TIME = gauge("hpc_slurm_node_reason_timestamp_seconds", "When the node's reason was set.", "node")
CPUS = gauge("hpc_slurm_node_cpus", "CPUs that jobs may use.", "node")
CPUS_ALLOCATED = gauge("hpc_slurm_node_cpus_allocated", "CPUs given to jobs.", "node")
MEMORY = gauge("hpc_slurm_node_memory_bytes", "Memory that Slurm is configured with.", "node")
MEMORY_ALLOCATED = gauge("hpc_slurm_node_memory_allocated_bytes", "Memory given to jobs.", "node")
GPUS = gauge("hpc_slurm_node_gpus", "GPUs that Slurm is configured with.", "node", "model")
GPUS_ALLOCATED = gauge("hpc_slurm_node_gpus_allocated", "GPUs given to jobs.", "node", "model")

_SCONTROL = Command("scontrol", ("scontrol", "-a", "-d", "show", "nodes"))
_FIELD = re.compile(r" (State|CPUAlloc|CPUEfctv|CPUTot|RealMemory|AllocMem|Gres|GresUsed|Partitions)=(\S*)")
_FREE_TEXT = re.compile(r" (?:Reason|Comment|Extra)=")
# Further lines of a reason are indented more deeply than the keys are.
_REASON = re.compile(r" Reason=(.*?)(?: \[[^\s\]]*@([^\s\]]+)\])? *(?=\n|$)((?:\n {4,}.*)*)")
_NOT_RUNNING = {"powered_down", "powering_down", "powering_up", "future"}
_MIB = 1 << 20


@dataclass(frozen=True, slots=True)
class SlurmNode:
    name: str
    state: str
    flags: list[str]
    partitions: list[str]
    cpus: int
    cpus_allocated: int
    memory_bytes: int
    memory_allocated_bytes: int
    gpus: dict[str, int]
    gpus_allocated: dict[str, int] | None
    reason: str | None
    reason_time: int | None


def parse_node(record: str) -> SlurmNode:
    """Read one node's record, from just after `NodeName=`."""
    free_text = _FREE_TEXT.search(record)
    end = free_text.start() if free_text else len(record)
    fields = dict(_FIELD.findall(record, 0, end))
    state, *flags = fields["State"].lower().split("+")
    reason = _REASON.match(record, end)
    return SlurmNode(
        name=record.partition(" ")[0],
        state=state,
        flags=flags,
        partitions=[name for name in fields.get("Partitions", "").split(",") if name],
        cpus=int(fields.get("CPUEfctv") or fields["CPUTot"]),
        cpus_allocated=int(fields["CPUAlloc"]),
        memory_bytes=int(fields["RealMemory"]) * _MIB,
        memory_allocated_bytes=int(fields["AllocMem"]) * _MIB,
        gpus=parse_gpus(fields.get("Gres", "")),
        gpus_allocated=parse_gpus(fields["GresUsed"]) if "GresUsed" in fields else None,
        reason=reason[1] + re.sub(r"\n +", "\n", reason[3]).rstrip() if reason else None,
        reason_time=int(reason[2]) if reason and reason[2] and reason[2].isdigit() else None,
    )


class SlurmNodesCollector(Collector):
    name = "slurm_nodes"

    def request(self) -> Request:
        return Request(commands=(_SCONTROL,))

    def collect(self, reply: Reply, samples: Samples) -> None:
        output = output_of(reply, _SCONTROL)
        nodes = []
        for record in f"\n{output}".split("\nNodeName=")[1:]:
            try:
                nodes.append(parse_node(record))
            except (KeyError, ValueError):
                samples.bad_line(f"NodeName={record}")
        if not nodes and output.strip() not in ("", "No nodes in the system"):
            raise CollectorError(f"scontrol printed no node that could be read: {output[:60]!r}")
        for node in nodes:
            _add_node(node, samples)
        inventory = self.context.inventory
        inventory.nodes = [node.name for node in nodes if _NOT_RUNNING.isdisjoint((node.state, *node.flags))]
        inventory.partitions = {partition for node in nodes for partition in node.partitions}


def _add_node(node: SlurmNode, samples: Samples) -> None:
    name = node.name
    samples.add(STATE, 1, name, node.state)
    for flag in node.flags:
        samples.add(FLAG, 1, name, flag)
    if node.reason:
        samples.add(REASON, 1, name, node.reason)
        samples.add(REASON_TIME, node.reason_time, name)
    samples.add(CPUS, node.cpus, name)
    samples.add(CPUS_ALLOCATED, node.cpus_allocated, name)
    samples.add(MEMORY, node.memory_bytes, name)
    samples.add(MEMORY_ALLOCATED, node.memory_allocated_bytes, name)
    for model, count in node.gpus.items():
        samples.add(GPUS, count, name, model)
        if node.gpus_allocated is not None:
            samples.add(GPUS_ALLOCATED, node.gpus_allocated.get(model, 0), name, model)
