"""The nodes' signals, which the anomaly model learns from: a row for each cluster and time."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.store.database import Table

# A blob is this byte and then, compressed, a line of JSON with the nodes' names and half floats, signal by signal.
# It must change with the model's SIGNALS.
_VERSION = b"\x01"
SIGNAL_COUNT = 9

MAX_TIMES = 30 * 288
MAX_NODE_TIMES = 5000 * 7 * 288
MAX_AGE = 60 * 86400.0


class Sample(NamedTuple):
    """The signals of all nodes at one time."""

    time: float
    nodes: Sequence[tuple[str, str]]
    """Each one's cluster, which may be empty, and name."""
    values: NDArray[np.floating[Any]]
    """A row for each node and a column for each signal. NaN is unknown."""


def capacity(nodes: int) -> int:
    """Return how many times are kept: a month's, but only a week's of 5,000 nodes."""
    return min(MAX_TIMES, MAX_NODE_TIMES // max(nodes, 1))


class NodeSampleTable(Table):
    def add(self, samples: Iterable[Sample]) -> None:
        with self._database.transaction() as connection:
            connection.executemany("REPLACE INTO node_samples VALUES (?, ?, ?)", _encoded(samples))

    def prune(self, now: float, nodes: int) -> None:
        # With DISTINCT, SQLite 3.26 would count the duplicates towards the offset.
        last_dropped = "SELECT time FROM node_samples GROUP BY time ORDER BY time DESC LIMIT 1 OFFSET ?"
        with self._database.transaction() as connection:
            connection.execute(
                f"DELETE FROM node_samples WHERE time < ? OR time <= ({last_dropped})", (now - MAX_AGE, capacity(nodes))
            )

    def times(self) -> list[float]:
        return [time for (time,) in self._database.rows("SELECT DISTINCT time FROM node_samples ORDER BY time")]

    def since(self, start: float) -> Iterator[Sample]:
        """Yield the samples, oldest first and a cluster at a time. Skip any that is damaged or of another version."""
        keys = self._database.rows("SELECT rowid, cluster, time FROM node_samples WHERE time >= ?", (start,))
        # Sorted here, as SQLite would sort the blobs too.
        for rowid, cluster, time in sorted(keys, key=lambda key: key[2]):
            for (blob,) in self._database.rows("SELECT samples FROM node_samples WHERE rowid = ?", (rowid,)):
                if sample := _decoded(cluster, time, blob):
                    yield sample


def _encoded(samples: Iterable[Sample]) -> Iterator[tuple[str, float, bytes]]:
    for time, nodes, values in samples:
        clusters = defaultdict(list)
        for row, (cluster, _) in enumerate(nodes):
            clusters[cluster].append(row)
        for cluster, rows in clusters.items():
            names = json.dumps([nodes[row][1] for row in rows]).encode()
            yield cluster, time, _VERSION + zlib.compress(names + b"\n" + values[rows].T.astype("<f2").tobytes(), 1)


def _decoded(cluster: str, time: float, blob: bytes) -> Sample | None:
    try:
        names, _, numbers = zlib.decompress(blob[1:]).partition(b"\n")
        nodes = _nodes(cluster, names)
        values = np.frombuffer(numbers, "<f2").reshape(SIGNAL_COUNT, len(nodes)).T
    except (zlib.error, TypeError, ValueError):
        return None
    return Sample(time, nodes, values) if blob[:1] == _VERSION else None


# Samples in a row mostly have the same nodes, and nearly always share most of them.
@lru_cache(maxsize=4)
def _nodes(cluster: str, names: bytes) -> list[tuple[str, str]]:
    return [_shared((cluster, name)) for name in json.loads(names)]


_shared = lru_cache(maxsize=1 << 16)(lambda node: node)
