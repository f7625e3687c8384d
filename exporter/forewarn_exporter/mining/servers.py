"""Whose the servers on pools' ports are, across the nodes. A connection's own node cannot tell."""

from collections.abc import Mapping, Set
from ipaddress import IPv4Address, IPv6Address

Address = IPv4Address | IPv6Address
Endpoint = tuple[Address, int]


class Servers:
    def __init__(self) -> None:
        self.searches = 0
        """Goes up when an account connects to a new server. Then every node looks for that, once."""
        self._uids: dict[str, Mapping[Endpoint, int]] = {}
        self._sought: dict[str, Set[tuple[Endpoint, int]]] = {}

    def report(self, node: str, uids: Mapping[Endpoint, int], peers: Set[tuple[Endpoint, int]]) -> None:
        """Take the servers that a node has, and those that it is connected to, each with the uid at its own end."""
        new = peers - self._sought.get(node, set())
        # Even if the server is known: another user's may have taken its place.
        self.searches += any(all(peer not in sought for sought in self._sought.values()) for peer in new)
        if uids or peers:
            self._uids[node], self._sought[node] = uids, peers
        elif self.has_heard_of(node):
            del self._uids[node], self._sought[node]

    def has_heard_of(self, node: str) -> bool:
        return node in self._uids

    def uid_of(self, server: Endpoint) -> int | None:
        return next((uids[server] for uids in self._uids.values() if server in uids), None)
