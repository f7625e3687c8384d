"""Reading a node's counters of I/O: its disks, its NFS mounts and its Lustre mounts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from forewarn_exporter.node import cgroups
from forewarn_exporter.node.mounts import parse_mounts

DISKSTATS, MOUNTSTATS, _MOUNTINFO = "/proc/diskstats", "/proc/self/mountstats", "/proc/self/mountinfo"
# Lustre 2.12 moved these to debugfs, which by default only root may enter.
_LUSTRE = ("/proc/fs/lustre/llite/*/stats", "/sys/kernel/debug/lustre/llite/*/stats")
WRITE_COUNTERS = (DISKSTATS, MOUNTSTATS, _MOUNTINFO, *_LUSTRE, *cgroups.ALL_JOBS_IO)

_SECTOR_BYTES = 512
_WHOLE_DISK = re.compile(
    r" ((?:[shv]|xv)d[a-z]+|nvme\d+(?:c\d+)?n\d+|mmcblk\d+|md\d+|dm-\d+|rbd\d+|pmem\d+)"
    r" (\d+) \d+ (\d+) \d+ (\d+) \d+ (\d+) \d+ \d+ (\d+)"
)
_CONTROLLER = re.compile(r"(?<=\d)c\d+(?=n)")
_PASSES_WRITES_ON = ("md", "dm-", "rbd")

_NFS_MOUNT = re.compile(r"^device \S+ mounted on (\S+) with fstype nfs4? .*\n((?:(?:\t.*)?\n)*)", re.MULTILINE)
_NFS_BYTES = re.compile(r"\tbytes:\s+(?:\d+ ){4}(\d+) (\d+)")
_NFS_DEVICE = re.compile(r"^\d+ \d+ (\d+:\d+) \S+ (\S+) .* - nfs4? ", re.MULTILINE)
_LUSTRE_WRITES = re.compile(r"^write_bytes +\d+ samples \[bytes\] \d+ \d+ (\d+)", re.MULTILINE)


class Disk(NamedTuple):
    reads: int
    read_bytes: int
    writes: int
    written_bytes: int
    busy_seconds: float


def parse_disks(diskstats: str) -> dict[str, Disk]:
    """Return each whole disk that has been used."""
    used = {
        device: Disk(int(reads), int(read) * _SECTOR_BYTES, int(writes), int(written) * _SECTOR_BYTES, int(busy) / 1000)
        for device, reads, read, writes, written, busy in _WHOLE_DISK.findall(diskstats)
        if (reads, writes) != ("0", "0")
    }
    # With NVMe multipath, older kernels count I/O only for the path, nvme0c0n1. Newer ones count it twice.
    return {
        name: disk for name, disk in used.items() if (whole := _CONTROLLER.sub("", name)) == name or whole not in used
    }


def parse_mountstats(mountstats: str) -> dict[str, str]:
    """Return each NFS mount's lines, by its mount point as the kernel spells it."""
    return dict(_NFS_MOUNT.findall(mountstats))


def nfs_bytes(lines: str) -> tuple[int, int] | None:
    """Return what was read from the server, and what was written to it."""
    match = _NFS_BYTES.search(lines)
    return (int(match[1]), int(match[2])) if match else None


Counters = dict[str, int]
"""Bytes, by what counts them. Mounts and disks come and go, so their sum would jump."""


@dataclass(frozen=True)
class NodeWrites:
    """What had been written on a node by one poll. None is unknown."""

    by_jobs: Counters | None
    """To local disks, by all of Slurm's jobs together."""
    to_disks: Counters | None
    to_network: Counters | None
    is_lustre_hidden: bool

    @classmethod
    def read(cls, files: Mapping[str, str], stacked_majors: frozenset[str]) -> Self:
        disks = parse_disks(files.get(DISKSTATS, "")).items()
        to_disks = {name: disk.written_bytes for name, disk in disks if not name.startswith(_PASSES_WRITES_ON)}
        mounts = parse_mounts(files.get("/proc/mounts", ""))
        kinds = {mount.fstype.removesuffix("4") for mount in mounts if mount.is_shared and not mount.is_readonly}
        counted = {"nfs": _nfs_writes(files), "lustre": _lustre_writes(files)}
        # With one file system left out, a job that wrote only to that would seem to have written nothing.
        is_whole = "/proc/mounts" in files and all(map(counted.get, kinds))
        return cls(
            cgroups.written_by_all_jobs(files, stacked_majors) or None,
            to_disks if DISKSTATS in files else None,
            counted["nfs"] | counted["lustre"] if is_whole else None,
            "lustre" in kinds and not counted["lustre"],
        )

    def local_since(self, before: "NodeWrites") -> int | None:
        """The disks' own counters are second best, as they include the system's logs and swap."""
        of_jobs = _increase(before.by_jobs, self.by_jobs)
        return _increase(before.to_disks, self.to_disks) if of_jobs is None else of_jobs

    def network_since(self, before: "NodeWrites") -> int | None:
        return _increase(before.to_network, self.to_network)


def _nfs_writes(files: Mapping[str, str]) -> Counters:
    """Mounts of one export show the same counters. They also have the same device number, and so count once."""
    devices = {point: device for device, point in _NFS_DEVICE.findall(files.get(_MOUNTINFO, ""))}
    mounts = parse_mountstats(files.get(MOUNTSTATS, "")).items()
    return {devices[point]: sizes[1] for point, lines in mounts if point in devices and (sizes := nfs_bytes(lines))}


def _lustre_writes(files: Mapping[str, str]) -> Counters:
    """A mount that has not been written to has no such line."""
    stats = ((path, text) for path, text in files.items() if "/lustre/llite/" in path and path.endswith("/stats"))
    return {path: sum(map(int, _LUSTRE_WRITES.findall(text))) for path, text in stats}


def _increase(before: Counters | None, after: Counters | None) -> int | None:
    if before is None or after is None:
        return None
    return sum(max(count - before[name], 0) for name, count in after.items() if name in before)
