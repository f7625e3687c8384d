"""Connections to the usual ports of mining pools, from /proc/net/tcp and tcp6, and who owns the servers."""

from collections.abc import Iterable, Mapping, Set
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

from forewarn_common.config.settings import MiningConfig

POOL_PORTS = frozenset({3333, 3334, 4444, 10128, 13333, 14433, 14444, 20128})
# Also ZeroMQ's, Netdata's and every tutorial's. They count only towards another network, or another user's server here.
COMMON_PORTS = frozenset({5555, 6666, 7777, 9999, 19999})

_ESTABLISHED, _LISTENING = "01", "0A"

Address = IPv4Address | IPv6Address
Endpoint = tuple[Address, int]


class Connection(NamedTuple):
    inode: int
    uid: int
    peer: Endpoint
    is_local: bool
    is_nearby: bool
    """Whether its peer may be another node."""


class Sockets(NamedTuple):
    connections: list[Connection]
    """To a pool's port, but for those to their own account's server on this host."""
    servers: dict[Endpoint, int]
    """The uid of each server on such a port that has a client on another host."""


class _Row(NamedTuple):
    own: Endpoint
    peer: Endpoint
    state: str
    uid: int
    inode: int

    @property
    def is_local(self) -> bool:
        return self.peer[0].is_loopback or self.peer[0] == self.own[0]


def ports_of(settings: MiningConfig) -> frozenset[int]:
    return (POOL_PORTS | COMMON_PORTS).union(settings.ports).difference(settings.allowed_ports)


def wanted_lines(settings: MiningConfig) -> str:
    """Return the POSIX extended regex for the lines that `read_sockets` needs."""
    ports = "|".join(f"{port:04X}" for port in sorted(ports_of(settings))) or "none"
    return f":({ports})( [0-9A-F:]+)? {_ESTABLISHED} |:0000 {_LISTENING} "


def read_sockets(lines: Iterable[str], settings: MiningConfig) -> Sockets:
    rows = [
        _Row(_endpoint(fields[1]), _endpoint(fields[2]), fields[3], int(fields[7]), int(fields[9]))
        for line in lines
        if len(fields := line.split()) >= 10
    ]
    ports, established = ports_of(settings), [row for row in rows if row.state == _ESTABLISHED]
    listeners = {(row.own[1], row.uid) for row in rows if row.state == _LISTENING}
    # A server may stop listening once its clients are in. A socket that is yet to be accepted has no inode or owner.
    accepted = [row for row in established if row.own[1] in ports and row.inode]
    far_ends = {(row.peer, row.own): row.uid for row in accepted}
    served, found = {port for port, _ in listeners}, []
    for row in established:
        (own, own_port), (peer, port) = row.own, row.peer
        if port not in ports or own_port in served:  # A client of a server here may come from any port.
            continue
        server = far_ends.get((row.own, row.peer))
        is_local = row.is_local or server is not None
        is_own = server == row.uid or (is_local and server is None and (port, row.uid) in listeners)
        is_nearby = not is_local and (not peer.is_global or _network(peer) == _network(own))
        if not is_own and not (is_nearby and port in COMMON_PORTS and port not in settings.ports):
            found.append(Connection(row.inode, row.uid, row.peer, is_local, is_nearby))
    return Sockets(found, {row.own: row.uid for row in accepted if not row.is_local})


def _endpoint(text: str) -> Endpoint:
    """The kernel prints each 32 bits of an address as a number, in the byte order of x86, Arm and POWER alike."""
    words, _, port = text.partition(":")
    raw = bytes.fromhex(words)
    address = ip_address(b"".join(raw[start : start + 4][::-1] for start in range(0, len(raw), 4)))
    return getattr(address, "ipv4_mapped", None) or address, int(port, 16)


def _network(address: Address) -> bytes:
    """Return the /16 or /48, which is what one institution tends to have."""
    return address.packed[: 2 if address.version == 4 else 6]


class Servers:
    """The owners of servers on pool ports, across all nodes. A client's own node cannot know them."""

    def __init__(self) -> None:
        self.searches = 0
        """Goes up when an account connects to a new server. Then every node looks for that, once."""
        self._uids: dict[str, Mapping[Endpoint, int]] = {}
        self._sought: dict[str, Set[tuple[Endpoint, int]]] = {}

    def report(self, node: str, uids: Mapping[Endpoint, int], peers: Set[tuple[Endpoint, int]]) -> None:
        """Record a node's servers and the servers that it is connected to, each with the uid on this node."""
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
