"""Following pool connections from one inspection to the next, and working out whose they are."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from forewarn_common.mining_evidence import Evidence
from forewarn_exporter.mining.connections import Connection, Servers
from forewarn_exporter.node.processes import Process

MAX_CONNECTIONS = 1024
CONNECTS_WITHIN = 10.0
"""Seconds after its start by which a miner is taken to have connected."""

_EXPLAIN_A_CONNECTION = {Evidence.MINER_NAME, Evidence.POOL_ADDRESS, Evidence.SITE_PATTERN}


@dataclass(eq=False)
class Owner:
    """A job, or a process outside any job, as one inspection found it."""

    processes: Sequence[Process]
    uids: set[int]
    is_suspect: bool
    """Whether it is busy with something that the site has not allowed."""
    spans_nodes: bool
    evidence: set[Evidence] = field(default_factory=set)
    has_connection: bool = False
    """Even one that has yet to last."""


class _Opened(NamedTuple):
    """When a connection was made, in seconds after boot."""

    after: float
    by: float


class Connections:
    def __init__(self, lasting: float) -> None:
        self._lasting = lasting
        self._inspected_at = -math.inf
        self._open: dict[Connection, _Opened] = {}

    def inodes(self) -> list[int]:
        return [connection.inode for connection in self._open]

    @property
    def has_young(self) -> bool:
        return any(self._inspected_at - opened.by < self._lasting for opened in self._open.values())

    def update(self, found: Sequence[Connection], now: float) -> None:
        new = _Opened(self._inspected_at, now)
        self._open = {connection: self._open.get(connection, new) for connection in found[:MAX_CONNECTIONS]}
        self._inspected_at = now

    def blame(self, owners: Sequence[Owner], holders: Mapping[int, set[int]], servers: Servers) -> None:
        """Add the evidence to the owners."""
        by_candidates: dict[frozenset[Owner], list[_Opened]] = defaultdict(list)
        for connection, opened in self._open.items():
            server = None if connection.is_local else servers.uid_of(connection.peer)
            if server == connection.uid:
                continue
            if pids := holders.get(connection.inode):
                candidates = [owner for owner in owners if any(process.pid in pids for process in owner.processes)]
            else:
                candidates = _likely_owners(connection.uid, opened, owners)
            # The ranks of a job talk to each other on whichever port their user picked, also on nodes out of sight.
            if not (server is None and connection.is_nearby and any(owner.spans_nodes for owner in candidates)):
                by_candidates[frozenset(owner for owner in candidates if owner.is_suspect)].append(opened)
        settled: set[Owner] = set()
        for group, connections in sorted(by_candidates.items(), key=lambda item: len(item[0])):
            has_lasted = self._inspected_at - min(opened.by for opened in connections) >= self._lasting
            for owner, evidence in _shared_out(group - settled, len(connections)):
                owner.has_connection = True
                if evidence is Evidence.POOL_CONNECTION:
                    settled.add(owner)
                if has_lasted:
                    owner.evidence.add(evidence)


def _likely_owners(uid: int, opened: _Opened, owners: Sequence[Owner]) -> list[Owner]:
    """Guess a socket's owners from its user and roughly when it appeared, which is all that is known without root.

    A job that began then is likelier than one that only started a process then, which is likelier than any other.
    """
    starts = {
        owner: times
        for owner in owners
        if uid in owner.uids and (times := [p.started for p in owner.processes if p.started <= opened.by])
    }
    for pick in (min, max):
        if timely := [owner for owner, times in starts.items() if pick(times) > opened.after - CONNECTS_WITHIN]:
            return timely
    return list(starts)


def _shared_out(candidates: frozenset[Owner], connections: int) -> Iterator[tuple[Owner, Evidence]]:
    obvious = {owner for owner in candidates if owner.evidence & _EXPLAIN_A_CONNECTION}
    for owner in candidates:
        if owner in obvious or len(candidates) <= connections:
            yield owner, Evidence.POOL_CONNECTION
        elif len(obvious) < connections:
            yield owner, Evidence.SHARED_POOL_CONNECTION
