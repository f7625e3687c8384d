"""Memory, swap and OOM kills, from /proc/meminfo and /proc/vmstat."""

import re

from forewarn_common.transport import Reply, Request
from forewarn_exporter.collectors.base import Collector
from forewarn_exporter.metrics import counter, gauge
from forewarn_exporter.replies import CollectorError, file_in
from forewarn_exporter.samples import Samples

SIZE = gauge("hpc_node_memory_bytes", "Memory that the kernel can use.")
AVAILABLE = gauge("hpc_node_memory_available_bytes", "Memory that programs can take without swapping.")
SWAP = gauge("hpc_node_swap_bytes", "Swap space.")
SWAP_FREE = gauge("hpc_node_swap_free_bytes", "Swap space that is not in use.")
SWAPPED = counter("hpc_node_swapped_pages_total", "Pages moved in from or out to swap.", "direction")
OOM_KILLS = counter("hpc_node_oom_kills_total", "Processes killed for want of memory, at a job's limit too.")

_METRICS = {"MemTotal": SIZE, "MemAvailable": AVAILABLE, "SwapTotal": SWAP, "SwapFree": SWAP_FREE}
_LINE = re.compile(rf"\n({'|'.join(_METRICS)}): +(\d+) kB")
_EVENT = re.compile(r"\n(pswpin|pswpout|oom_kill) (\d+)")


class MemoryCollector(Collector):
    name = "memory"

    def request(self) -> Request:
        return Request(files=("/proc/meminfo", "/proc/vmstat"))

    def collect(self, reply: Reply, samples: Samples) -> None:
        found = _LINE.findall("\n" + file_in(reply, "/proc/meminfo"))
        if not found:
            raise CollectorError("/proc/meminfo has no MemTotal")
        for key, kibibytes in found:
            samples.add(_METRICS[key], int(kibibytes) * 1024)
        for key, count in _EVENT.findall("\n" + reply.files.get("/proc/vmstat", "")):
            if key == "oom_kill":
                samples.add(OOM_KILLS, int(count))
            else:
                samples.add(SWAPPED, int(count), key.removeprefix("pswp"))
