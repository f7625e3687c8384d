"""[Evidence of crypto-mining](collectors.md#evidence-of-crypto-mining) in busy jobs and stray processes."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from forewarn_common.config.addresses import Address
from forewarn_common.mining_evidence import Evidence
from forewarn_exporter.api import Collector, CollectorError, NotApplicableError, Reply, Request, Samples, file_in, gauge
from forewarn_exporter.collectors.base import Context, JobsOnNode
from forewarn_exporter.mining.connections import Connections, Owner, SocketAddress
from forewarn_exporter.mining.inspection import Inspection, InspectionResult, Program, signs_of
from forewarn_exporter.mining.watch import Watch
from forewarn_exporter.node.processes import Process

IN_JOB = gauge(
    "hpc_job_mining_evidence",
    "1 for each kind of evidence of crypto-mining in the job.",
    "job_id",
    "user",
    "evidence",
    "servers",
)
IN_STRAY = gauge(
    "hpc_stray_process_mining_evidence",
    "1 for each kind of evidence of crypto-mining in a process outside any job.",
    "pid",
    "uid",
    "evidence",
    "servers",
)

MIN_CPUS = 0.02
PROCESSES_PER_JOB = 8
MAX_PROCESSES = 2048
MAX_SERVERS = 3
STAYS_BUSY = 120.0
"""Seconds for which a pause, such as a throttled miner's, changes nothing."""
MIN_LASTING = 10.0

_UPTIME = Request(files=("/proc/uptime",))


class _Key(NamedTuple):
    """A job, or a process outside any job. The other field is 0."""

    job_id: int
    pid: int = 0


class _Flagged(NamedTuple):
    user: str
    evidence: dict[Evidence, str]
    """With the label `servers` of each."""


class MiningCollector(Collector):
    name = "mining"
    pauses_if_skipped = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # Three polls in a row, however their times wobble.
        self._connections = Connections(max(1.5 * context.settings.interval, MIN_LASTING))
        self._watch = Watch(context.settings)
        self._polled_at = self._inspected_at = 0.0
        self._cpu_seconds: dict[int, float] = {}
        self._busy: dict[_Key, tuple[float, float]] = {}
        """When each was first and last seen at work."""
        self._next: Inspection | None = None
        self._search: Inspection | None = None
        """A look at the sockets alone, for a server that another node is connected to."""
        self._searches, self._reported_at = 0, 0.0
        self._tcp_counts = ""
        self._chosen: dict[_Key, list[int]] = {}
        self._flagged: dict[_Key, _Flagged] = {}
        self._harmless: set[int] = set()
        """Hashes of the programs that showed no sign. Searching them again would be half the cost of a look."""

    def reset(self) -> None:
        self._tcp_counts = ""

    def request(self) -> Request:
        servers, settings = self.context.cluster.servers, self.context.settings
        is_stale = self._polled_at - self._reported_at > settings.slow_interval
        if servers.searches != self._searches or (is_stale and servers.has_report_from(self.context.node)):
            self._searches, self._search = servers.searches, Inspection((), (), settings.mining)
        look = self._next or self._search
        watch = self._watch.commands() if self._next else ()
        return Request(files=_UPTIME.files, commands=(look.command, *watch)) if look else _UPTIME

    def collect(self, reply: Reply, samples: Samples) -> None:
        inspection, search = self._next, self._search
        self._next = self._search = None
        now = float(file_in(reply, "/proc/uptime").split()[0])
        if search and not inspection:
            with suppress(CollectorError):  # The server's owner stays unknown, like that of one on any other host.
                self._report(search.read(reply), now)
        if (jobs := self.context.jobs) is None:
            self._polled_at = now
            raise NotApplicableError("the jobs' processes are not known")
        if now < self._polled_at:  # The node has rebooted.
            self._busy, self._inspected_at, self._reported_at = {}, 0.0, 0.0
            self._watch = Watch(self.context.settings)
        self._update_busy(jobs, now)
        if inspection:
            self._inspected_at = now
            try:
                self._update_evidence(inspection.read(reply), reply, jobs, now)
            except CollectorError:
                samples.fault = "the command lines of busy processes could not be read in time"
        if self._watch.lacks_ss:
            samples.cannot_see("traffic", "the traffic of jobs' connections, as `ss` is not installed")
        self._flagged = {key: flagged for key, flagged in self._flagged.items() if key in self._busy}
        self.context.suspected_jobs = {key.job_id for key in self._flagged}
        for key, (user, evidence) in self._flagged.items():
            metric, node = IN_JOB if key.job_id else IN_STRAY, jobs.nodes.get(key.job_id)
            for kind, servers in sorted(evidence.items()):
                samples.add(metric, 1, str(key.job_id or key.pid), user, kind.value, servers, node=node)
        if self._busy and self._is_due(now):
            self._plan(jobs, now)

    def _update_busy(self, jobs: JobsOnNode, now: float) -> None:
        enough, before = MIN_CPUS * (now - self._polled_at), self._cpu_seconds
        working = [_Key(job_id) for job_id, used in jobs.cpu_seconds.items() if used - before.get(job_id, 0) > enough]
        working += [
            _Key(jobs.by_pid[pid]) if pid in jobs.by_pid else _Key(0, pid) for pid in jobs.strays | jobs.on_gpus
        ]
        self._busy = {
            key: times
            for key, times in self._busy.items()
            if now - times[1] < STAYS_BUSY and (key.pid or key.job_id in jobs.processes)
        } | {key: (self._busy.get(key, (now,))[0], now) for key in working}
        self._polled_at, self._cpu_seconds = now, jobs.cpu_seconds

    def _is_due(self, now: float) -> bool:
        """Check whether the next poll should inspect processes. A new job is inspected three times in a row."""
        settings = self.context.settings
        is_new = any(now - first < 2.5 * settings.interval for first, _ in self._busy.values())
        is_stale = now - self._inspected_at + 1.5 * settings.interval > settings.slow_interval
        return is_new or is_stale or self._connections.has_recent

    def _plan(self, jobs: JobsOnNode, now: float) -> None:
        self._chosen = {key: [key.pid] for key in self._busy if key.pid}
        per_job = max(1, min(PROCESSES_PER_JOB, MAX_PROCESSES // (len(jobs.processes) or 1)))
        for job_id, processes in jobs.processes.items():
            is_busy = _Key(job_id) in self._busy
            self._chosen[_Key(job_id)] = _busiest(processes, jobs.on_gpus, now)[:per_job] if is_busy else []
        # The newest process tells whose a job is, even an idle one's.
        newest = [max(each, key=lambda p: (p.started, p.pid)).pid for each in jobs.processes.values() if each]
        pids = {*newest, *(pid for chosen in self._chosen.values() for pid in chosen)}
        if pids:
            inodes = [*self._connections.inodes(), *self._watch.traffic.inodes()]
            self._next = Inspection(pids, inodes, self.context.settings.mining, self._tcp_counts)

    def _update_evidence(self, findings: InspectionResult, reply: Reply, jobs: JobsOnNode, now: float) -> None:
        if len(self._harmless) > 2 * len(findings.processes):  # Most have ended.
            self._harmless.clear()
        owners = {key: self._owner(key, findings, jobs) for key in self._chosen}
        self._report(findings, now)
        self._connections.update(findings.sockets.connections, now)
        self._connections.add_evidence(list(owners.values()), findings.holders, self.context.cluster.servers)
        self._watch.add_evidence(list(owners.values()), findings, reply, jobs, now)
        self._flagged = {
            key: _Flagged(self._user(key, owner.uids), self._with_servers(owner))
            for key, owner in owners.items()
            if owner.evidence or owner.has_connection
        }
        for key in owners:
            if key.pid and key.pid not in findings.processes:  # It has ended, and needs no further look.
                self._busy.pop(key, None)

    def _with_servers(self, owner: Owner) -> dict[Evidence, str]:
        """An address may be that of a user's own machine, so it is hidden wherever users' names are."""
        servers = owner.servers if self.context.settings.user_labels == "plain" else {}
        return {kind: " ".join(sorted(map(_spelt, servers.get(kind, ())))[:MAX_SERVERS]) for kind in owner.evidence}

    def _report(self, findings: InspectionResult, now: float) -> None:
        sockets, self._tcp_counts = findings.sockets, findings.tcp_counts
        peers = {(each.peer, each.uid) for each in sockets.connections if not each.is_local}
        self.context.cluster.servers.report(self.context.node, sockets.servers, peers)
        self._reported_at = now

    def _owner(self, key: _Key, findings: InspectionResult, jobs: JobsOnNode) -> Owner:
        settings, job = self.context.settings.mining, self.context.cluster.running.get(key.job_id)
        pids = [key.pid] if key.pid else [process.pid for process in jobs.processes.get(key.job_id, ())]
        seen = [findings.processes[pid] for pid in pids if pid in findings.processes]
        uids = {one.uid for one in seen}
        busy = [one.program for one in seen if one.process.pid in self._chosen[key]]
        programs = [program for program in busy if not program.is_allowed(settings)]
        is_allowed = (
            bool(busy and not programs)
            or key.job_id in self.context.cluster.jobs_that_may_mine
            or not {self._user(key, uids), *map(str, uids)}.isdisjoint(settings.allowed_users)
        )
        return Owner(
            key.job_id,
            jobs.processes.get(key.job_id) or [one.process for one in seen],
            uids,
            is_suspect=key in self._busy and not is_allowed,
            spans_nodes=bool(job and (job.node_count or 1) > 1),
            evidence=set() if is_allowed else {sign for program in programs for sign in self._signs_of(program)},
        )

    def _signs_of(self, program: Program) -> set[Evidence]:
        key = hash((program.name, program.executable, *program.arguments))
        if key in self._harmless:
            return set()
        if not (signs := signs_of(program, self.context.settings.mining)):
            self._harmless.add(key)
        return signs

    def _user(self, key: _Key, uids: Iterable[int]) -> str:
        if key.pid:
            return "".join(map(str, uids))
        # A job that is ending has left Slurm's running ones, and its alert must keep its labels.
        job, earlier = self.context.cluster.running.get(key.job_id), self._flagged.get(key)
        return job.user if job else earlier.user if earlier else ""


def _spelt(server: SocketAddress) -> str:
    address, port = server
    return str(Address(str(address), port))


def _busiest(processes: Sequence[Process], on_gpus: set[int], now: float) -> list[int]:
    """Rank the busy processes. One of each name comes first, so that many MPI ranks cannot hide another program."""

    def cpus(process: Process) -> float:
        used = process.cpu_seconds + process.children_cpu_seconds
        return used / max(now - process.started, 1.0) + (process.pid in on_gpus)

    ranked = sorted([process for process in processes if cpus(process) >= MIN_CPUS / 2], key=cpus, reverse=True)
    leaders = {process.name: process.pid for process in reversed(ranked)}
    return [process.pid for process in sorted(ranked, key=lambda process: leaders[process.name] != process.pid)]
