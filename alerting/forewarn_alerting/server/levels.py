"""Recording the cluster's size and its file systems' fullness, which no job's record has and the summary needs."""

import logging
import math
import time
from collections.abc import Callable, Iterator

from forewarn_alerting.series.source import Partial, QueryError, Source
from forewarn_alerting.server.recording import keep_recording
from forewarn_alerting.store.levels import Kind, Level
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import Config

log = logging.getLogger(__name__)

MAX_PAUSE = 3600
MAX_NAMES = 500
"""Of each kind, the highest are kept. Every automounted home can be a file system of its own."""

_SHARED = """max by (cluster, source) (
    hpc_filesystem_shared_info * ignoring (source) group_left () (1 - {} unless hpc_filesystem_readonly == 1)
)"""
QUERIES: tuple[tuple[Kind, str], ...] = (
    ("cpus", "sum by (cluster) (max by (cluster, node) (hpc_slurm_node_cpus))"),
    ("gpus", "sum by (cluster) (max by (cluster, node, model) (hpc_slurm_node_gpus))"),
    ("cpus", "max by (cluster, partition) (hpc_slurm_partition_cpus)"),
    ("gpus", "max by (cluster, partition) (hpc_slurm_partition_gpus)"),
    ("space", _SHARED.format("hpc_filesystem_available_bytes / hpc_filesystem_size_bytes")),
    ("inodes", _SHARED.format("hpc_filesystem_inodes_free / hpc_filesystem_inodes")),
)


async def read_levels(source: Source, now: float, cluster: str) -> list[Level]:
    """`cluster` is that of series with no such label. Raises QueryError."""
    levels = []
    for kind, query in QUERIES:
        vector = await source.instant(query, now)
        if isinstance(vector, Partial):  # A sum over some of the nodes would be taken for a smaller cluster.
            raise QueryError(vector.warning)
        known = [(dict(labels), value) for labels, value in vector.items() if math.isfinite(value)]
        for labels, value in sorted(known, key=lambda each: -each[1])[:MAX_NAMES]:
            name = labels.get("partition") or labels.get("source", "")
            levels.append(Level(labels.get("cluster", cluster), kind, name, now, value))
    return levels


async def record_levels(store: Store, source: Callable[[], Source], config: Callable[[], Config]) -> None:
    """Read them every hour, and more often at first, as the exporter may not have polled yet."""

    async def record() -> None:
        store.levels.add(await read_levels(source(), time.time(), config().cluster))

    await keep_recording(log, "The cluster's size", _pauses(config().alerter.interval), record)


def _pauses(pause: float) -> Iterator[float]:
    while True:
        yield pause
        pause = min(2 * pause, MAX_PAUSE)
