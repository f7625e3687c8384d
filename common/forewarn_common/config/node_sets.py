"""The nodes that a setting applies to."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from pydantic import PlainValidator

from forewarn_common.config.addresses import Address, parse_ssh_hosts
from forewarn_common.config.schema import text_of
from forewarn_common.problems import BadValueError
from forewarn_common.slurm.hostlist import MAX_HOSTS


def names_of(node: str) -> tuple[str, str]:
    """A polled node answers to its label, and to that without its port."""
    host, _, port = node.rpartition(":")
    return node, host if port.isdecimal() else node


@dataclass(frozen=True)
class NodeSet:
    hosts: tuple[Address, ...] = ()
    has_local: bool = False

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(map(str, self.hosts))

    def has(self, node: str, *, is_local: bool) -> bool:
        return (is_local and self.has_local) or not self._names.isdisjoint(names_of(node))


def _node_set(value: object) -> NodeSet:
    entries = [text_of(entry) for entry in (value if isinstance(value, list) else [value])]
    hosts: list[Address] = []
    for entry in entries:
        if entry.lower() == "slurm":
            raise BadValueError("`slurm` cannot stand for nodes here", 'name them, as in `"n[001-128]"`')
        hosts += [] if entry.lower() == "local" else parse_ssh_hosts(entry)
        if len(hosts) > MAX_HOSTS:
            raise BadValueError(f"the list names more than {MAX_HOSTS:,} hosts", "check its ranges")
    return NodeSet(tuple(hosts), "local" in map(str.lower, entries))


Nodes = Annotated[NodeSet, PlainValidator(_node_set)]
