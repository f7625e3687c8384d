"""Finding jobs where Slurm makes no cgroups: each step's processes descend from a slurmstepd."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from forewarn_exporter.node.processes import parse_stat, uid_of

DAEMON = "slurmstepd"

_STAT_PATH = re.compile(r"/proc/\d+/stat")
_TITLE_PATH = re.compile(r"/proc/(\d+)/cmdline")
_TITLE = re.compile(r"slurmstepd: \[(\d+|s[0-9A-Z]{13})\.")


def find_job_processes(files: Mapping[str, str], own_uid: int) -> dict[str, list[int]]:
    """Give each job's process ids, its daemons' too, by job id or SLUID."""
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
