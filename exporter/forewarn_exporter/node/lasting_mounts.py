"""Telling the mounts that are meant to stay from those that come and go."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache

from forewarn_exporter.node.mounts import IGNORED, unescape

# The mapping from node_exporter has the same pattern.
_NOT_COMPARED = re.compile(
    # How the system's own disk is laid out is no matter to jobs, and /mnt itself is for an administrator's brief use.
    r"/|/mnt|/(boot|dev|efi|etc|media|proc|root|run|sys|usr|var)(/.*)?"
    # One user's home, and what a prolog mounts for one job.
    r"|.*/(home|homes|users|u)/.*|.*beeond.*|.*[-_./](job)?[0-9]{3,}([-_./].*)?|.*/(job|slurm)[-_.]?[0-9].*"
)
_NEVER_AWAITED = re.compile(r"/|/(dev|proc|sys|media|run/media)(/.*)?")
_ON_DEMAND = frozenset(("noauto", "x-systemd.automount", "comment=systemd.automount"))
_FIELD = re.compile(r"[^ \t\r]+")


def mount_points(table: str) -> set[str]:
    return {point for _, point, _ in _rows(table)}


@lru_cache(maxsize=256)
def lasting_mounts(table: str) -> tuple[str, ...]:
    """List the mount points that like nodes should all have.

    What an automounter mounts comes and goes. Its own folders stay, and those at the top stand for all of it.
    """
    rows = list(_rows(table))
    automatic = {point for _, point, fstype in rows if fstype == "autofs"}
    points = {point for point in automatic if point.count("/") == 1}
    points |= {
        point for line, point, _ in rows if not re.search(IGNORED, line) and automatic.isdisjoint(_folders_of(point))
    }
    return tuple(sorted(point for point in points if not _NOT_COMPARED.fullmatch(point)))


def parse_fstab(text: str) -> dict[str, str]:
    """Return the points that are mounted at boot: each one's plain form, by how it is written less a last slash."""
    points = {}
    for line in text.removeprefix("\ufeff").split("\n"):
        source, written, fstype, options, *_ = *_FIELD.findall(line), "", "", "", ""
        if source.startswith("#") or not written.startswith("/") or fstype in ("swap", "ignore", "autofs"):
            continue
        point = posixpath.normpath("/" + unescape(written).lstrip("/"))
        if _ON_DEMAND.isdisjoint(options.split(",")) and not _NEVER_AWAITED.fullmatch(point):
            points[unescape(written).rstrip("/")] = point
    return points


def _rows(table: str) -> Iterator[tuple[str, str, str]]:
    """Yield each line of /proc/mounts, with its mount point and type."""
    for line in table.split("\n"):
        if len(fields := line.split(" ")) > 3:
            yield line, unescape(fields[1]), fields[2]


def _folders_of(path: str) -> Iterator[str]:
    """Yield the path, and each folder above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]
