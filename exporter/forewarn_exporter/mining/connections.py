"""Finding connections to the usual ports of mining pools in /proc/net/tcp, and working out whose they are."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

from forewarn_common.config.settings import MiningConfig
from forewarn_common.mining_evidence import Evidence
from forewarn_exporter.node.processes import Process

POOL_PORTS = frozenset({3333, 3334, 4444, 10128, 13333, 14433, 14444, 20128})
# Also ZeroMQ's, Netdata's and every tutorial's. They count only towards another network, or another user's server here.
COMMON_PORTS = frozenset({5555, 6666, 7777, 9999, 19999})

_ESTABLISHED, _LISTENING = "01", "0A"

IpAddress = IPv4Address | IPv6Address
SocketAddress = tuple[IpAddress, int]

MAX_CONNECTIONS = 1024
CONNECTS_WITHIN = 10.0
"""Seconds after its start by which a miner is taken to have connected."""

_EXPLAIN_A_CONNECTION = {Evidence.MINER_NAME, Evidence.POOL_ADDRESS, Evidence.SITE_PATTERN, Evidence.POOL_CONNECTION}


class Connection(NamedTuple):
    inode: int
    uid: int
    peer: SocketAddress
    is_local: bool
    is_nearby: bool
    """Whether its peer may be another node."""


class Sockets(NamedTuple):
    connections: list[Connection]
    """To a pool's port, but for those to their own account's server on this host."""
    servers: dict[SocketAddress, int]
    """The uid of each server on such a port that has a client on another host."""


class _Row(NamedTuple):
    own: SocketAddress
    peer: SocketAddress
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
        is_nearby = not is_local and is_in_own_network(peer, own)
        if not is_own and not (is_nearby and port in COMMON_PORTS and port not in settings.ports):
            found.append(Connection(row.inode, row.uid, row.peer, is_local, is_nearby))
    return Sockets(found, {row.own: row.uid for row in accepted if not row.is_local})


def _endpoint(text: str) -> SocketAddress:
    """The kernel prints each 32 bits of an address as a number, in the byte order of x86, Arm and POWER alike."""
    words, _, port = text.partition(":")
    raw = bytes.fromhex(words)
    address = ip_address(b"".join(raw[start : start + 4][::-1] for start in range(0, len(raw), 4)))
    return unmapped(address), int(port, 16)


def unmapped(address: IpAddress) -> IpAddress:
    return getattr(address, "ipv4_mapped", None) or address


def is_in_own_network(peer: IpAddress, own: IpAddress) -> bool:
    return not peer.is_global or _network(peer) == _network(own)


def _network(address: IpAddress) -> bytes:
    """Return the /16 or /48, which is what one institution tends to have."""
    return address.packed[: 2 if address.version == 4 else 6]


class Servers:
    """The owners of servers on pool ports, across all nodes. A client's own node cannot know them."""

    def __init__(self) -> None:
        self.searches = 0
        """Goes up when an account connects to a new server. Then every node looks for that, once."""
        self._uids: dict[str, Mapping[SocketAddress, int]] = {}
        self._sought: dict[str, Set[tuple[SocketAddress, int]]] = {}

    def report(self, node: str, uids: Mapping[SocketAddress, int], peers: Set[tuple[SocketAddress, int]]) -> None:
        """Record a node's servers and the servers that it is connected to, each with the uid on this node."""
        new = peers - self._sought.get(node, set())
        # Even if the server is known: another user's may have taken its place.
        self.searches += any(all(peer not in sought for sought in self._sought.values()) for peer in new)
        if uids or peers:
            self._uids[node], self._sought[node] = uids, peers
        elif self.has_report_from(node):
            del self._uids[node], self._sought[node]

    def has_report_from(self, node: str) -> bool:
        return node in self._uids

    def uid_of(self, server: SocketAddress) -> int | None:
        return next((uids[server] for uids in self._uids.values() if server in uids), None)


@dataclass(eq=False)
class Owner:
    """A job, or a process outside any job, as one inspection found it."""

    job_id: int
    """0 for a process outside any job."""
    processes: Sequence[Process]
    uids: set[int]
    is_suspect: bool
    """Whether it is busy with something that the site has not allowed."""
    spans_nodes: bool
    evidence: set[Evidence] = field(default_factory=set)
    servers: dict[Evidence, set[SocketAddress]] = field(default_factory=dict)
    """For evidence that rests on connections, where those lead."""
    has_connection: bool = False
    """Even one that has yet to last."""
    only_computes: bool = False

    def add_connections(self, kind: Evidence, servers: Iterable[SocketAddress]) -> None:
        self.evidence.add(kind)
        self.servers.setdefault(kind, set()).update(servers)


class Opened(NamedTuple):
    """When a connection was made, in seconds after boot."""

    after: float
    by: float


class Connections:
    """Follows pool connections from one inspection to the next."""

    def __init__(self, lasting: float) -> None:
        self._lasting = lasting
        self._inspected_at = -math.inf
        self._open: dict[Connection, Opened] = {}

    def inodes(self) -> list[int]:
        return [connection.inode for connection in self._open]

    @property
    def has_recent(self) -> bool:
        return any(self._inspected_at - opened.by < self._lasting for opened in self._open.values())

    def update(self, found: Sequence[Connection], now: float) -> None:
        new = Opened(self._inspected_at, now)
        self._open = {connection: self._open.get(connection, new) for connection in found[:MAX_CONNECTIONS]}
        self._inspected_at = now

    def add_evidence(self, owners: Sequence[Owner], holders: Mapping[int, set[int]], servers: Servers) -> None:
        """Add the evidence to the owners."""
        by_candidates: dict[frozenset[Owner], list[Connection]] = defaultdict(list)
        for connection, opened in self._open.items():
            server = None if connection.is_local else servers.uid_of(connection.peer)
            if server == connection.uid:
                continue
            candidates = possible_owners(connection.uid, opened, owners, holders.get(connection.inode))
            # The ranks of a job talk to each other on whichever port their user picked, also on nodes out of sight.
            if not (server is None and connection.is_nearby and any(owner.spans_nodes for owner in candidates)):
                by_candidates[frozenset(owner for owner in candidates if owner.is_suspect)].append(connection)
        settled: set[Owner] = set()
        for group, connections in sorted(by_candidates.items(), key=lambda item: len(item[0])):
            lasting = [each.peer for each in connections if self._inspected_at - self._open[each].by >= self._lasting]
            for owner, is_its_own in attributed(group - settled, len(connections)):
                owner.has_connection = True
                if is_its_own:
                    settled.add(owner)
                if lasting:
                    kind = Evidence.POOL_CONNECTION if is_its_own else Evidence.SHARED_POOL_CONNECTION
                    owner.add_connections(kind, lasting)


def possible_owners(uid: int, opened: Opened, owners: Sequence[Owner], holders: set[int] | None) -> list[Owner]:
    """Return a socket's owners. Without root its holders are unknown, so guess from its user and when it appeared.

    A job that began then is likelier than one that only started a process then, which is likelier than any other.
    """
    if holders:
        return [owner for owner in owners if any(process.pid in holders for process in owner.processes)]
    starts = {
        owner: times
        for owner in owners
        if uid in owner.uids and (times := [p.started for p in owner.processes if p.started <= opened.by])
    }
    for pick in (min, max):
        if timely := [owner for owner, times in starts.items() if pick(times) > opened.after - CONNECTS_WITHIN]:
            return timely
    return list(starts)


def attributed(candidates: frozenset[Owner], connections: int) -> Iterator[tuple[Owner, bool]]:
    """Yield those that may have one of the connections, and whether each surely has."""
    obvious = {owner for owner in candidates if owner.evidence & _EXPLAIN_A_CONNECTION}
    for owner in candidates:
        if owner in obvious or len(candidates) <= connections:
            yield owner, True
        elif len(obvious) < connections:
            yield owner, False
