"""Memory, swap and OOM kills, from /proc."""

import re

from forewarn_exporter.api import Collector, CollectorError, Reply, Request, Samples, counter, file_in, gauge

SIZE = gauge("hpc_node_memory_bytes", "Total memory that the kernel can use.")
AVAILABLE = gauge(
    "hpc_node_memory_available_bytes", "Memory available without swapping, including what ZFS's cache would release."
)
HUGE_PAGES = gauge("hpc_node_memory_huge_pages_bytes", "Memory set aside as huge pages, in use or not. Absent if none.")
SWAP = gauge("hpc_node_swap_bytes", "Total swap space.")
SWAP_FREE = gauge("hpc_node_swap_free_bytes", "Swap space that is not in use.")
SWAPPED = counter("hpc_node_swapped_pages_total", "Pages swapped in or out.", "direction")
OOM_KILLS = counter("hpc_node_oom_kills_total", "Processes killed by the OOM killer, including at a job's limit.")

_METRICS = {"MemTotal": SIZE, "MemAvailable": AVAILABLE, "SwapTotal": SWAP, "SwapFree": SWAP_FREE}
_LINE = re.compile(rf"\n({'|'.join(_METRICS)}|Hugetlb|HugePages_Total|Hugepagesize): +(\d+)")
_ARC_STATS = "/proc/spl/kstat/zfs/arcstats"
_ARC_LINE = re.compile(r"\n(size|c_min) +\d+ +(\d+)")
_EVENT = re.compile(r"\n(pswpin|pswpout|oom_kill) (\d+)")


class MemoryCollector(Collector):
    name = "memory"

    def request(self) -> Request:
        return Request(files=("/proc/meminfo", "/proc/vmstat", _ARC_STATS))

    def collect(self, reply: Reply, samples: Samples) -> None:
        found = {key: int(number) for key, number in _LINE.findall("\n" + file_in(reply, "/proc/meminfo"))}
        if "MemTotal" not in found:
            raise CollectorError("/proc/meminfo has no MemTotal")
        sizes = {metric: found[key] * 1024 for key, metric in _METRICS.items() if key in found}
        if AVAILABLE in sizes:
            sizes[AVAILABLE] = min(sizes[AVAILABLE] + _spare_arc_bytes(reply.files.get(_ARC_STATS, "")), sizes[SIZE])
        # Hugetlb covers pages of every size, and came with Linux 4.16.
        if huge := found.get("Hugetlb", found.get("HugePages_Total", 0) * found.get("Hugepagesize", 0)):
            sizes[HUGE_PAGES] = huge * 1024
        for metric, size in sizes.items():
            samples.add(metric, size)
        for key, count in _EVENT.findall("\n" + reply.files.get("/proc/vmstat", "")):
            if key == "oom_kill":
                samples.add(OOM_KILLS, int(count))
            else:
                samples.add(SWAPPED, int(count), key.removeprefix("pswp"))


def _spare_arc_bytes(stats: str) -> int:
    """Return how much of its cache ZFS would release. The kernel counts all of it as used."""
    arc = dict(_ARC_LINE.findall(stats))
    return max(int(arc.get("size", 0)) - int(arc.get("c_min", 0)), 0)
