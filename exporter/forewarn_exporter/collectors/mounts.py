"""The mounts that are meant to stay, and those of /etc/fstab that are not there."""

from forewarn_common.transport import script
from forewarn_exporter.api import Collector, Reply, Request, Samples, file_in, gauge
from forewarn_exporter.collectors.base import Context
from forewarn_exporter.collectors.fellows import FILES_FOR_FELLOWS, fellows_of
from forewarn_exporter.node.lasting_mounts import lasting_mounts, mount_points, parse_fstab
from forewarn_exporter.node.mounts import unescape

MOUNTED = gauge(
    "hpc_node_mounted",
    "1 for a mount that is meant to stay. 0 for one in /etc/fstab that is not mounted.",
    "fellows",
    "mountpoint",
)

# A sandbox around forewarn's own process can hide mounts, which process 1 still has.
_HOSTS_MOUNTS = "/proc/1/mounts"
# The kernel lists a mount by its real path. Only paths that it does not list are followed, so no hung mount is touched.
_FOLLOW_LINKS = r"""
mounts=
while read -r source point rest || [ -n "$point" ]; do
    case $source in \#*) continue ;; esac
    case "$source $point $rest" in *noauto* | *automount*) continue ;; esac
    point=${point%"${point##*[!/]}"}
    case $point in /*) ;; *) continue ;; esac
    [ -n "$mounts" ] || mounts=$(cat ./proc/mounts)
    case $mounts in *" $point "*) continue ;; esac
    path=$(printf %b "$(printf %s "$point" | sed 's/\\/\\0/g')")
    printf '%s\0%s\0' "$point" "$(readlink -m -- "$path")"
done <./etc/fstab
"""
_LINKS = script("mount-links", _FOLLOW_LINKS, timeout=5)


class MountsCollector(Collector):
    name = "mounts"
    is_slow = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._links: dict[str, str] = {}
        self._no_links: set[str] | None = None
        """The points in fstab, if the kernel listed them all as they are written. Then none needs following."""

    def reset(self) -> None:
        self._no_links = None

    def request(self) -> Request:
        files = ("/proc/mounts", _HOSTS_MOUNTS, "/etc/fstab", *FILES_FOR_FELLOWS)
        return Request(files=files, commands=(_LINKS,) if self._no_links is None else ())

    def collect(self, reply: Reply, samples: Samples) -> None:
        table = f"{file_in(reply, '/proc/mounts')}\n{reply.files.get(_HOSTS_MOUNTS, '')}"
        if (result := reply.commands.get(_LINKS)) and result.status == 0:  # Otherwise, the links are as they were.
            words = result.stdout.split("\0")
            self._links = {unescape(point): path for point, path in zip(words[::2], words[1::2], strict=False)}
        fellows, mounted = fellows_of(self.context, reply), mount_points(table)
        if "/etc/hosts" in mounted:  # A container's mounts are not its host's.
            fellows += ", in a container"
        fstab = parse_fstab(reply.files.get("/etc/fstab", ""))
        for written, point in fstab.items():
            is_known = self._no_links is None or point in self._no_links  # A new line waits for the next read.
            if is_known and mounted.isdisjoint((point, real := self._links.get(written) or point)):
                samples.add(MOUNTED, 0, fellows, real)
        self._no_links = set(fstab.values()) if mounted.issuperset(fstab.values()) else None
        # The root comes last, so that rules can tell from it that no series was dropped.
        for point in (*lasting_mounts(table), "/"):
            samples.add(MOUNTED, 1, fellows, point)
