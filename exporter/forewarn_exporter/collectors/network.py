"""Traffic and errors of each network interface that has been used, from /proc/net/dev."""

import re

from forewarn_common.transport import Reply, Request
from forewarn_exporter.collectors.base import Collector
from forewarn_exporter.metrics import counter
from forewarn_exporter.replies import file_in
from forewarn_exporter.samples import Samples

_LABELS = ("device", "direction")
BYTES = counter("hpc_node_network_bytes_total", "Bytes received or transmitted.", *_LABELS)
ERRORS = counter("hpc_node_network_errors_total", "Packets with errors.", *_LABELS)
DROPS = counter("hpc_node_network_drops_total", "Packets dropped.", *_LABELS)

# Containers' interfaces come and go, each with a new name.
_VIRTUAL = re.compile(r"lo$|veth|docker|br-|cali|cni|flannel|lxc|tap|virbr|vnet")
_COLUMNS = (("receive", 0), ("transmit", 8))


class NetworkCollector(Collector):
    name = "network"

    def request(self) -> Request:
        return Request(files=("/proc/net/dev",))

    def collect(self, reply: Reply, samples: Samples) -> None:
        for line in file_in(reply, "/proc/net/dev").splitlines()[2:]:
            device, _, rest = line.strip().rpartition(":")
            counts = rest.split()
            if len(counts) < 16:
                samples.bad_line(line)
            elif not _VIRTUAL.match(device) and set(counts) != {"0"}:
                for direction, first in _COLUMNS:
                    samples.add(BYTES, int(counts[first]), device, direction)
                    samples.add(ERRORS, int(counts[first + 2]), device, direction)
                    samples.add(DROPS, int(counts[first + 3]), device, direction)
