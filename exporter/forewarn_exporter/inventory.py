"""What Slurm last said of its nodes, for the parts of the exporter that need it."""

from dataclasses import dataclass, field


@dataclass
class Inventory:
    nodes: list[str] = field(default_factory=list)
    """The nodes that should be reachable: not those that are powered down or yet to be installed."""
    partitions: set[str] = field(default_factory=set)
