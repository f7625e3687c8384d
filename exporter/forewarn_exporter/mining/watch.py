"""Watching for a miner that hides its name and its pool's port: it only computes, and its traffic is a pool's."""

from collections.abc import Iterator, Sequence

from forewarn_common.config.settings import ExporterConfig
from forewarn_common.mining_evidence import FULL_LOAD, Evidence
from forewarn_common.transport import Command, Reply
from forewarn_exporter.collectors.base import JobsOnNode
from forewarn_exporter.mining.connections import Owner
from forewarn_exporter.mining.inspection import InspectionResult
from forewarn_exporter.mining.traffic import LIST_SOCKETS, Traffic, read_clients
from forewarn_exporter.mining.workload import LASTING, Stretch, Usage, file_bytes_of
from forewarn_exporter.node.cgroups import JobCgroup, find_cgroups
from forewarn_exporter.replies import COMMAND_NOT_FOUND

_Key = tuple[int, int]
"""A job's id, or 0 and the id of a process outside any job."""

_TRAFFIC = {Evidence.POOL_TRAFFIC, Evidence.SHARED_POOL_TRAFFIC}


class Watch:
    def __init__(self, settings: ExporterConfig) -> None:
        self.traffic = Traffic(LASTING / 2)
        self.lacks_ss = False
        self._settings = settings
        self._stretches: dict[_Key, Stretch] = {}
        self._measured_at = float("-inf")
        self._tcp_counts = ""
        """As they were when the connections were last listed."""
        self._wants_list = False

    def commands(self) -> tuple[Command, ...]:
        """Return what to run beside the next inspection."""
        return (LIST_SOCKETS,) if self._wants_list else ()

    def add_evidence(
        self, owners: Sequence[Owner], findings: InspectionResult, reply: Reply, jobs: JobsOnNode, now: float
    ) -> None:
        if result := reply.commands.get(LIST_SOCKETS):
            self._wants_list, self.lacks_ss = False, result.status == COMMAND_NOT_FOUND
            if result.status == 0:
                self._tcp_counts = findings.tcp_counts
                self.traffic.update(read_clients(result.stdout, self._settings.mining.allowed_ports), now)
        # New jobs have a node inspected at every poll, which is more often than this needs.
        if now - self._measured_at + 1.5 * self._settings.interval > self._settings.slow_interval:
            self._measure(dict(_usages(owners, findings, reply, jobs, now)), findings.tcp_counts, now)
        stretches = {owner: stretch for owner in owners if (stretch := self._stretches.get(_key(owner)))}
        for owner, stretch in stretches.items():
            owner.only_computes = stretch.seconds >= LASTING
        self.traffic.add_evidence(owners, findings.holders, jobs.ids_by_name)
        for owner, stretch in stretches.items():
            if stretch.sees_files and owner.evidence & _TRAFFIC:
                owner.evidence.add(Evidence.NO_FILE_IO)

    def _measure(self, usages: dict[_Key, Usage], tcp_counts: str, now: float) -> None:
        earlier, self._stretches, self._measured_at = self._stretches, {}, now
        for key, usage in usages.items():
            if stretch := earlier.get(key):
                stretch.extend(usage)
            self._stretches[key] = stretch or Stretch(usage, FULL_LOAD)
        # To list the connections is costly, so it waits for a likely job, and for a connection to follow.
        has_candidate = any(stretch.seconds >= LASTING / 4 for stretch in self._stretches.values())
        is_unchanged = self.traffic.is_empty and bool(tcp_counts) and tcp_counts == self._tcp_counts
        self._wants_list = has_candidate and not is_unchanged
        if not has_candidate:
            self.traffic, self._tcp_counts = Traffic(LASTING / 2), ""


def _key(owner: Owner) -> _Key:
    return owner.job_id, 0 if owner.job_id or not owner.processes else owner.processes[0].pid


def _usages(
    owners: Sequence[Owner], findings: InspectionResult, reply: Reply, jobs: JobsOnNode, now: float
) -> Iterator[tuple[_Key, Usage]]:
    cgroups = {jobs.ids_by_name.get(name): cgroup for (name, _), cgroup in (find_cgroups(reply.files) or {}).items()}
    for owner in owners:
        if not (owner.is_suspect and owner.processes):
            continue
        cgroup, pids = cgroups.get(owner.job_id, JobCgroup()), [process.pid for process in owner.processes]
        cpu_seconds = jobs.cpu_seconds.get(owner.job_id, owner.processes[0].cpu_seconds)
        memory = cgroup.memory_bytes() or sum(
            seen.memory_bytes for pid in pids if (seen := findings.processes.get(pid))
        )
        file_bytes = file_bytes_of(owner.processes, cgroup, reply.files)
        yield _key(owner), Usage(now, cpu_seconds, not jobs.on_gpus.isdisjoint(pids), memory, file_bytes)
