"""Reading what each account uses on a host, from systemd's user slices or from processes."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from forewarn_common.transport import script
from forewarn_exporter.node.cgroups import JobCgroup
from forewarn_exporter.node.processes import Process, parse_stat

# Only the lines that are needed are sent, as a login node has thousands of processes. Each comes after its path.
_SCRIPT = r"""
found=$(
    slice='user.slice/user-*.slice'
    grep -asHE '^(usage_usec|(total_)?((in)?active_anon|unevictable)) |^[0-9]+$' \
        ./sys/fs/cgroup/$slice/cpu.stat ./sys/fs/cgroup/cpuacct/$slice/cpuacct.usage \
        ./sys/fs/cgroup/$slice/memory.stat ./sys/fs/cgroup/memory/$slice/memory.stat
    grep -asHE '^[[:space:]]*(UID_MIN|AnonPages:)' ./etc/login.defs ./proc/meminfo
    [ "$1" = slices ] || { grep -asH '' ./proc/[0-9]*/stat; grep -asHE '^(Uid|RssAnon):' ./proc/[0-9]*/status; }
)
printf '%s\n' "$found"
uids=$(printf '%s\n' "$found" | sed -nE 's/^[^:]*(\/user-|status:Uid:.)([0-9]+).*/\2/p' | sort -u)
[ -z "$uids" ] || timeout 3 getent passwd $uids | cut -d: -f1,3 | sed 's/^/.passwd:/'
"""
READ_SLICES, READ_ALL = (script("users", _SCRIPT, what) for what in ("slices", "all"))

_MIN_USER_UID, _NOBODY = 1000, 65534
_SLICE_FILE = re.compile(r"/sys/.*/user-(\d{1,10})\.slice/([\w.]+)")
_STAT_FILE = re.compile(r"/proc/\d+/stat")
_NAME = re.compile(r"^(.+):(\d{1,10})$", re.MULTILINE)


class Owned(NamedTuple):
    process: Process
    uid: int
    memory_bytes: int


@dataclass
class Accounts:
    """What one run of the script found."""

    slices: dict[int, JobCgroup] = field(default_factory=dict)
    processes: list[Owned] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    first_user: int = _MIN_USER_UID
    anonymous_bytes: int | None = None

    def is_person(self, uid: int) -> bool:
        return uid >= self.first_user and uid != _NOBODY

    def memory_of(self, own: list[Owned], everybody: int) -> int:
        """Return the least that these processes can hold, given the sum over all processes.

        Forked processes each count the pages that they share, so their sum can be many times the truth.
        """
        total = sum(each.memory_bytes for each in own)
        if self.anonymous_bytes is None:
            return total
        return min(total, max(self.anonymous_bytes - (everybody - total), *(each.memory_bytes for each in own)))


def parse_accounts(output: str) -> Accounts:
    lines = defaultdict(list)
    for line in output.split("\n"):
        path, _, text = line[1:].partition(":")
        lines[path].append(text)
    files = {path: "\n".join(texts) for path, texts in lines.items()}
    found = Accounts(names={int(uid): name for name, uid in _NAME.findall(files.get("passwd", ""))})
    # Older sites number their people from 500.
    found.first_user = min(_number("UID_MIN", files.get("/etc/login.defs", "")) or _MIN_USER_UID, _MIN_USER_UID)
    if (kib := _number("AnonPages:", files.get("/proc/meminfo", ""))) is not None:
        found.anonymous_bytes = kib << 10
    for path, text in files.items():
        if match := _SLICE_FILE.fullmatch(path):
            found.slices.setdefault(int(match[1]), JobCgroup()).files[match[2]] = f"\n{text}"
        elif _STAT_FILE.fullmatch(path) and (process := parse_stat(text)):
            status = files.get(f"{path}us", "")
            if (uid := _number("Uid:", status)) is not None:
                found.processes.append(Owned(process, uid, (_number("RssAnon:", status) or 0) << 10))
    return found


def _number(key: str, text: str) -> int | None:
    match = re.search(rf"{key}\s+(\d{{1,20}})", text)
    return int(match[1]) if match else None
