"""The metrics of vpenso/prometheus-slurm-exporter, with its names and units. Off by default."""

from collections import Counter

from forewarn_exporter.api import Collector, Reply, Request, Samples, gauge
from forewarn_exporter.slurm.queue import Demand
from forewarn_exporter.slurm.scontrol import SHOW_NODES, SlurmNode
from forewarn_exporter.slurm.sdiag import SDIAG

_CPU_STATES = ("alloc", "idle", "other", "total")
_NODE_STATES = ("alloc", "comp", "down", "drain", "err", "fail", "idle", "maint", "mix", "resv")
_JOB_STATES = (
    *("pending", "pending_dependency", "running", "suspended", "cancelled", "completing", "completed"),
    *("configuring", "failed", "timeout", "preempted", "node_fail"),
)
_OWNER_TOTALS = ("jobs_pending", "jobs_running", "jobs_suspended", "cpus_running")
_SCHEDULER = {
    "threads": ("", "Server thread count"),
    "queue_size": ("", "Agent queue size"),
    "dbd_queue_size": ("", "DBD Agent queue size"),
    "last_cycle": ("main", "Last cycle"),
    "mean_cycle": ("main", "Mean cycle"),
    "cycle_per_minute": ("main", "Cycles per minute"),
    "backfill_last_cycle": ("backfill", "Last cycle"),
    "backfill_mean_cycle": ("backfill", "Mean cycle"),
    "backfill_depth_mean": ("backfill", "Depth Mean"),
    "backfilled_jobs_since_start_total": ("backfill", "Total backfilled jobs (since last slurm start)"),
    "backfilled_jobs_since_cycle_total": ("backfill", "Total backfilled jobs (since last stats cycle start)"),
    "backfilled_heterogeneous_total": ("backfill", "Total backfilled heterogeneous job components"),
}
METRICS = {
    f"{prefix}_{name}": gauge(f"slurm_{prefix}_{name}", help, *labels)
    for prefix, names, help, labels in (
        ("cpus", _CPU_STATES, "CPUs in this state.", ()),
        ("gpus", ("alloc", "idle", "total", "utilization"), "GPUs in this state, or the share allocated.", ()),
        ("nodes", _NODE_STATES, "Nodes in this state.", ()),
        ("node_cpu", _CPU_STATES, "The node's CPUs in this state.", ("node", "status")),
        ("node_mem", ("alloc", "total"), "The node's memory, in MiB.", ("node", "status")),
        ("partition_cpus", ("allocated", *_CPU_STATES[1:]), "CPUs of the partition's nodes.", ("partition",)),
        ("partition_jobs", ("pending",), "Pending jobs in the partition.", ("partition",)),
        ("queue", _JOB_STATES, "Jobs in this state, of those that slurmctld remembers.", ()),
        ("account", (*_OWNER_TOTALS, "fairshare"), "The account's jobs, CPUs or fair share.", ("account",)),
        ("user", _OWNER_TOTALS, "The user's jobs or CPUs.", ("user",)),
        ("scheduler", tuple(_SCHEDULER), "A statistic from sdiag. Cycle times are in microseconds.", ()),
    )
    for name in names
}

Totals = Counter[tuple[str, ...]]
"""By the metric's name without `slurm_`, then its labels' values."""


class VpensoCollector(Collector):
    name = "vpenso"
    scope = "slurm"
    on_by_default = False

    def request(self) -> Request:
        return Request(commands=(SHOW_NODES, self.context.cluster.queue.command(), SDIAG))

    def collect(self, reply: Reply, samples: Samples) -> None:
        cluster = self.context.cluster
        cluster.queue.read(reply)
        totals = Totals({(name,): 0 for name in METRICS if name.startswith(("cpus", "gpus", "nodes", "queue"))})
        for node in cluster.nodes.read(reply):
            _count_node(node, totals)
        for group in cluster.demand:
            _count_jobs(group, totals)
        for (name, *labels), total in totals.items():
            if name in METRICS:
                samples.add(METRICS[name], total, *labels)
        samples.add(METRICS["gpus_utilization"], totals["gpus_alloc",] / (totals["gpus_total",] or 1))
        for account, factor in cluster.fair_shares.items():
            samples.add(METRICS["account_fairshare"], factor, account)
        if reply.commands[SDIAG].status == 0:
            numbers = cluster.diagnostics.read(reply).numbers
            for name, key in _SCHEDULER.items():
                samples.add(METRICS[f"scheduler_{name}"], numbers.get(key))


def _sinfo_state(node: SlurmNode) -> str:
    """Return the one word that sinfo makes of a base state and its flags, without a suffix."""
    is_busy = node.state in ("allocated", "mixed") or "completing" in node.flags
    for word, applies in (
        ("maint", "maintenance" in node.flags and not is_busy and node.state != "down" and "drain" not in node.flags),
        ("draining" if is_busy else "drained", "drain" in node.flags),
        ("failing" if is_busy else "fail", "fail" in node.flags),
        ("completing", "completing" in node.flags and node.state not in ("down", "allocated")),
        ("reserved", "reserved" in node.flags and node.state == "idle"),
    ):
        if applies:
            return word
    return node.state


def _count_node(node: SlurmNode, totals: Totals) -> None:
    status = _sinfo_state(node)
    gpus, gpus_used = sum(node.gpus.total.values()), sum((node.gpus.allocated or {}).values())
    for short in _NODE_STATES:
        totals[f"nodes_{short}",] += status.replace("reserved", "resv").startswith(short)
    idle = 0 if node.state == "down" or "drain" in node.flags else node.cpus - node.cpus_allocated
    cpus = (node.cpus_allocated, idle, node.cpus - node.cpus_allocated - idle, node.cpus)
    for state, count in zip(_CPU_STATES, cpus, strict=True):
        totals[f"cpus_{state}",] += count
        totals[f"node_cpu_{state}", node.name, status] = count
        for partition in node.partitions:
            totals[f"partition_cpus_{state.replace('alloc', 'allocated')}", partition] += count
    totals["node_mem_alloc", node.name, status] = node.memory_allocated_bytes >> 20
    totals["node_mem_total", node.name, status] = node.memory_bytes >> 20
    totals.update({("gpus_total",): gpus, ("gpus_alloc",): gpus_used, ("gpus_idle",): gpus - gpus_used})


def _count_jobs(group: Demand, totals: Totals) -> None:
    totals[f"queue_{group.state}",] += group.jobs
    if group.state == "pending":
        totals["queue_pending_dependency",] += group.jobs if group.reason == "Dependency" else 0
        totals.update({("partition_jobs_pending", partition): group.jobs for partition in group.partitions})
    for kind, owner in (("account", group.account), ("user", group.user)):
        totals[f"{kind}_jobs_{group.state}", owner] += group.jobs
        totals[f"{kind}_cpus_{group.state}", owner] += group.cpus
