"""Each node's condition, from what Slurm says of it, whether it answers, and its alerts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from forewarn_alerting.rules import maintenance
from forewarn_alerting.rules.overrides import planned_reasons
from forewarn_alerting.series.source import Vector
from forewarn_common.config.settings import Config
from forewarn_insights.web.alerts import Listed

CONDITIONS = ("down", "silent", "drained", "alerting", "planned", "ok")
"""The gravest first."""
FAULTS = CONDITIONS[:4]

Named = tuple[str, str]
"""A cluster, and the name of something in it."""


@dataclass
class Node:
    state: str = ""
    reason: str = ""
    flags: set[str] = field(default_factory=set)
    partitions: set[str] = field(default_factory=set)
    alerts: set[str] = field(default_factory=set)
    is_in_maintenance: bool = False
    answers: bool = True

    @property
    def condition(self) -> str:
        """What the bundled rules excuse is `planned`."""
        if self.is_in_maintenance or self.state == "future" or self._has_flag("reboot"):
            return "planned"
        if self.state == "down":
            return "down"
        if self.flags & {"drain", "fail"} and not self.flags & {"power_down", "powering_down"}:
            return "drained"
        if self._has_flag("power"):
            return "planned"
        if not self.answers or "not_responding" in self.flags:
            return "silent"
        return "alerting" if self.alerts else "ok"

    def _has_flag(self, *beginnings: str) -> bool:
        return any(flag.startswith(beginnings) for flag in self.flags)


def maintenance_query(config: Config) -> str:
    return maintenance.expand(maintenance.NODE, planned_reasons(config))


def names_in(vector: Vector) -> set[Named]:
    return {(labels.get("cluster", ""), labels.get("node", "")) for labels in map(dict, vector)}


def nodes_of(vectors: Iterable[Vector], in_maintenance: Vector, alerts: Iterable[Listed]) -> dict[Named, Node]:
    """`vectors` are of the metrics in `partitions.NODE_METRICS`."""
    nodes: dict[Named, Node] = defaultdict(Node)
    for vector in vectors:
        for series, value in vector.items():
            labels = dict(series)
            node = nodes[labels.get("cluster", ""), labels.get("node", "")]
            match labels.get("__name__"):
                case "hpc_node_up":
                    node.answers &= value != 0
                case "hpc_slurm_node_state":
                    node.state = labels.get("state", "")
                case "hpc_slurm_node_flag":
                    node.flags.add(labels.get("flag", ""))
                case "hpc_slurm_node_partition_info":
                    node.partitions.add(labels.get("partition", ""))
                case "hpc_slurm_node_reason_info":
                    node.reason = labels.get("reason", "")
    for named in nodes.keys() & names_in(in_maintenance):
        nodes[named].is_in_maintenance = True
    for alert in alerts:
        name = alert.labels.get("cluster", ""), alert.labels.get("node", "")
        # A job's trouble is not its node's.
        if alert.state == "firing" and name in nodes and "job_id" not in alert.labels:
            nodes[name].alerts.add(alert.name)
    return dict(nodes)
