"""Space, inodes and health of each mounted file system."""

from forewarn_exporter.api import Collector, CollectorError, Reply, Request, Samples, file_in, gauge
from forewarn_exporter.collectors.base import Context
from forewarn_exporter.node.mounts import IGNORED, Mount, has_automounter, parse_mounts

_LABELS = ("mountpoint", "fstype")
SIZE = gauge("hpc_filesystem_size_bytes", "Size of the file system.", *_LABELS)
AVAILABLE = gauge("hpc_filesystem_available_bytes", "Space available to unprivileged users.", *_LABELS)
INODES = gauge("hpc_filesystem_inodes", "Total inodes. Absent if the number is not fixed.", *_LABELS)
INODES_FREE = gauge("hpc_filesystem_inodes_free", "Inodes that are not in use.", *_LABELS)
READONLY = gauge("hpc_filesystem_readonly", "1 if the file system is mounted read-only.", *_LABELS)
REMOUNTED = gauge(
    "hpc_filesystem_remounted_readonly",
    "1 if the file system was writable at an earlier poll and is now read-only. Otherwise absent.",
    *_LABELS,
)
HUNG = gauge("hpc_filesystem_hung", "1 if the file system does not answer.", *_LABELS)
UNREADABLE = gauge(
    "hpc_filesystem_unreadable",
    "1 if the file system returns an error, such as a stale handle. Otherwise absent.",
    *_LABELS,
)
SHARED = gauge(
    "hpc_filesystem_shared_info",
    "Marks a network file system. Its source is the same on every node that mounts it.",
    *_LABELS,
    "source",
)


class FilesystemsCollector(Collector):
    name = "filesystems"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._once_writable: set[tuple[str, str]] = set()
        self._mounts: tuple[Mount, ...] = ()
        self._are_steady = False
        """Whether the node need not list its mounts again, which would be 6% of a poll's cost."""

    def reset(self) -> None:
        self._are_steady = False

    def request(self) -> Request:
        return Request(files=("/proc/mounts",), mounts_except=IGNORED, same_mounts=self._are_steady)

    def collect(self, reply: Reply, samples: Samples) -> None:
        were_listed, self._are_steady = not self._are_steady, False
        table = file_in(reply, "/proc/mounts")
        mounts = parse_mounts(table)
        earlier, self._mounts = self._mounts, mounts
        self.context.cluster.shared_mounts.record(self.context.node, mounts)
        if mounts and not reply.mounts:
            raise CollectorError("`stat -f` measured no file system")
        # To measure a mount that has just expired would bring it back.
        is_fixed = mounts == earlier and not has_automounter(table)
        self._are_steady = is_fixed and all(mount.escaped in reply.mounts for mount in mounts)
        keyed = [((mount.source, mount.mountpoint), mount) for mount in mounts]
        self._once_writable = {key for key, mount in keyed if not mount.is_readonly or key in self._once_writable}
        for key, mount in keyed:
            if not (were_listed or mount.escaped in reply.mounts or mount in earlier):
                continue  # It is new, and is first measured at the next poll.
            usage, labels = reply.mounts.get(mount.escaped), (mount.mountpoint, mount.fstype)
            samples.add(HUNG, int(usage is None and mount.escaped in reply.mounts), *labels)
            samples.add(READONLY, int(mount.is_readonly), *labels)
            if mount.escaped not in reply.mounts:
                samples.add(UNREADABLE, 1, *labels)
            if mount.is_readonly and key in self._once_writable:
                samples.add(REMOUNTED, 1, *labels)
            if mount.is_shared:
                samples.add(SHARED, 1, *labels, mount.source)
            if usage and usage.size_bytes:
                samples.add(SIZE, usage.size_bytes, *labels)
                samples.add(AVAILABLE, usage.available_bytes, *labels)
            if usage and usage.inodes:
                samples.add(INODES, usage.inodes, *labels)
                samples.add(INODES_FREE, usage.free_inodes, *labels)
