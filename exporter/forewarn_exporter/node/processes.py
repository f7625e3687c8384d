"""Reading processes from /proc, and finding jobs by their slurmstepd where Slurm makes no cgroups.

A process's name is chosen by a user, and may hold any character.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

TICKS_PER_SECOND = 100  # USER_HZ, the same on every architecture that Slurm runs on.

_IO = re.compile(r"rchar: (\d+)\nwchar: (\d+)\n(?:.*\n)*write_bytes: (\d+)\ncancelled_write_bytes: (\d+)")
_UID = re.compile(r"^Uid:\t(\d+)", re.MULTILINE)
_HELD = re.compile(r"\nRss(?:Anon|Shmem):\s+(\d+)")

DAEMON = "slurmstepd"

_STAT_PATH = re.compile(r"/proc/\d+/stat")
_TITLE_PATH = re.compile(r"/proc/(\d+)/cmdline")
_TITLE = re.compile(r"slurmstepd: \[(\d+|s[0-9A-Z]{13})\.")


class Process(NamedTuple):
    pid: int
    name: str
    parent: int
    cpu_seconds: float
    children_cpu_seconds: float
    """Of the children that it has waited for."""
    threads: int
    started: float
    """Seconds after boot."""
    user_seconds: float
    """The part of its own and its children's time that was spent outside the kernel."""
    virtual_bytes: int


class Io(NamedTuple):
    read: int
    written: int
    stored: int
    """The part of what was written that is bound for a disk or a file server."""


def parse_stat(text: str) -> Process | None:
    start, _, rest = text.rpartition(") ")  # The last bracket is the kernel's.
    pid, has_name, name = start.partition(" (")
    fields = rest.split(" ", 21)
    if not (has_name and pid.isdecimal()) or len(fields) <= 20:
        return None
    # As proc(5) names them.
    utime, stime, cutime, cstime = float(fields[11]), float(fields[12]), float(fields[13]), float(fields[14])
    own, children = (utime + stime) / TICKS_PER_SECOND, (cutime + cstime) / TICKS_PER_SECOND
    started, user = float(fields[19]) / TICKS_PER_SECOND, (utime + cutime) / TICKS_PER_SECOND
    return Process(int(pid), name, int(fields[1]), own, children, int(fields[17]), started, user, int(fields[20]))


def process_in(files: Mapping[str, str], pid: int) -> Process | None:
    return parse_stat(files.get(f"/proc/{pid}/stat", ""))


def io_of(files: Mapping[str, str], pid: int) -> Io | None:
    match = _IO.match(files.get(f"/proc/{pid}/io", ""))
    return Io(int(match[1]), int(match[2]), int(match[3]) - int(match[4])) if match else None


def uid_of(files: Mapping[str, str], pid: int | str) -> int | None:
    match = _UID.search(files.get(f"/proc/{pid}/status", ""))
    return int(match[1]) if match else None


def memory_of(files: Mapping[str, str], pid: int) -> int:
    return 1024 * sum(map(int, _HELD.findall(files.get(f"/proc/{pid}/status", ""))))


class FamilyTotal:
    """A total over a job's processes that never falls, though processes come and go.

    The kernel adds a process's counts to its parent's when that waits for it. So only those of a process
    that left no ancestor in the job are lost, and must be carried here.
    """

    def __init__(self) -> None:
        self._last: dict[int, tuple[int, float]] = {}
        self._carried = self._highest = 0.0

    def update(self, current: dict[int, tuple[int, float]]) -> float:
        """Take each process's parent and count, by process id."""
        for pid in self._last.keys() - current.keys():
            ancestor, seen = self._last[pid][0], {pid}
            while ancestor in self._last and ancestor not in current and ancestor not in seen:
                seen.add(ancestor)
                ancestor = self._last[ancestor][0]
            if ancestor not in current:
                self._carried += self._last[pid][1]
        self._last = current
        self._highest = max(self._highest, self._carried + sum([count for _, count in current.values()]))
        return self._highest


def find_job_processes(files: Mapping[str, str], own_uid: int) -> dict[str, list[int]]:
    """Return each job's process ids, its daemons' too, by job id or SLUID."""
    children = defaultdict(list)
    for path, text in files.items():
        if _STAT_PATH.fullmatch(path) and (process := parse_stat(text)):
            children[process.parent].append(process.pid)
    jobs: dict[str, list[int]] = defaultdict(list)
    for path, text in files.items():
        daemon, title = _TITLE_PATH.fullmatch(path), _TITLE.match(text)
        # Any user can give a process this name and title, but not make it root's, or ours.
        if daemon and title and uid_of(files, daemon[1]) in (0, own_uid):
            family = [int(daemon[1])]
            for pid in family:
                family += children.pop(pid, ())
            jobs[title[1]] += family
    return jobs


def job_id_in_titles(files: Mapping[str, str], daemon_pids: Iterable[str]) -> int | None:
    titles = (_TITLE.match(files.get(f"/proc/{pid}/cmdline", "")) for pid in daemon_pids)
    return next((int(title[1]) for title in titles if title and title[1].isdigit()), None)
