"""Finding jobs in Slurm's cgroups, v1 and v2, and reading their files."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

_V1 = "/sys/fs/cgroup/{}/slurm*"
_V1_MEMORY = _V1.format("memory") + "/uid_*/job_*"
# CgroupSlice may name any slice, and systemd keeps hpc-batch.slice inside hpc.slice.
_V2 = tuple(f"/sys/fs/cgroup/{'*.slice/' * depth}*slurmstepd.scope" for depth in (1, 2))
# Since 26.05 a job's folder is named by its SLUID. This matches both, and not the folder `system`.
_V2_JOBS = tuple(f"{scope}/[js][o0-9A-Z]*" for scope in _V2)
_PRESSURE = {f"{resource}.pressure": resource for resource in ("cpu", "memory", "io")}
_V2_FILES = (
    "memory.stat",
    "memory.max",
    "memory.events",
    "cpu.stat",
    "io.stat",
    *_PRESSURE,
)
_DAEMON_LIST = "slurm/cgroup.procs"

SIGNS_OF_SLURM = (_V1.format("memory") + "/memory.limit_in_bytes", *(f"{scope}/memory.stat" for scope in _V2))
JOB_FILES = (
    *(f"{_V1_MEMORY}/{name}" for name in ("memory.stat", "memory.limit_in_bytes")),
    # v1 counts a kill only in the victim's own cgroup.
    *(f"{_V1_MEMORY}/{step}memory.oom_control" for step in ("", "step_*/", "step_*/task_*/")),
    _V1.format("cpuacct") + "/uid_*/job_*/cpuacct.usage",
    *(f"{job}/{name}" for job in _V2_JOBS for name in _V2_FILES),
    *(f"{scope}/s[0-9A-Z]*/step_*/{_DAEMON_LIST}" for scope in _V2),
)
# systemd turns the io controller on for the scope, though Slurm does not for the jobs in it.
ALL_JOBS_IO = tuple(f"{scope}/io.stat" for scope in _V2)
PROCESS_LISTS = (
    *(f"{_V1_MEMORY}/{step}cgroup.procs" for step in ("step_*/", "step_*/task_*/")),
    *(f"{job}/step_*/user/{task}cgroup.procs" for job in _V2_JOBS for task in ("", "task_*/")),
)

_SLURM_PATH = re.compile(
    r"/sys/fs/cgroup/(?:[\w,]+/slurm(?:_([^/]+))?(?:/uid_\d+)?|(?:[^/]+\.slice/)+(?:([^/]+)_)?slurmstepd\.scope)"
    r"/(?:(?:job_(\d+)|(s[0-9A-Z]{13}))/)?(.*)"
)
# These lists hold anonymous, shared and locked memory: all that the kernel cannot simply drop.
_V1_HELD = re.compile(r"total_(?:active_anon|inactive_anon|unevictable) (\d+)")
_V2_HELD = re.compile(r"\b(?:active_anon|inactive_anon|unevictable) (\d+)")
_CACHED = re.compile(r"^(?:total_cache|file) (\d{1,20})$", re.MULTILINE)
_UNWRITTEN = re.compile(r"file_(?:dirty|writeback) (\d+)")
_V2_CPU = re.compile(r"usage_usec (\d{1,20})\b")
_STALLED = re.compile(r"some .* total=(\d{1,20})\b")
_OOM_KILLS = re.compile(r"oom_kill (\d+)")
_DISK_WRITES = re.compile(r"^(\d+):\d+ .*?\bwbytes=(\d+)", re.MULTILINE)
_V1_UNLIMITED = 1 << 62
# These drivers pass their writes on to other devices, which count them again. Most get their number at boot.
_STACKED_DRIVER = re.compile(r"^ *(\d+) (?:md|mdp|device-mapper|bcache|drbd)$", re.MULTILINE)
USUAL_STACKED_MAJORS = frozenset(("9", "252", "253"))


@dataclass
class JobCgroup:
    """One job's files, by their paths below its folder. Empty for a job that has no cgroup."""

    files: dict[str, str] = field(default_factory=dict)

    def pids(self) -> list[int]:
        lists = [text for path, text in self.files.items() if path.endswith(".procs") and _DAEMON_LIST not in path]
        return list(map(int, " ".join(lists).split()))

    def daemon_pids(self) -> list[str]:
        """Return the slurmstepd of each step."""
        return [pid for path, text in self.files.items() if path.endswith(_DAEMON_LIST) for pid in text.split()]

    def cpu_seconds(self) -> float | None:
        if "cpuacct.usage" in self.files:
            return int(self.files["cpuacct.usage"]) / 1e9
        match = _V2_CPU.search(self.files.get("cpu.stat", ""))
        return int(match[1]) / 1e6 if match else None

    def memory_bytes(self) -> int | None:
        stat = self.files.get("memory.stat", "")
        held = _V1_HELD.findall(stat) or _V2_HELD.findall(stat)
        return sum(map(int, held)) if held else None

    def cached_bytes(self) -> int | None:
        match = _CACHED.search(self.files.get("memory.stat", ""))
        return int(match[1]) if match else None

    def limit_bytes(self) -> int | None:
        limit = self.files.get("memory.limit_in_bytes", self.files.get("memory.max", "max")).strip()
        return None if limit == "max" or int(limit) >= _V1_UNLIMITED else int(limit)

    def oom_kills(self) -> dict[str, int]:
        """Return each count by the path of its file."""
        return {
            path: int(match[1])
            for path, text in self.files.items()
            if path.endswith(("oom_control", ".events")) and (match := _OOM_KILLS.search(text))
        }

    def stalled_seconds(self) -> dict[str, float]:
        """Return, by resource, the time in which some of its tasks were stalled on it."""
        texts = [(resource, self.files[name]) for name, resource in _PRESSURE.items() if name in self.files]
        return {resource: int(match[1]) / 1e6 for resource, text in texts if (match := _STALLED.match(text))}

    def local_written_bytes(self, stacked_majors: Collection[str] = USUAL_STACKED_MAJORS) -> int | None:
        """Return what has reached local disks, where the io controller is on and the job has touched one."""
        writes = _DISK_WRITES.findall(self.files.get("io.stat", ""))
        plain = [int(size) for major, size in writes if major not in stacked_majors]
        return sum(plain or [int(size) for _, size in writes]) if writes else None

    def unwritten_bytes(self) -> int:
        return sum(map(int, _UNWRITTEN.findall(self.files.get("memory.stat", ""))))


def written_by_all_jobs(files: Mapping[str, str], stacked_majors: Collection[str]) -> dict[str, int]:
    """Return what has reached local disks from the scope of each slurmd."""
    scopes = {path: JobCgroup({"io.stat": files[path]}) for path in files if path.endswith("slurmstepd.scope/io.stat")}
    return {path: scope.local_written_bytes(stacked_majors) or 0 for path, scope in scopes.items()}


def parse_stacked_majors(devices: str) -> frozenset[str]:
    """Read /proc/devices, where character devices have numbers of their own."""
    return frozenset(_STACKED_DRIVER.findall(devices.partition("Block devices:")[2]))


def job_in_path(cgroup: str) -> str | None:
    """Return the id or SLUID of the job that a v2 cgroup is part of."""
    match = _SLURM_PATH.fullmatch(f"/sys/fs/cgroup{cgroup}/")
    return (match[3] or match[4]) if match else None


def find_cgroups(files: Mapping[str, str]) -> dict[tuple[str, str], JobCgroup] | None:
    """Return the jobs by id or SLUID, and by slurmd's name if the path has it. None if Slurm has no cgroups."""
    jobs: dict[tuple[str, str], JobCgroup] = {}
    has_slurm = False
    for path, text in files.items():
        if "slurm" in path and (match := _SLURM_PATH.fullmatch(path)):
            has_slurm = True
            if job := match[3] or match[4]:
                key = job, match[1] or match[2] or ""
                (jobs.get(key) or jobs.setdefault(key, JobCgroup())).files[match[5]] = text
    return jobs if has_slurm else None
