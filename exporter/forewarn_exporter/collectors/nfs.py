"""Each NFS mount as its client sees it, from /proc/self/mountstats."""

import re

from forewarn_exporter.api import Collector, NotApplicableError, Reply, Request, Samples, counter, file_in
from forewarn_exporter.collectors.base import Context
from forewarn_exporter.metrics import RisingCounter
from forewarn_exporter.node.io_counters import MOUNTSTATS, nfs_bytes, parse_mountstats
from forewarn_exporter.node.mounts import parse_mounts, unescape

OPERATIONS = counter("hpc_node_nfs_operations_total", "NFS requests of all kinds.", "mountpoint")
RETRANSMITS = counter("hpc_node_nfs_retransmits_total", "NFS requests that had to be sent again.", "mountpoint")
ROUND_TRIP = counter(
    "hpc_node_nfs_round_trip_seconds_total",
    "Time spent waiting for NFS replies. Divide by the operations for the mean latency.",
    "mountpoint",
)
BYTES = counter("hpc_node_nfs_bytes_total", "Bytes read from or written to the NFS server.", "mountpoint", "direction")

# Most kinds of request are never made, so only rows that do not start with 0 are read.
_OPERATION = re.compile(r"[A-Z]: ([1-9]\d*) (\d+) \d+ \d+ \d+ \d+ (\d+)")


class NfsCollector(Collector):
    name = "nfs"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # The difference of two counts that are not read at one moment.
        self._retransmits: dict[str, RisingCounter] = {}

    def request(self) -> Request:
        return Request(files=("/proc/mounts", MOUNTSTATS))

    def collect(self, reply: Reply, samples: Samples) -> None:
        if not any(mount.fstype in ("nfs", "nfs4") for mount in parse_mounts(file_in(reply, "/proc/mounts"))):
            raise NotApplicableError("no NFS is mounted")
        mounts = parse_mountstats(reply.files.get(MOUNTSTATS, ""))
        self._retransmits = {escaped: self._retransmits.get(escaped) or RisingCounter() for escaped in mounts}
        for escaped, text in mounts.items():
            mountpoint, rows = unescape(escaped), [tuple(map(int, row)) for row in _OPERATION.findall(text)]
            samples.add(OPERATIONS, sum([row[0] for row in rows]), mountpoint)
            sent_again = sum([max(row[1] - row[0], 0) for row in rows])
            samples.add(RETRANSMITS, self._retransmits[escaped].update(sent_again), mountpoint)
            samples.add(ROUND_TRIP, sum([row[2] for row in rows]) / 1000, mountpoint)
            if sizes := nfs_bytes(text):
                samples.add(BYTES, sizes[0], mountpoint, "read")
                samples.add(BYTES, sizes[1], mountpoint, "write")
