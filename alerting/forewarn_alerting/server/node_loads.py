"""Recording nodes' load and free memory as they change, for the event log."""

import logging
import math
import time
from collections.abc import Callable
from itertools import count

from forewarn_alerting.series.labels import Labels
from forewarn_alerting.series.source import Source
from forewarn_alerting.server.recording import keep_recording
from forewarn_alerting.store.node_loads import MAX_AGE, MAX_SILENCE, NodeLoad
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import Config

log = logging.getLogger(__name__)

SECONDS_PER_NODE = 0.3
"""The time between readings, for each node. This keeps their mean cost constant."""
MIN_CHANGE = 0.1
"""As a share of the node's CPUs, or of its memory."""

QUERIES = tuple(
    f"max by (cluster, node) (hpc_node_{name})" for name in ("load1", "memory_available_bytes", "cpus", "memory_bytes")
)


class NodeLoadRecorder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._saved: dict[Labels, NodeLoad] = {}

    async def run(self, source: Callable[[], Source], config: Callable[[], Config]) -> None:
        pauses = (max(config().alerter.interval, SECONDS_PER_NODE * len(self._saved)) for _ in count())
        await keep_recording(log, "Nodes' load", pauses, lambda: self.record(source(), config(), time.time()))

    async def record(self, source: Source, config: Config, now: float) -> None:
        """Save the nodes that have changed since they were last saved."""
        answers = [await source.instant(query, now) for query in QUERIES]
        known, changed = {}, {}
        for labels in answers[0]:
            load, free, cpus, memory = (answer.get(labels, math.nan) for answer in answers)
            if not 0 <= load + free < 2**62:
                continue
            last, named = self._saved.get(labels), dict(labels)
            if (
                last
                and 0 <= now - last.time < MAX_SILENCE
                # On a small node, one process that wakes up is no change.
                and abs(load - last.load) < max(1, MIN_CHANGE * cpus)
                and not abs(free - last.free_memory_bytes) >= MIN_CHANGE * memory
            ):
                known[labels] = last
            elif node := named.get("node"):
                changed[labels] = NodeLoad(int(now), named.get("cluster", config.cluster), node, load, int(free))
        if changed:
            self._store.node_loads.add(changed.values())
            if self._store.may_prune():
                self._store.node_loads.prune(now - min(MAX_AGE, config.alerter.retention), 1000 + len(changed))
        self._saved = known | changed
