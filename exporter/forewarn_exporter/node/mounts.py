"""Reading /proc/mounts."""

import re
from functools import lru_cache
from typing import NamedTuple

_SHARED_TYPES = re.compile(r"nfs4?|lustre|gpfs|beegfs|ceph|cifs|smb3|panfs|wekafs|dvs|fuse\.(gluster|ceph|daos).*")
# Every file system of these types has the same source, such as `beegfs_nodev` or `ceph-fuse`.
_NAMELESS_TYPES = re.compile(r"beegfs|fuse\.(ceph|daos).*")
# Before Ceph's present syntax, the source had only the monitors and a folder.
_CEPH_NAME = re.compile(r"(?:^|,)(?:mds_namespace|fs)=([^,]+)")
_PSEUDO_TYPES = (
    "autofs|binfmt_misc|bpf|cgroup2?|configfs|debugfs|devpts|devtmpfs|efivarfs|erofs|fusectl|hugetlbfs|iso9660"
    "|mqueue|nfsd|nsfs|proc|pstore|ramfs|rootfs|rpc_pipefs|securityfs|selinuxfs|squashfs|sysfs|tracefs|udf"
)
# Read alike by sed on the node and by Python.
IGNORED = "|".join(
    (
        rf"^[^ ]+ [^ ]+ ({_PSEUDO_TYPES}) ",
        r"^[^ ]+ /(proc|sys|snap|run/(user|credentials|netns|snapd|docker|containerd))[/ ]",
        r"^[^ ]+ /var/lib/(docker|containers|kubelet)/",
        r"^[^ ]+ /[^ ]+ overlay ",
        r"^[^ ]+ /dev ",
        # What systemd mounts for a hardened unit, such as forewarn's own.
        r"^[^ ]+ (/dev/kmsg|(/usr)?/lib/modules|/run/systemd/[^ ]+) tmpfs ",
        r"^[^ ]+ [^ ]*/\.(snapshots?|zfs)/",
        # A user's own FUSE mount: they choose its name, and whether it hangs.
        r"^[^ ]+ [^ ]+ fuse[^ ]* [^ ]*user_id=[1-9]",
    )
)
_AUTOMOUNT = re.compile(r"^[^ ]+ (?!/proc/)[^ ]+ autofs ", re.MULTILINE)
_OCTAL_ESCAPE = re.compile(r"\\([0-3][0-7]{2})")


class Mount(NamedTuple):
    escaped: str
    """The mount point as /proc/mounts spells it."""
    mountpoint: str
    source: str
    fstype: str
    is_readonly: bool
    is_shared: bool


@lru_cache(maxsize=256)
def parse_mounts(text: str) -> tuple[Mount, ...]:
    """List the file systems worth watching, each once."""
    # Of several mounts on one mount point, the last hides the others.
    lines = {line.split(" ")[1]: line for line in text.split("\n") if line.count(" ") >= 3}
    mounts: dict[str, Mount] = {}
    for point, line in lines.items():
        if not re.search(IGNORED, line):
            source, _, fstype, options = line.split(" ")[:4]
            is_readonly = not {"ro", "emergency_ro"}.isdisjoint(options.split(","))
            is_shared = bool(_SHARED_TYPES.fullmatch(fstype))
            name = unescape(_unique_source(source, point, fstype, options))
            mount = Mount(point, unescape(point), name, fstype, is_readonly, is_shared)
            # A disk that is bind-mounted in several places is still one disk to fill.
            mounts.setdefault(source if source.startswith("/dev/") else f"at {point}", mount)
    return tuple(mounts.values())


def has_automounter(text: str) -> bool:
    """systemd's automount under /proc, which nearly every host has, does not count."""
    return " autofs " in text and bool(_AUTOMOUNT.search(text))


def _unique_source(source: str, point: str, fstype: str, options: str) -> str:
    """Alerts on a shared file system go by its source, so no two may have the same."""
    if _NAMELESS_TYPES.fullmatch(fstype):
        return f"{source}:{point}"
    if fstype == "ceph" and "=" not in source and (name := _CEPH_NAME.search(options)):
        return f"{name[1]}={source}"
    return source


def escape(path: str) -> str:
    """Spell a path as /proc/mounts would."""
    return re.sub(r"[ \t\n\\]", lambda match: f"\\{ord(match[0]):03o}", path)


def unescape(field: str) -> str:
    return _OCTAL_ESCAPE.sub(lambda match: chr(int(match[1], 8)), field)
