"""Finding connections that are used as a pool's is, on any port, from the kernel's counters that `ss` shows to all.

A pool must send new work whenever a block is found, and a miner must send back its shares. So a pool speaks unasked,
where a licence server, a database or a web service only answers.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from typing import NamedTuple

from forewarn_common.mining_evidence import Evidence
from forewarn_common.transport import script
from forewarn_exporter.mining.connections import (
    MAX_CONNECTIONS,
    IpAddress,
    Opened,
    Owner,
    SocketAddress,
    attributed,
    is_in_own_network,
    possible_owners,
    unmapped,
)
from forewarn_exporter.node.cgroups import job_in_path

GATEWAY_PORTS = frozenset({80, 443, 1080, 3128, 8080})
"""Those of web servers and proxies. In the site's own network, ranks and Slurm speak unasked on any other."""
UNASKED_AFTER = 5.0
"""Seconds after the client's last message from which the server's is no answer to it."""

_SSH_PORT = 22  # A remote screen that redraws itself, as tmux's or `watch`'s does, speaks unasked.
_MIN_MESSAGES = 3
_MIN_SHARE_UNASKED = 0.05
_MAX_BYTES_PER_SECOND = 2000
_MIN_MESSAGE_BYTES = 64  # A heartbeat is smaller than this, and a piece of work has a hash in it.
_FULL_SEGMENT_BYTES = 1200

_WANTED = " or ".join(
    [f"{end} = :{port}" for port in sorted(GATEWAY_PORTS) for end in ("sport", "dport")]
    + ["not ( dst 10.0.0.0/8 or dst 172.16.0.0/12 or dst 192.168.0.0/16 or dst 127.0.0.0/8 )"]
)
_SCRIPT = r"""PATH=$PATH:/usr/sbin:/sbin
command -v ss >/dev/null || exit 127
ss -tineH state established state listening "( $1 )" | head -n 8192"""
LIST_SOCKETS = script("traffic", _SCRIPT, _WANTED, timeout=5)

# A field that is 0 is left out. The cgroup's name, which a user may choose, comes after the socket's own fields.
_SOCKET = re.compile(
    r"^(ESTAB|LISTEN) +\d+ +\d+ +(\S+):(\d{1,5}) +(\S+):(\d{1,5}|\*) +"
    r"(?:timer:\S+ +)?(?:uid:(\d{1,10}) +)?ino:(\d{1,20})"
    r"(?: +sk:\w+(?: +fwmark:\w+)?(?: +cgroup:(\S+))?)?.*\n\s(.*)",
    re.MULTILINE,
)
_COUNTER = re.compile(r"\b(\w+):(\d{1,20})\b")


class Counters(NamedTuple):
    """As `ss` names them. The last two are milliseconds since data was sent, and received."""

    bytes_acked: int
    bytes_received: int
    data_segs_out: int
    data_segs_in: int
    lastsnd: int
    lastrcv: int


class Client(NamedTuple):
    inode: int
    uid: int
    cgroup: str
    """Empty if the kernel or `ss` is too old to tell."""
    server: SocketAddress
    is_nearby: bool
    """Whether its server may be another node."""

    @property
    def parties(self) -> tuple[int, str, IpAddress]:
        return self.uid, self.cgroup, self.server[0]


def read_clients(output: str, allowed_ports: Collection[int]) -> dict[Client, Counters]:
    """Return the connections that lead out of the site or to a gateway, but for those to their own account's server."""
    served, established = set(), {}
    for state, own, own_port, peer, port, uid, inode, cgroup, counters in _SOCKET.findall(output):
        if state == "LISTEN":
            served.add(int(own_port))
        elif (near := _endpoint(own, own_port)) and (far := _endpoint(peer, port)) and int(inode):
            established[near, far] = int(uid or 0), int(inode), cgroup, counters
    found = {}
    for (near, far), (uid, inode, cgroup, counters) in established.items():
        server = established.get((far, near))
        if near[1] in served or far[1] in (_SSH_PORT, *allowed_ports) or (server and server[0] == uid):
            continue
        is_inside = is_in_own_network(far[0], near[0])
        if far[1] in GATEWAY_PORTS or not is_inside:
            client = Client(inode, uid, cgroup, far, is_nearby=is_inside and not server)
            values = dict(_COUNTER.findall(counters))
            found[client] = Counters(*(int(values.get(name, 0)) for name in Counters._fields))
    return found


def _endpoint(address: str, port: str) -> SocketAddress | None:
    try:
        return unmapped(ip_address(address.partition("%")[0].strip("[]"))), int(port)
    except ValueError:
        return None


@dataclass
class _History:
    """One connection, since it was first seen."""

    opened: Opened
    first: Counters
    last: Counters
    looks: int = 0
    unasked: int = 0
    """The looks at which the newest message was a new one of the server's, and no answer."""

    def add(self, counters: Counters) -> None:
        is_new = counters.bytes_received > self.last.bytes_received
        self.unasked += is_new and counters.lastsnd - counters.lastrcv >= 1000 * UNASKED_AFTER
        self.last, self.looks = counters, self.looks + 1

    def is_only_answered(self, now: float, lasting: float) -> bool:
        questions = self.last.data_segs_out - self.first.data_segs_out
        return now - self.opened.by >= lasting and questions >= _MIN_MESSAGES and not self.unasked

    def is_like_a_pools(self, now: float, lasting: float) -> bool:
        seconds, used = now - self.opened.by, Counters(*(a - b for a, b in zip(self.last, self.first, strict=True)))
        # A slow answer looks unasked too, but then there are no more answers than questions, however long each is.
        messages_in = used.data_segs_in - used.bytes_received / _FULL_SEGMENT_BYTES
        return (
            seconds >= lasting
            and used.bytes_acked + used.bytes_received <= _MAX_BYTES_PER_SECOND * seconds
            and used.bytes_received >= _MIN_MESSAGE_BYTES * used.data_segs_in
            and messages_in > used.data_segs_out >= _MIN_MESSAGES
            and self.unasked >= max(_MIN_MESSAGES, _MIN_SHARE_UNASKED * self.looks)
        )


class Traffic:
    """Follows connections from one look to the next."""

    def __init__(self, lasting: float) -> None:
        self.looked_at = float("-inf")
        self._lasting = lasting
        self._open: dict[Client, _History] = {}

    @property
    def is_empty(self) -> bool:
        return not self._open

    def inodes(self) -> list[int]:
        """Return those whose holders are worth a search."""
        return [client.inode for client, history in self._open.items() if history.unasked]

    def update(self, found: Mapping[Client, Counters], now: float) -> None:
        earlier, self._open = self._open, {}
        for client, counters in list(found.items())[:MAX_CONNECTIONS]:
            if history := earlier.get(client):
                history.add(counters)
            self._open[client] = history or _History(Opened(self.looked_at, now), counters, counters)
        self.looked_at = now

    def like_a_pools(self) -> list[Client]:
        """A scheduler, such as Dask's, hands out work unasked too. But its workers report on a second connection."""
        now, lasting, histories = self.looked_at, self._lasting, self._open.items()
        asking = {client.parties for client, each in histories if each.is_only_answered(now, lasting)}
        return [one for one, each in histories if one.parties not in asking and each.is_like_a_pools(now, lasting)]

    def add_evidence(
        self, owners: Sequence[Owner], holders: Mapping[int, set[int]], ids_by_name: Mapping[str, int]
    ) -> None:
        """Add it to a connection's possible owners, if every one of them only computes."""
        groups: dict[frozenset[Owner], list[SocketAddress]] = defaultdict(list)
        for client in self.like_a_pools():
            group = frozenset(self._owners_of(client, owners, holders, ids_by_name))
            # The ranks of a job talk to each other on whichever port their user picked.
            if not (client.is_nearby and any(owner.spans_nodes for owner in group)):
                groups[group].append(client.server)
        for group, servers in groups.items():
            if all(owner.is_suspect and owner.only_computes for owner in group):
                for owner, is_its_own in attributed(group, len(servers)):
                    kind = Evidence.POOL_TRAFFIC if is_its_own else Evidence.SHARED_POOL_TRAFFIC
                    owner.add_connections(kind, servers)

    def _owners_of(
        self, client: Client, owners: Sequence[Owner], holders: Mapping[int, set[int]], ids_by_name: Mapping[str, int]
    ) -> Iterable[Owner]:
        if name := job_in_path(client.cgroup):
            return [owner for owner in owners if owner.job_id == ids_by_name.get(name) and client.uid in owner.uids]
        found = possible_owners(client.uid, self._open[client].opened, owners, holders.get(client.inode))
        # Outside jobs only busy processes are known, so a guess would give them the user's browser's connections.
        may_be_outside = client.cgroup.startswith("/user.slice/") or not all(owner.job_id for owner in found)
        return [] if may_be_outside and not holders.get(client.inode) else found
