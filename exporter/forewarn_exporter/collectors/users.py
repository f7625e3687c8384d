"""Who uses the CPUs and memory of login nodes, and of machines with no Slurm. Only the top few people get series."""

from collections import defaultdict
from heapq import nlargest
from typing import NamedTuple

from forewarn_common.transport import Reply, Request
from forewarn_exporter.collectors.base import Collector, Context
from forewarn_exporter.metrics import Samples, gauge
from forewarn_exporter.node.processes import FamilyTotal
from forewarn_exporter.node.users import READ_ALL, READ_SLICES, Accounts, parse_accounts
from forewarn_exporter.replies import CollectorError, NotApplicableError, output_of

CPUS = gauge("hpc_node_user_cpus", "CPUs that the user kept busy between the last two reads, outside jobs.", "user")
MEMORY = gauge("hpc_node_user_memory_bytes", "Memory that the user holds outside jobs, without page cache.", "user")
LOGIN = gauge("hpc_node_login_info", "1 if the node is in `exporter.login_nodes`.")

MAX_USERS = 5
MIN_CPUS = 0.05
MIN_BYTES = 16 << 20


class _Usage(NamedTuple):
    cpu_seconds: float
    memory_bytes: int


class _Reading(NamedTuple):
    uptime: float
    is_of_slices: bool
    by_uid: dict[int, _Usage]


class UsersCollector(Collector):
    name = "users"
    is_slow = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._is_login = context.settings.login_nodes.has(context.node, is_local=context.is_local)
        self._has_slurmd = False
        self._names: dict[int, str] = {}
        self.reset()

    def reset(self) -> None:
        self._command = READ_ALL
        self._last: _Reading | None = None
        self._families: dict[int, FamilyTotal] = {}

    def request(self) -> Request:
        return Request() if self._is_compute_node() else Request(files=("/proc/uptime",), commands=(self._command,))

    def collect(self, reply: Reply, samples: Samples) -> None:
        try:
            self._measure(reply, samples)
        except CollectorError as error:
            if not self._is_login:
                raise
            samples.fault = str(error)
        if self._is_login:
            samples.add(LOGIN, 1)

    def _is_compute_node(self) -> bool:
        return not self._is_login and (self._has_slurmd or self.context.node in self.context.cluster.nodes_by_name)

    def _measure(self, reply: Reply, samples: Samples) -> None:
        found = parse_accounts(output_of(reply, self._command)) if self._command in reply.commands else Accounts()
        self._has_slurmd |= any(each.process.name == "slurmd" and each.uid == 0 for each in found.processes)
        if self._command not in reply.commands or self._is_compute_node():
            raise NotApplicableError("this is a compute node")
        self._names |= found.names  # A directory that is away must not turn a name into a number.
        in_slices = _usage_of_slices(found)
        is_of_slices, self._command = bool(in_slices), READ_SLICES if in_slices else READ_ALL
        if not is_of_slices and found.processes and all(each.process.pid != 1 for each in found.processes):
            samples.cannot_see("processes", "other users' processes, as /proc is mounted with hidepid")
            return
        if "/proc/uptime" not in reply.files:
            raise NotApplicableError("there is no /proc/uptime")
        uptime = float(reply.files["/proc/uptime"].split()[0])
        # With the last slice gone, this reply has no processes either.
        is_of_slices |= not found.processes
        before, self._last = self._last, _Reading(uptime, is_of_slices, in_slices or self._usage_of_processes(found))
        self._add(before, self._last, samples)

    def _usage_of_processes(self, found: Accounts) -> dict[int, _Usage]:
        by_uid, jobs, usage = defaultdict(list), self.context.jobs, {}
        for each in found.processes:
            if found.is_person(each.uid) and not (jobs and jobs.has(each.process.pid)):
                by_uid[each.uid].append(each)
        self._families = {uid: self._families.get(uid) or FamilyTotal() for uid in by_uid}
        everybody = sum(each.memory_bytes for each in found.processes)
        for uid, own in by_uid.items():
            used = {p.pid: (p.parent, p.cpu_seconds + p.children_cpu_seconds) for p, _, _ in own}
            usage[uid] = _Usage(self._families[uid].update(used), found.memory_of(own, everybody))
        return usage

    def _add(self, before: _Reading | None, now: _Reading, samples: Samples) -> None:
        cpus: dict[int, float] = {}
        if before and before.is_of_slices == now.is_of_slices and before.uptime < now.uptime:
            for uid, usage in now.by_uid.items():
                earlier = before.by_uid[uid].cpu_seconds if uid in before.by_uid else 0
                cpus[uid] = round((usage.cpu_seconds - earlier) / (now.uptime - before.uptime), 2)
        else:
            samples.pending.append("")
        memory: dict[int, float] = {uid: usage.memory_bytes for uid, usage in now.by_uid.items()}
        for metric, amounts, least in ((CPUS, cpus, MIN_CPUS), (MEMORY, memory, MIN_BYTES)):
            for uid in nlargest(MAX_USERS, amounts, key=amounts.__getitem__):
                if amounts[uid] >= least:
                    samples.add(metric, amounts[uid], self._names.get(uid, str(uid)))


def _usage_of_slices(found: Accounts) -> dict[int, _Usage]:
    """Return nothing unless systemd accounts for both CPU and memory, which older releases do not."""
    read = {uid: (each.cpu_seconds(), each.memory_bytes()) for uid, each in found.slices.items()}
    return {
        uid: _Usage(seconds, memory)
        for uid, (seconds, memory) in read.items()
        if found.is_person(uid) and seconds is not None and memory is not None
    }
