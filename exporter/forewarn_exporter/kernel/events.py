"""Recognising the event in a line of the kernel's log, and the job that it belongs to."""

import re
from collections.abc import Container, Mapping
from typing import NamedTuple

from forewarn_common.config.kernel_log import XID, KernelLogConfig
from forewarn_common.slurm.events import KernelEvent
from forewarn_common.text import printable, shorten
from forewarn_exporter.kernel.lines import Line

MAX_TEXT = 500

_DEVICE = re.compile(r"[\w.:@-]{1,64}", re.ASCII)
_JOB_CGROUP = re.compile(r"slurm[^,]*?/(?:job_(\d{1,10})|(s[0-9A-Z]{13}))(?![^/,])", re.ASCII)
# Users can make cgroups of any name below this one.
_USERS_CGROUPS = "/user.slice/"
# A container's image is mounted where only the container sees it. A loop device that the node mounts is its own.
_USERS_IMAGE = "damaged image"


class Recognised(NamedTuple):
    event: KernelEvent
    sluid: str
    """The name of the job's cgroup, where that is not its id."""


def recognise(
    line: Line, node: str, config: KernelLogConfig, jobs_by_pid: Mapping[int, int], mounted: Container[str] = ()
) -> Recognised | None:
    """`mounted` has the sources of the node's own mounts."""
    matches = (
        (pattern, match)
        for pattern in config.all_patterns()
        if (match := pattern.match(line.text))
        and not (pattern.name == _USERS_IMAGE and f"/dev/{match.groupdict().get('device')}" in mounted)
    )
    if not (found := next(matches, None)):
        return None
    pattern, groups = found[0], found[1].groupdict("")
    device, cgroup = groups.get("device", ""), groups.get("cgroup", "")
    code = _number(groups.get("code", "")) or pattern.code
    if pattern.kind == XID:  # As nvidia-smi has it. The line leaves out the function, which for a GPU is 0.
        device = f"{device.lower().partition('.')[0][-10:]}.0"
    job = None if _USERS_CGROUPS in cgroup else _JOB_CGROUP.search(cgroup)
    event = KernelEvent(
        node=node,
        boot_id=line.boot_id,
        cursor=line.cursor,
        kind=pattern.kind,
        name=pattern.name,
        category=config.class_of(pattern, code),
        device=device if _DEVICE.fullmatch(device) else "",
        code=code,
        job_id=int(job[1]) if job and job[1] else jobs_by_pid.get(_number(groups.get("pid", "")) or 0),
        text=shorten(printable(line.text), MAX_TEXT),
    )
    return Recognised(event, (job and job[2]) or "")


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdecimal() and len(text) <= 9 else None
