"""I/O of each whole disk that has been used, from /proc/diskstats."""

import re

from forewarn_exporter.api import Collector, Reply, Request, Samples, counter, file_in

BYTES = counter("hpc_node_disk_bytes_total", "Bytes read from or written to the disk.", "device", "direction")
OPERATIONS = counter(
    "hpc_node_disk_operations_total", "Reads or writes that the disk has completed.", "device", "direction"
)
BUSY = counter(
    "hpc_node_disk_busy_seconds_total", "Time the disk spent doing I/O. Its rate is the utilisation.", "device"
)

_SECTOR_BYTES = 512
_WHOLE_DISK = re.compile(
    r" ((?:[shv]|xv)d[a-z]+|nvme\d+(?:c\d+)?n\d+|mmcblk\d+|md\d+|dm-\d+|rbd\d+|pmem\d+)"
    r" (\d+) \d+ (\d+) \d+ (\d+) \d+ (\d+) \d+ \d+ (\d+)"
)
_CONTROLLER = re.compile(r"(?<=\d)c\d+(?=n)")


class DisksCollector(Collector):
    name = "disks"

    def request(self) -> Request:
        return Request(files=("/proc/diskstats",))

    def collect(self, reply: Reply, samples: Samples) -> None:
        rows = _WHOLE_DISK.findall(file_in(reply, "/proc/diskstats"))
        used = {device: counts for device, *counts in rows if (counts[0], counts[2]) != ("0", "0")}
        for device, (reads, read, writes, written, busy) in used.items():
            # With NVMe multipath, older kernels count I/O only for the path, nvme0c0n1. Newer ones count it twice.
            disk = _CONTROLLER.sub("", device)
            if disk == device or disk not in used:
                samples.add(BYTES, int(read) * _SECTOR_BYTES, device, "read")
                samples.add(BYTES, int(written) * _SECTOR_BYTES, device, "write")
                samples.add(OPERATIONS, int(reads), device, "read")
                samples.add(OPERATIONS, int(writes), device, "write")
                samples.add(BUSY, int(busy) / 1000, device)
