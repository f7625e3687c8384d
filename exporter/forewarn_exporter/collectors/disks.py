"""I/O of each whole disk that has been used, from /proc/diskstats."""

from forewarn_exporter.api import Collector, Reply, Request, Samples, counter, file_in
from forewarn_exporter.node.io_counters import DISKSTATS, parse_disks

BYTES = counter("hpc_node_disk_bytes_total", "Bytes read from or written to the disk.", "device", "direction")
OPERATIONS = counter(
    "hpc_node_disk_operations_total", "Reads or writes that the disk has completed.", "device", "direction"
)
BUSY = counter(
    "hpc_node_disk_busy_seconds_total", "Time the disk spent doing I/O. Its rate is the utilisation.", "device"
)


class DisksCollector(Collector):
    name = "disks"

    def request(self) -> Request:
        return Request(files=(DISKSTATS,))

    def collect(self, reply: Reply, samples: Samples) -> None:
        for device, disk in parse_disks(file_in(reply, DISKSTATS)).items():
            samples.add(BYTES, disk.read_bytes, device, "read")
            samples.add(BYTES, disk.written_bytes, device, "write")
            samples.add(OPERATIONS, disk.reads, device, "read")
            samples.add(OPERATIONS, disk.writes, device, "write")
            samples.add(BUSY, disk.busy_seconds, device)
