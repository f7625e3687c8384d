"""Nodes' load and free memory, as they change."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from forewarn_alerting.store.database import Table
from forewarn_common.durations import DAY

MAX_AGE = 30 * DAY
"""Readings are kept no longer, whatever the retention."""
MAX_SILENCE = DAY
"""A node whose values stay the same gets a reading this often."""


class NodeLoad(NamedTuple):
    time: int
    cluster: str
    """The series' label, which `Store.cluster_of` turns into the store's name."""
    node: str
    load: float
    free_memory_bytes: int


class NodeLoadTable(Table):
    def add(self, readings: Iterable[NodeLoad]) -> None:
        with self._database.transaction() as connection:
            connection.executemany("REPLACE INTO node_loads VALUES (?, ?, ?, ?, ?)", readings)

    def prune(self, before: float, count: int) -> None:
        """Delete the oldest readings, but not many more than `count`, since the event loop waits."""
        last = "SELECT max(time) FROM (SELECT time FROM node_loads WHERE time < ? ORDER BY time LIMIT ?)"
        with self._database.transaction() as connection:
            connection.execute(f"DELETE FROM node_loads WHERE time <= ({last})", (before, count))

    def by_node(self, since: float) -> Iterator[NodeLoad]:
        """Yield each node's readings in turn. They begin early enough to have the one that held at `since`."""
        query = f"SELECT {', '.join(NodeLoad._fields)} FROM node_loads WHERE time >= ? ORDER BY cluster, node, time"
        return map(NodeLoad._make, self._database.rows(query, (since - MAX_SILENCE,)))
