"""Space and inodes of each mounted file system."""

import re
from typing import NamedTuple

from forewarn_common.transport import Reply, Request
from forewarn_exporter.collectors.base import Collector, CollectorError, file_in
from forewarn_exporter.metrics import Samples, gauge

_LABELS = ("mountpoint", "fstype")
SIZE = gauge("hpc_filesystem_size_bytes", "Size of the file system.", *_LABELS)
AVAILABLE = gauge("hpc_filesystem_available_bytes", "Space that an ordinary user can still fill.", *_LABELS)
INODES = gauge("hpc_filesystem_inodes", "Inodes, where the file system has a fixed number.", *_LABELS)
INODES_FREE = gauge("hpc_filesystem_inodes_free", "Inodes that are not in use.", *_LABELS)
READONLY = gauge("hpc_filesystem_readonly", "1 if the file system is mounted read-only.", *_LABELS)
HUNG = gauge("hpc_filesystem_hung", "1 if the file system does not answer.", *_LABELS)
SHARED = gauge(
    "hpc_filesystem_shared_info",
    "Marks a network file system. Its source is the same on every node that mounts it.",
    *_LABELS,
    "source",
)

_SHARED_TYPES = re.compile(r"nfs4?|lustre|gpfs|beegfs|ceph|cifs|smb3|panfs|wekafs|dvs|fuse\.(gluster|ceph|daos).*")
_PSEUDO_TYPES = (
    "autofs|binfmt_misc|bpf|cgroup2?|configfs|debugfs|devpts|devtmpfs|efivarfs|erofs|fusectl|hugetlbfs|iso9660"
    "|mqueue|nfsd|nsfs|proc|pstore|ramfs|rootfs|rpc_pipefs|securityfs|selinuxfs|squashfs|sysfs|tracefs|udf"
)
_IGNORED = "|".join(
    (
        rf"^[^ ]+ [^ ]+ ({_PSEUDO_TYPES}) ",
        r"^[^ ]+ /(proc|sys|snap|run/(user|credentials|netns|snapd|docker|containerd))[/ ]",
        r"^[^ ]+ /var/lib/(docker|containers|kubelet)/",
        r"^[^ ]+ /[^ ]+ overlay ",
        r"^[^ ]+ /dev ",
        r"^[^ ]+ [^ ]*/\.(snapshots?|zfs)/",
        # A user's own FUSE mount: they choose its name, and whether it hangs.
        r"^[^ ]+ [^ ]+ fuse[^ ]* [^ ]*user_id=[1-9]",
    )
)
_OCTAL_ESCAPE = re.compile(r"\\([0-3][0-7]{2})")


class Mount(NamedTuple):
    source: str
    mountpoint: str
    fstype: str
    options: str


class FilesystemsCollector(Collector):
    name = "filesystems"

    def request(self) -> Request:
        return Request(files=("/proc/mounts",), mounts_except=_IGNORED)

    def collect(self, reply: Reply, samples: Samples) -> None:
        mounts = parse_mounts(file_in(reply, "/proc/mounts"))
        if not reply.mounts:
            raise CollectorError("`stat -f` measured no file system")
        seen_devices = set()
        for mount in mounts:
            # A disk that is bind-mounted in several places is still one disk to fill.
            if mount.mountpoint not in reply.mounts or mount.source in seen_devices:
                continue
            if mount.source.startswith("/dev/"):
                seen_devices.add(mount.source)
            usage, labels = reply.mounts[mount.mountpoint], (_unescape(mount.mountpoint), mount.fstype)
            samples.add(HUNG, int(usage is None), *labels)
            samples.add(READONLY, int("ro" in mount.options.split(",")), *labels)
            if _SHARED_TYPES.fullmatch(mount.fstype):
                samples.add(SHARED, 1, *labels, _unescape(mount.source))
            if usage and usage.size_bytes:
                samples.add(SIZE, usage.size_bytes, *labels)
                samples.add(AVAILABLE, usage.available_bytes, *labels)
            if usage and usage.inodes:
                samples.add(INODES, usage.inodes, *labels)
                samples.add(INODES_FREE, usage.free_inodes, *labels)


def parse_mounts(text: str) -> list[Mount]:
    """List the mounts that can be seen: of several on one mount point, the last hides the others."""
    rows = (line.split(" ") for line in text.split("\n"))
    return list({row[1]: Mount(*row[:4]) for row in rows if len(row) >= len(Mount._fields)}.values())


def _unescape(field: str) -> str:
    return _OCTAL_ESCAPE.sub(lambda match: chr(int(match[1], 8)), field)
