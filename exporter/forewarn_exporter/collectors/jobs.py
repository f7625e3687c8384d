"""CPU and memory of each job on a node, from Slurm's cgroups."""

import re
from collections import defaultdict

from forewarn_common.transport import Reply, Request
from forewarn_exporter.collectors.base import Collector, NotApplicableError
from forewarn_exporter.metrics import Samples, counter, gauge

CPU = counter("hpc_job_cpu_seconds_total", "CPU time that the job has used on this node.", "job_id")
MEMORY = gauge("hpc_job_memory_bytes", "The job's memory on this node, without page cache.", "job_id")
LIMIT = gauge("hpc_job_memory_limit_bytes", "The job's memory limit on this node, if it has one.", "job_id")

MAX_JOBS_PER_NODE = 1024

_V1 = "/sys/fs/cgroup/{}/slurm*"
_V2 = "/sys/fs/cgroup/system.slice/*slurmstepd.scope"
_SIGNS_OF_SLURM = (_V1.format("memory") + "/memory.limit_in_bytes", f"{_V2}/cpu.stat")
_JOB_FILES = (
    _V1.format("memory") + "/uid_*/job_*/memory.stat",
    _V1.format("memory") + "/uid_*/job_*/memory.limit_in_bytes",
    _V1.format("cpuacct") + "/uid_*/job_*/cpuacct.usage",
    f"{_V2}/job_*/memory.stat",
    f"{_V2}/job_*/memory.max",
    f"{_V2}/job_*/cpu.stat",
)
_JOB_PATH = re.compile(
    r"/sys/fs/cgroup/(?:\w+/slurm(?:_([^/]+))?/uid_\d+|system\.slice/(?:([^/]+)_)?slurmstepd\.scope)"
    r"/job_(\d+)/([^/]+)"
)
# These lists hold anonymous, shared and locked memory: all that the kernel cannot simply drop.
_V1_HELD = re.compile(r"\ntotal_(?:active_anon|inactive_anon|unevictable) (\d+)")
_V2_HELD = re.compile(r"\n(?:active_anon|inactive_anon|unevictable) (\d+)")
_V2_CPU = re.compile(r"usage_usec (\d+)")
_V1_UNLIMITED = 1 << 62


class JobsCollector(Collector):
    name = "jobs"

    def request(self) -> Request:
        return Request(files=_SIGNS_OF_SLURM + _JOB_FILES)

    def collect(self, reply: Reply, samples: Samples) -> None:
        jobs: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for path, text in reply.files.items():
            if match := _JOB_PATH.fullmatch(path):
                jobs[match[3], self._node_named(match[1] or match[2])][match[4]] = text
        if not jobs and not any(path.startswith("/sys/fs/cgroup/") for path in reply.files):
            raise NotApplicableError("Slurm has made no cgroups here")
        for job_id, node in sorted(jobs, key=lambda job: int(job[0]))[:MAX_JOBS_PER_NODE]:
            files = jobs[job_id, node]
            try:
                samples.add(CPU, _cpu_seconds(files), job_id, node=node)
                samples.add(MEMORY, _memory_bytes(files), job_id, node=node)
                samples.add(LIMIT, _limit_bytes(files), job_id, node=node)
            except ValueError as error:
                samples.bad_line(f"job {job_id}: {error}")

    def _node_named(self, slurmd: str | None) -> str:
        """Some builds put slurmd's node name in the path, and one host may run several slurmd."""
        own = self.context.node
        return slurmd if slurmd and slurmd != re.split("[.:]", own)[0] else own


def _cpu_seconds(files: dict[str, str]) -> float | None:
    if "cpuacct.usage" in files:
        return int(files["cpuacct.usage"]) / 1e9
    match = _V2_CPU.search(files.get("cpu.stat", ""))
    return int(match[1]) / 1e6 if match else None


def _memory_bytes(files: dict[str, str]) -> int | None:
    stat = files.get("memory.stat", "")
    held = _V1_HELD.findall(stat) or _V2_HELD.findall(stat)
    return sum(map(int, held)) if held else None


def _limit_bytes(files: dict[str, str]) -> int | None:
    limit = files.get("memory.limit_in_bytes", files.get("memory.max", "max")).strip()
    return None if limit == "max" or int(limit) >= _V1_UNLIMITED else int(limit)
