"""Whose the servers on pools' ports are, across the nodes. A connection's own node cannot tell."""

from collections.abc import Mapping, Set
from ipaddress import IPv4Address, IPv6Address

Address = IPv4Address | IPv6Address
Endpoint = tuple[Address, int]


class Servers:
    def __init__(self) -> None:
        self.searches = 0
        """Goes up when a node connects to a server that none has reported. Then every node looks for it, once."""
        self._uids: dict[str, Mapping[Endpoint, int]] = {}
        self._sought: dict[str, Set[Endpoint]] = {}

    def report(self, node: str, uids: Mapping[Endpoint, int], peers: Set[Endpoint]) -> None:
        """Take the servers that a node has, and those that it is connected to."""
        new = peers - self._sought.get(node, set())
        self.searches += any(
            self.uid_of(peer) is None and not any(peer in sought for sought in self._sought.values()) for peer in new
        )
        if uids or peers:
            self._uids[node], self._sought[node] = uids, peers
        elif self.has_heard_of(node):
            del self._uids[node], self._sought[node]

    def has_heard_of(self, node: str) -> bool:
        return node in self._uids

    def uid_of(self, server: Endpoint) -> int | None:
        return next((uids[server] for uids in self._uids.values() if server in uids), None)
