"""The page of partitions, with their nodes' health and their queues."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from forewarn_alerting.series.source import Vector
from forewarn_insights.web.alerts import active_alerts
from forewarn_insights.web.nodes import CONDITIONS, FAULTS, Named, Node, maintenance_query, nodes_of
from forewarn_insights.web.visit import Facts, Visit

# The bundled rules have the embedded source keep these anyway. The rest are a few series for each partition.
NODE_METRICS = (
    "hpc_node_up",
    "hpc_slurm_node_state",
    "hpc_slurm_node_flag",
    "hpc_slurm_node_reason_info",
    "hpc_slurm_node_partition_info",
)
PARTITION_METRICS = (
    "hpc_slurm_partition_state",
    "hpc_slurm_jobs",
    "hpc_slurm_pending_jobs",
    "hpc_slurm_oldest_pending_seconds",
    "hpc_slurm_partition_cpus",
    "hpc_slurm_partition_cpus_allocated",
    "hpc_slurm_partition_gpus",
    "hpc_slurm_partition_gpus_allocated",
)
QUERIES = (*NODE_METRICS, *PARTITION_METRICS)
MOST_PARTITIONS, MOST_TROUBLES = 200, 100


@dataclass
class Partition:
    state: str = ""
    nodes: Counter[str] = field(default_factory=Counter)
    """By condition."""
    jobs: dict[str, float] = field(default_factory=dict)
    """By state."""
    waits: dict[str, float] = field(default_factory=dict)
    """Pending jobs, by reason."""
    numbers: dict[str, float] = field(default_factory=dict)
    """By the end of the metric's name."""

    @property
    def commonest_wait(self) -> str:
        return max((reason for reason, jobs in self.waits.items() if jobs), key=self.waits.__getitem__, default="")

    def health(self) -> Iterator[tuple[str, int, int]]:
        """Give each condition that some node is in, with how many are in a graver one, and how many in this."""
        before = 0
        for condition in filter(self.nodes.get, CONDITIONS):
            yield condition, before, self.nodes[condition]
            before += self.nodes[condition]


class Trouble(NamedTuple):
    """What some nodes have in common."""

    condition: str
    cluster: str
    reason: str
    alerts: tuple[str, ...]


async def partitions_page(visit: Visit) -> Facts:
    in_maintenance, *vectors = await visit.ask(maintenance_query(visit.view.config), *QUERIES)

    def facts() -> Facts:
        nodes = nodes_of(vectors[: len(NODE_METRICS)], in_maintenance, active_alerts(visit.view))
        partitions, troubles = _partitions(vectors[len(NODE_METRICS) :], nodes), _troubles(nodes)
        return {
            "partitions": partitions[:MOST_PARTITIONS],
            "partition_count": len(partitions),
            "has_clusters": len({cluster for (cluster, _), _ in partitions}) > 1,
            "has_slurm": any(name for (_, name), _ in partitions),
            "whole": Partition(nodes=Counter(node.condition for node in nodes.values())),
            "troubles": troubles[:MOST_TROUBLES],
            "untold": sum(len(names) for _, names in troubles[MOST_TROUBLES:]),
        }

    return await visit.work(facts)


def _partitions(vectors: Sequence[Vector], nodes: Mapping[Named, Node]) -> list[tuple[Named, Partition]]:
    """Values are set and never added up, since Prometheus may have a series twice. Other nodes go under no name."""
    partitions: dict[Named, Partition] = defaultdict(Partition)
    for metric, vector in zip(PARTITION_METRICS, vectors, strict=True):
        for labels, value in ((dict(series), value) for series, value in vector.items() if math.isfinite(value)):
            partition = partitions[labels.get("cluster", ""), labels.get("partition", "")]
            if metric == "hpc_slurm_partition_state":
                partition.state = labels.get("state", "")
            elif metric == "hpc_slurm_jobs":
                partition.jobs[labels.get("state", "")] = value
            elif metric == "hpc_slurm_pending_jobs":
                partition.waits[labels.get("reason", "")] = value
            else:
                partition.numbers[metric.removeprefix("hpc_slurm_").removeprefix("partition_")] = value
    for (cluster, _), node in nodes.items():
        for name in node.partitions or {""}:
            partitions[cluster, name].nodes[node.condition] += 1
    return sorted(partitions.items(), key=lambda item: (item[0][0], not item[0][1], item[0][1]))


def _troubles(nodes: Mapping[Named, Node]) -> list[tuple[Trouble, list[str]]]:
    names = defaultdict(list)
    for (cluster, name), node in sorted(nodes.items()):
        if (condition := node.condition) in FAULTS:
            names[Trouble(condition, cluster, node.reason, tuple(sorted(node.alerts)))].append(name)
    return sorted(names.items(), key=lambda item: (CONDITIONS.index(item[0].condition), -len(item[1])))
