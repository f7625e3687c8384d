"""What each job uses on a node, from Slurm's cgroups, or else from the processes under slurmstepd."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from forewarn_common.transport import Processes
from forewarn_exporter.api import Collector, NotApplicableError, Reply, Request, Samples, counter, gauge
from forewarn_exporter.collectors.base import Context, Cooldown, JobsOnNode
from forewarn_exporter.node import cgroups, processes
from forewarn_exporter.node.cgroups import JobCgroup
from forewarn_exporter.node.io_counters import WRITE_COUNTERS, NodeWrites
from forewarn_exporter.node.mounts import parse_mounts
from forewarn_exporter.node.processes import FamilyTotal, Process, io_of, memory_of, process_in, uid_of

CPU = counter("hpc_job_cpu_seconds_total", "CPU time that the job has used on this node.", "job_id")
MEMORY = gauge("hpc_job_memory_bytes", "Memory that the job uses on this node, without page cache.", "job_id")
VIRTUAL_MEMORY = gauge(
    "hpc_job_virtual_memory_bytes", "Address space of the job's processes on this node, used or not.", "job_id"
)
LIMIT = gauge(
    "hpc_job_memory_limit_bytes",
    "The job's memory limit on this node. Without cgroups, its request divided by its nodes.",
    "job_id",
)
OOM_KILLS = counter("hpc_job_oom_kills_total", "Processes of the job that the OOM killer has killed.", "job_id")
PROCESSES = gauge("hpc_job_processes", "Number of the job's processes on this node.", "job_id")
THREADS = gauge("hpc_job_threads", "Number of the job's threads on this node.", "job_id")
OPEN_FILES = gauge("hpc_job_open_files", "File descriptors that the job has open on this node.", "job_id")
IO = counter(
    "hpc_job_io_bytes_total", "Bytes that the job read or wrote, including page cache and pipes.", "job_id", "direction"
)
STORED = counter(
    "hpc_job_stored_bytes_total",
    "Bytes that the job wrote to local or network storage. Where the kernel does not tell, it counts only while the "
    "job has the node to itself.",
    "job_id",
    "storage",
)
STALLED = counter(
    "hpc_job_pressure_seconds_total",
    "Time in which some of the job's tasks were stalled on the resource (PSI). Needs cgroup v2.",
    "job_id",
    "resource",
)

MAX_JOBS_PER_NODE = 1024
MAX_LATENESS = 60
"""If a poll is later than this many seconds, whole jobs may have come and gone unseen."""

_FILES = ("/proc/1/comm", "/proc/mounts", *cgroups.SIGNS_OF_SLURM, *cgroups.JOB_FILES)
_DEVICES = "/proc/devices"


class _Found(NamedTuple):
    job_id: int
    node: str
    cgroup: JobCgroup
    pids: list[int]

    @property
    def key(self) -> tuple[int, str]:
        return self.job_id, self.node


@dataclass
class _Totals:
    """What must be remembered of a job, mostly for its counters to keep rising."""

    families: dict[str, FamilyTotal] = field(default_factory=lambda: defaultdict(FamilyTotal))
    oom_kills: dict[str, int] = field(default_factory=dict)
    open_files: int | None = None
    """As last counted."""
    stored_locally: float = 0
    stored_on_network: float = 0
    alone: tuple[float, NodeWrites] | None = None
    """The time and the node's counters at the last poll, if the job had the node to itself then."""


class JobsCollector(Collector):
    name = "jobs"
    pauses_if_skipped = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._has_cgroups = self._has_had_jobs = False
        self._own_uid: int | None = None
        self._totals: dict[tuple[int, str], _Totals] = {}
        self._ids_by_name: dict[str, int] = {}
        self._stacked_majors = cgroups.USUAL_STACKED_MAJORS
        self._needs_titles = self._needs_devices = True
        self._job_count = 0
        """On the host, with those that get no series here."""
        self._needs_writes = self._asked_for_writes = False
        self._files_counted = Cooldown(context.settings.slow_interval)

    def reset(self) -> None:
        self._files_counted = Cooldown(self.context.settings.slow_interval)

    def request(self) -> Request:
        files = _FILES if self._own_uid is not None else (*_FILES, "/proc/self/status")
        files += (_DEVICES,) if self._needs_devices or self._needs_writes else ()
        files += WRITE_COUNTERS if self._needs_writes else ()
        names: tuple[str, ...] = ("stat", "io", "status") if self._needs_titles else ("stat", "io")
        daemon = processes.DAEMON if self._needs_titles else ""
        # To list every process's open files is costly, and no alert waits for their number.
        counts = [totals.open_files for totals in self._totals.values()]
        if self._files_counted.is_over or not counts or None in counts:
            self._files_counted.start()
            names += ("fd",)
        return Request(files=files, processes=Processes(cgroups.PROCESS_LISTS, names, daemon))

    def collect(self, reply: Reply, samples: Samples) -> None:
        self.context.jobs = on_node = JobsOnNode()
        if "processes" in reply.late:
            self.context.jobs = None
            samples.fault = "the files of a job's process did not answer in time"
        if self._own_uid is None:
            self._own_uid = uid_of(reply.files, "self")
        jobs = sorted(self._find(reply.files, on_node.unnamed), key=lambda job: job.job_id)
        on_node.ids_by_name = self._ids_by_name
        self._needs_titles = not self._has_cgroups or bool(on_node.unnamed)
        self._asked_for_writes, self._needs_writes = self._needs_writes, False
        self._needs_devices = any("io.stat" in job.cgroup.files for job in jobs)
        self._stacked_majors = cgroups.parse_stacked_majors(reply.files.get(_DEVICES, "")) or self._stacked_majors
        if "/proc/mounts" in reply.files and "/proc/1/comm" not in reply.files:
            self.context.jobs = None
            samples.cannot_see("processes", "other users' processes, as /proc is mounted with hidepid")
        self._has_had_jobs |= bool(jobs)
        if not (self._has_cgroups or self._has_had_jobs or samples.hidden or samples.fault):
            raise NotApplicableError("no Slurm job has been seen here")
        cap = min(MAX_JOBS_PER_NODE, self.context.settings.max_jobs)
        self._totals = {job.key: self._totals.get(job.key) or _Totals() for job in jobs}
        for index, job in enumerate(jobs):
            on_node.by_pid |= dict.fromkeys(job.pids, job.job_id)
            own = samples if index < cap or job.job_id in self.context.suspected_jobs else Samples()
            try:
                everyone = [process for pid in job.pids if (process := process_in(reply.files, pid))]
                on_node.processes[job.job_id] = on_node.processes.get(job.job_id, []) + everyone
                on_node.nodes[job.job_id] = job.node
                cpu_seconds = self._measure(job, everyone, reply, own)
            except ValueError as error:
                samples.bad_line(f"job {job.job_id}: {error}")
            else:
                on_node.cpu_seconds[job.job_id] = on_node.cpu_seconds.get(job.job_id, 0) + (cpu_seconds or 0)
            if own is not samples:
                samples.over_job_cap += sum(map(len, own.series.values()))

    def _find(self, files: Mapping[str, str], unnamed: set[int]) -> list[_Found]:
        in_cgroups, own = cgroups.find_cgroups(files), self.context.node
        self._has_cgroups, self._job_count = in_cgroups is not None, len(in_cgroups or ())
        found = []
        earlier, self._ids_by_name = self._ids_by_name, {}
        for (name, slurmd), cgroup in (in_cgroups or {}).items():
            # Some builds put slurmd's node name in the path, and one host may run several slurmd.
            node = slurmd if slurmd and slurmd != re.split("[.:]", own)[0] else own
            # squeue may not show the job, but the title of its slurmstepd has the id.
            job_id = self._job_id(name) or earlier.get(name)
            if job_id := job_id or processes.job_id_in_titles(files, cgroup.daemon_pids()):
                self._ids_by_name[name] = job_id
                found.append(_Found(job_id, node, cgroup, cgroup.pids()))
            else:
                unnamed.update(cgroup.pids())
        if in_cgroups is None:
            for name, pids in processes.find_job_processes(files, self._own_uid or 0).items():
                self._job_count += 1
                if (job_id := self._job_id(name)) and not self._runs_elsewhere(job_id):
                    found.append(_Found(job_id, own, JobCgroup(), pids))
        return found

    def _job_id(self, name: str) -> int | None:
        return int(name) if name.isdigit() else self.context.cluster.queue_reader.job_ids_by_sluid.get(name)

    def _runs_elsewhere(self, job_id: int) -> bool:
        """Check whether the job is that of another slurmd on the same host."""
        cluster, node = self.context.cluster, self.context.node
        job = cluster.running.get(job_id)
        return job is not None and node in cluster.nodes_by_name and node not in cluster.nodes_of(job)

    def _measure(self, job: _Found, everyone: list[Process], reply: Reply, samples: Samples) -> float | None:
        """Add the job's samples, and return its CPU time."""
        files, cgroup, totals, label = reply.files, job.cgroup, self._totals[job.key], str(job.job_id)
        workers = [p for p in everyone if p.name != processes.DAEMON or p.parent != 1]
        cpu_seconds, memory, limit = cgroup.cpu_seconds(), cgroup.memory_bytes(), cgroup.limit_bytes()
        if cpu_seconds is None and everyone:
            used = {p.pid: (p.parent, p.cpu_seconds + p.children_cpu_seconds) for p in everyone}
            cpu_seconds = round(totals.families["cpu"].update(used), 2)
        if not cgroup.files:
            memory = sum([memory_of(files, process.pid) for process in workers])
            if (asked := self.context.cluster.running.get(job.job_id)) and asked.memory_bytes:
                limit = asked.memory_bytes // (asked.node_count or 1)
        totals.oom_kills |= cgroup.oom_kills()
        oom_kills = sum(totals.oom_kills.values()) if totals.oom_kills else None
        for metric, value in ((CPU, cpu_seconds), (MEMORY, memory), (LIMIT, limit), (OOM_KILLS, oom_kills)):
            samples.add(metric, value, label, node=job.node)
        for resource, seconds in cgroup.stalled_seconds().items():
            samples.add(STALLED, seconds, label, resource, node=job.node)
        if "processes" not in reply.late:
            samples.add(PROCESSES, len(job.pids) - (len(everyone) - len(workers)), label, node=job.node)
        stored = None
        if workers:
            stored = self._measure_processes(job, workers, files, samples)
            self.context.cluster.tracker.executables.record(job.job_id, (p.name for p in workers), reply.received_at)
        self._measure_storage(job, stored, reply, samples)
        return cpu_seconds

    def _measure_processes(
        self, job: _Found, workers: list[Process], files: Mapping[str, str], samples: Samples
    ) -> float | None:
        """Add the processes' samples, and return what they have written to storage."""
        totals, label, node = self._totals[job.key], str(job.job_id), job.node
        samples.add(THREADS, sum([process.threads for process in workers]), label, node=node)
        samples.add(VIRTUAL_MEMORY, sum([process.virtual_bytes for process in workers]), label, node=node)
        counts = [(process, io) for process in workers if (io := io_of(files, process.pid))]
        open_files = [int(count) for process in workers if (count := files.get(f"/proc/{process.pid}/fd"))]
        if not counts:
            totals.open_files = None
            # One process may have ended between two reads; its open files would then be gone too.
            if not open_files:
                samples.cannot_see("job_io", "the I/O and open files of other users' processes, which need root")
            return None
        if open_files:
            totals.open_files = sum(open_files)
        samples.add(OPEN_FILES, totals.open_files, label, node=node)
        read, written, stored = (
            totals.families[name].update({process.pid: (process.parent, io[column]) for process, io in counts})
            for column, name in enumerate(("read", "written", "stored"))
        )
        samples.add(IO, read, label, "read", node=node)
        samples.add(IO, written, label, "write", node=node)
        return stored

    def _measure_storage(self, job: _Found, stored: float | None, reply: Reply, samples: Samples) -> None:
        """Split the job's writes by its own counters if they can tell, and otherwise by the node's."""
        totals, local = self._totals[job.key], job.cgroup.local_written_bytes(self._stacked_majors)
        before, totals.alone = totals.alone, None
        mounts = parse_mounts(reply.files.get("/proc/mounts", ""))
        found: tuple[float | None, float | None] = local, None
        if stored is not None and not any(mount.is_shared for mount in mounts):
            found = stored - totals.stored_on_network, totals.stored_on_network
        elif stored is not None and local is not None:
            found = local, stored - local - job.cgroup.unwritten_bytes()
        elif self._job_count == 1:
            self._needs_writes = True
            if self._asked_for_writes:
                on_disks, on_network = self._written_alone(totals, before, reply, samples)
                found = on_disks if local is None else local, on_network
        # An automount that comes or goes changes how these are worked out, and must not make them fall.
        if found[0] is not None:
            totals.stored_locally = max(totals.stored_locally, found[0])
            samples.add(STORED, totals.stored_locally, str(job.job_id), "local", node=job.node)
        if found[1] is not None:
            totals.stored_on_network = max(totals.stored_on_network, found[1])
            samples.add(STORED, totals.stored_on_network, str(job.job_id), "network", node=job.node)

    def _written_alone(
        self, totals: _Totals, before: tuple[float, NodeWrites] | None, reply: Reply, samples: Samples
    ) -> tuple[float | None, float | None]:
        """Return the job's local and network totals, with what the node wrote since a poll at which it was alone."""
        now = NodeWrites.read(reply.files, self._stacked_majors)
        totals.alone = reply.received_at, now
        if now.is_lustre_hidden:
            samples.cannot_see("lustre_io", "jobs' writes to Lustre, which need access to /sys/kernel/debug/lustre")
        oldest = reply.received_at - self.context.settings.interval - MAX_LATENESS
        earlier = before[1] if before and before[0] >= oldest else now
        local, network = now.local_since(earlier), now.network_since(earlier)
        return (
            None if local is None else totals.stored_locally + local,
            None if network is None else totals.stored_on_network + network,
        )
