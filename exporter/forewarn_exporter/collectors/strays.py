"""Busy processes that belong to no job. They are searched for only while jobs do not explain the node's CPU time."""

from collections.abc import Sequence
from typing import NamedTuple

from forewarn_common.transport import Reply, Request, script
from forewarn_exporter.collectors.base import Collector, Context, Cooldown, JobsOnNode
from forewarn_exporter.metrics import Samples, gauge
from forewarn_exporter.node.processes import TICKS_PER_SECOND, Process, parse_stat, process_in, uid_of
from forewarn_exporter.replies import NotApplicableError, file_in, output_of

CPUS = gauge("hpc_stray_process_cpus", "CPUs kept busy by a process outside any job.", "pid", "uid", "name")

MIN_CPUS = 0.2
MAX_PROCESSES = 16

# The processes that have had a second of user time, which leaves out thousands of kernel threads.
_SEARCH = script("strays", r"grep -ashE '\) [RSD]( -?[0-9]+){10} [0-9]{3,} [^)]*$' ./proc/[0-9]*/stat; true", timeout=5)


class _Moment(NamedTuple):
    uptime: float
    user_seconds: float
    job_seconds: dict[int, float]


class StraysCollector(Collector):
    name = "strays"
    pauses_if_skipped = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._cooldown = Cooldown(context.settings.slow_interval)
        self._wants_search = False
        self._before: _Moment | None = None
        self._watched: dict[int, Process] = {}
        self._searched: dict[tuple[int, float], tuple[float, float]] = {}

    def request(self) -> Request:
        files = [f"/proc/{pid}/{name}" for pid in self._watched for name in ("stat", "status")]
        commands = (_SEARCH,) if self._wants_search and self._cooldown.is_over else ()
        return Request(files=("/proc/stat", "/proc/uptime"), device_files=tuple(files), commands=commands)

    def collect(self, reply: Reply, samples: Samples) -> None:
        jobs = self.context.jobs
        before, self._before = self._before, None
        if jobs is None:
            self._wants_search, self._watched = False, {}
            raise NotApplicableError("the jobs' processes are not known")
        user, nice = file_in(reply, "/proc/stat").split(maxsplit=3)[1:3]
        uptime = float(file_in(reply, "/proc/uptime").split()[0])
        now = self._before = _Moment(uptime, (int(user) + int(nice)) / TICKS_PER_SECOND, jobs.cpu_seconds)
        if before is None or now.uptime <= before.uptime:
            self._watched = {}
            return
        elapsed = now.uptime - before.uptime
        explained = self._follow(reply, jobs, elapsed, samples)
        for job_id, total in now.job_seconds.items():
            if used := total - before.job_seconds.get(job_id, 0):
                explained += used * _user_share(jobs.processes.get(job_id, ())) / elapsed
        self._wants_search = (now.user_seconds - before.user_seconds) / elapsed - explained >= MIN_CPUS
        if _SEARCH in reply.commands:
            self._cooldown.start()
            self._choose(output_of(reply, _SEARCH), jobs, uptime)

    def _follow(self, reply: Reply, jobs: JobsOnNode, elapsed: float, samples: Samples) -> float:
        """Measure the watched processes, let go of those that are not busy strays, and return their total."""
        watched, self._watched, total = self._watched, {}, 0.0
        for pid, before in watched.items():
            process, uid = process_in(reply.files, pid), uid_of(reply.files, pid)
            if process is None or uid is None or process.started != before.started or jobs.has(pid):
                continue
            if (cpus := (process.cpu_seconds - before.cpu_seconds) / elapsed) >= MIN_CPUS:
                self._watched[pid], total = process, total + cpus
                jobs.strays.add(pid)
                samples.add(CPUS, round(cpus, 2), str(pid), str(uid), process.name)
        return total

    def _choose(self, output: str, jobs: JobsOnNode, uptime: float) -> None:
        """Start to watch the processes that were busiest since the last search, or since they started."""
        found = [p for line in output.split("\n") if (p := parse_stat(line)) and not jobs.has(p.pid)]
        earlier, self._searched = self._searched, {(p.pid, p.started): (uptime, p.cpu_seconds) for p in found}

        def recent_cpus(process: Process) -> float:
            since, used = earlier.get((process.pid, process.started), (process.started, 0.0))
            return (process.cpu_seconds - used) / max(uptime - since, 1.0)

        self._watched = {p.pid: p for p in sorted(found, key=recent_cpus, reverse=True)[:MAX_PROCESSES]}


def _user_share(processes: Sequence[Process]) -> float:
    """A job's time in the kernel explains no user time, and must not hide a stray."""
    total = sum([process.cpu_seconds + process.children_cpu_seconds for process in processes])
    return sum([process.user_seconds for process in processes]) / total if total else 1.0
