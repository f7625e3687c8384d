"""Which nodes mount which network file systems."""

from collections import Counter
from pathlib import PurePosixPath

from forewarn_exporter.node.mounts import Mount


class SharedMounts:
    """A node that stops answering keeps the mounts that it last had."""

    def __init__(self) -> None:
        self.lustre: dict[str, dict[str, str]] = {}
        """By a Lustre file system's name, its mount point on each node."""
        self._by_node: dict[str, tuple[Mount, ...]] = {}
        self._nodes = Counter[Mount]()

    def record(self, node: str, mounts: tuple[Mount, ...]) -> None:
        before = self._by_node.get(node, ())
        if mounts == before:
            return
        self._by_node[node] = mounts
        self._nodes += Counter(mount for mount in mounts if mount.is_shared)
        self._nodes -= Counter(before)
        for mountpoints in self.lustre.values():
            mountpoints.pop(node, None)
        for mount in mounts:
            # A server mounts its own targets with this type too, from a device.
            if mount.fstype == "lustre" and ":/" in mount.source:
                name = mount.source.partition(":/")[2].partition("/")[0]
                self.lustre.setdefault(name, {}).setdefault(node, mount.mountpoint)
        self.lustre = {name: mountpoints for name, mountpoints in self.lustre.items() if mountpoints}

    def find(self, filesystem: str, report: str) -> Mount | None:
        """Return the one mount that a quota's `filesystem` means. A device goes by the name of its report's file."""
        mounts, path, device = list(self._nodes), PurePosixPath(filesystem), filesystem.partition(":")[0]
        found = [mount for mount in mounts if mount.source.endswith(f":{filesystem}") and filesystem != "/"]
        found = [
            mount for mount in mounts if mount.mountpoint != "/" and path.is_relative_to(mount.mountpoint)
        ] or found
        found = found or [mount for mount in mounts if mount.source in (device, f"/dev/{device}")]
        if not found and (filesystem == report or filesystem.startswith("/dev/")):
            found = [mount for mount in mounts if PurePosixPath(mount.mountpoint).name == report]
        deepest = max(found, key=lambda mount: len(mount.mountpoint), default=None)
        is_sure = deepest and all(m.source == deepest.source or path.is_relative_to(m.mountpoint) for m in found)
        return deepest if is_sure else None
