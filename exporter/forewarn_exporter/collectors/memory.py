"""Memory and swap, from /proc/meminfo."""

import re

from forewarn_common.transport import Reply, Request
from forewarn_exporter.collectors.base import Collector, CollectorError, file_in
from forewarn_exporter.metrics import Samples, gauge

SIZE = gauge("hpc_node_memory_bytes", "Memory that the kernel can use.")
AVAILABLE = gauge("hpc_node_memory_available_bytes", "Memory that programs can take without swapping.")
SWAP = gauge("hpc_node_swap_bytes", "Swap space.")
SWAP_FREE = gauge("hpc_node_swap_free_bytes", "Swap space that is not in use.")

_METRICS = {"MemTotal": SIZE, "MemAvailable": AVAILABLE, "SwapTotal": SWAP, "SwapFree": SWAP_FREE}
_LINE = re.compile(rf"\n({'|'.join(_METRICS)}): +(\d+) kB")


class MemoryCollector(Collector):
    name = "memory"

    def request(self) -> Request:
        return Request(files=("/proc/meminfo",))

    def collect(self, reply: Reply, samples: Samples) -> None:
        found = _LINE.findall("\n" + file_in(reply, "/proc/meminfo"))
        if not found:
            raise CollectorError("/proc/meminfo has no MemTotal")
        for key, kibibytes in found:
            samples.add(_METRICS[key], int(kibibytes) * 1024)
