"""Traffic and errors of each network interface that has been used, from /proc/net/dev."""

import re

from forewarn_exporter.api import Collector, Reply, Request, Samples, counter, file_in
from forewarn_exporter.collectors.base import Context
from forewarn_exporter.metrics import RisingCounter

_LABELS = ("device", "direction")
BYTES = counter("hpc_node_network_bytes_total", "Bytes that the interface received or transmitted.", *_LABELS)
ERRORS = counter("hpc_node_network_errors_total", "Packet errors on the interface.", *_LABELS)
DROPS = counter("hpc_node_network_drops_total", "Packets that the interface dropped.", *_LABELS)

# Containers' interfaces come and go, each with a new name.
_VIRTUAL = re.compile(r"lo$|veth|docker|br-|cali|cni|flannel|lxc|tap|virbr|vnet")
_COLUMNS = [
    (metric, direction, first + offset)
    for direction, first in (("receive", 0), ("transmit", 8))
    for metric, offset in ((BYTES, 0), (ERRORS, 2), (DROPS, 3))
]


class NetworkCollector(Collector):
    name = "network"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # Drivers add these up from their queues' and members' counts, without a lock.
        self._counters: dict[str, list[RisingCounter]] = {}

    def request(self) -> Request:
        return Request(files=("/proc/net/dev",))

    def collect(self, reply: Reply, samples: Samples) -> None:
        earlier, self._counters = self._counters, {}
        for line in file_in(reply, "/proc/net/dev").splitlines()[2:]:
            device, _, rest = line.strip().rpartition(":")
            counts = rest.split()
            if len(counts) < 16:
                samples.bad_line(line)
            elif not _VIRTUAL.match(device) and set(counts) != {"0"}:
                counters = self._counters[device] = earlier.get(device) or [RisingCounter() for _ in _COLUMNS]
                for (metric, direction, column), rising in zip(_COLUMNS, counters, strict=True):
                    samples.add(metric, rising.update(int(counts[column])), device, direction)
