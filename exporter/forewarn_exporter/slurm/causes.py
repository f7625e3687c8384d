"""Working out why each job waits, from Slurm's reason and the facts behind it, and where it stands in the queue."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import NamedTuple

from forewarn_common.slurm import reasons
from forewarn_common.slurm.hostlist import fold_hosts, hosts_in
from forewarn_common.slurm.jobs import Job, count_tasks
from forewarn_common.slurm.values import parse_time
from forewarn_common.slurm.waits import Cause, Reservation
from forewarn_common.text import shorten
from forewarn_exporter.slurm.limits import Limits, Usage, parse_amounts
from forewarn_exporter.slurm.partition_fit import Partition
from forewarn_exporter.slurm.queue import JobRequest, QueueRow
from forewarn_exporter.slurm.scontrol import SlurmNode

Entities = Mapping[str, Mapping[str, str]]

_MISFITS = ("PartitionTimeLimit", "PartitionNodeLimit", "PartitionConfig", "BadConstraints", "MaxMemPerLimit")
_OWNER = attrgetter("user", "account", "qos")


@dataclass(frozen=True)
class Policy:
    """The facts that change slowly. What could not be read is left empty."""

    private_data: Sequence[str] = ("jobs", "reservations", "usage")
    """What `PrivateData` hides from users. Whoever reads it may see more, and must not pass that on."""
    partitions: Entities = field(default_factory=dict)
    reservations: Entities = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)


class Standing(NamedTuple):
    """A waiting job, with the fields of its `Wait`."""

    job: Job
    cause: Cause
    ahead: int | None
    estimate: int | None
    used: float | None


def standings(
    pending: Iterable[QueueRow], policy: Policy, nodes: Sequence[SlurmNode], now: float
) -> Iterator[Standing]:
    """Yield the jobs in the order of their priority."""
    finder, shows_places = _CauseFinder(policy, nodes, now), "jobs" not in policy.private_data
    # Thousands of jobs ask for the same.
    known: dict[object, tuple[Cause, float | None]] = {}
    queues: dict[tuple[str, str], dict[tuple[str, str] | None, int]] = defaultdict(lambda: defaultdict(int))
    for row in sorted(sorted(pending, key=attrgetter("job.job_id")), key=attrgetter("priority"), reverse=True):
        job, request, estimate = row.job, row.request, row.estimate
        key = request, job.partition, job.time_limit, reasons.limit_kind(request.reason) and _OWNER(job)
        if (found := known.get(key)) is None:
            cause, used = finder.find(job, request)
            found = known[key] = _interned(cause), used
        cause, used = found
        if cause.reason == "BeginTime":
            cause = replace(cause, begin=job.eligible or estimate)
        if cause.can_never_start or cause.reason in reasons.NOT_ELIGIBLE:
            yield Standing(job, cause, None, None, used)
            continue
        # A job that something else holds back is ahead only of its owner's others that are held back alike.
        line = None if cause.reason in reasons.COMPETING else (job.user, cause.reason)
        ahead, tasks = None, 1 if not job.array_tasks or job.array_tasks.isdecimal() else _tasks_at_once(job)
        for name in job.partition.split(",") if shows_places else ():
            queue = queues[name, request.reservation]
            place = queue[None] + queue[line] if line else queue[None]
            queue[line] += tasks
            if ahead is None or place < ahead:
                ahead = place
        yield Standing(job, cause, ahead, estimate, used)


@lru_cache(maxsize=4096)
def _interned(cause: Cause) -> Cause:
    """Return the same object as at the last poll, since comparing the fields for each job is slow."""
    return cause


def _tasks_at_once(job: Job) -> int:
    throttle = job.array_tasks.partition("%")[2]
    return min(count_tasks(job), int(throttle)) if throttle.isdecimal() else count_tasks(job)


class _CauseFinder:
    def __init__(self, policy: Policy, nodes: Sequence[SlurmNode], now: float) -> None:
        self._policy, self._nodes, self._now = policy, nodes, now
        self._partitions: dict[str, Partition] = {}
        self._splits: dict[tuple[str, frozenset[str]], tuple[str, int]] = {}

    def find(self, job: Job, request: JobRequest) -> tuple[Cause, float | None]:
        """Return the cause, and how much of its limit is in use."""
        reason = reasons.reason_code(request.reason)
        is_final = reasons.is_final(reason, job.partition)
        if reason.startswith("Dependency"):
            return Cause(reason, is_final, dependency=request.dependency), None
        cause = Cause(reason, is_final)
        if kind := reasons.limit_kind(reason):
            return self._with_limit(cause, kind, job, request)
        if reason in _MISFITS:
            return self._with_misfit(cause, job, request), None
        if reason == "Licenses":
            return replace(cause, licenses=request.licenses), None
        if reason.startswith("Reservation") and request.reservation:
            own = next((each for each, _ in self._reservations if each.name == request.reservation), None)
            return replace(cause, reservation=replace(own or Reservation(request.reservation), is_own=True)), None
        if reason in reasons.LACKS_NODES:
            cause = replace(cause, required_nodes=request.nodes, unavailable_nodes=self._unavailable(job, request))
        if reason in reasons.COMPETING and not cause.unavailable_nodes:
            cause = replace(cause, reservation=self._reservation_in_the_way(reason, job, request))
        return cause, None

    def _with_limit(
        self, cause: Cause, kind: reasons.LimitKind, job: Job, request: JobRequest
    ) -> tuple[Cause, float | None]:
        of_partitions = (self._policy.partitions.get(name, {}).get("QoS", "") for name in job.partition.split(","))
        try:
            limits = self._policy.limits.of_job(job, parse_amounts(request.tres), kind, (*of_partitions, job.qos))
        except ValueError:
            limits = []
        if not (reached := [each for each in limits if each.is_in_the_way]):
            # Slurm keeps its reason for a while after the job's time limit has been lowered.
            is_mended = bool(limits) and kind.resource == "time"
            return replace(cause, can_never_start=cause.can_never_start and not is_mended), None
        # Every association above a job applies to it, but one QoS overrides another.
        usage = (min if kind.is_qos else max)(reached, key=_is_beyond_reach)
        is_final = _is_beyond_reach(usage) and "," not in job.partition
        is_own = usage.limit.set_on == "user" or kind.per == "user"
        used = usage.used if is_own or not {"jobs", "usage"} & set(self._policy.private_data) else None
        return replace(cause, can_never_start=is_final, limit=usage.limit), used

    def _with_misfit(self, cause: Cause, job: Job, request: JobRequest) -> Cause:
        names = job.partition.split(",")
        cause = replace(cause, features=request.features, required_nodes=request.nodes)
        # Slurm may let a job pass the partition's time limit, as for its QoS or its --time-min.
        judged = job if cause.reason == "PartitionTimeLimit" else job._replace(time_limit=None)
        misfits = [self._partition(name).misfit(judged, request) for name in names]
        if not all(misfits):
            is_mended = cause.reason == "PartitionTimeLimit" and job.time_limit and names[0] in self._policy.partitions
            return replace(cause, can_never_start=cause.can_never_start and not is_mended)
        others = (name for name in self._policy.partitions if name not in names)
        other = next((name for name in others if self._partition(name).would_take(job, request)), "")
        return replace(cause, can_never_start=True, limit=misfits[0], other_partition=other)

    def _partition(self, name: str) -> Partition:
        if name not in self._partitions:
            self._partitions[name] = Partition(name, self._policy.partitions.get(name, {}), self._nodes)
        return self._partitions[name]

    def _unavailable(self, job: Job, request: JobRequest) -> str:
        """Name the nodes out of service, if the job cannot do without. Slurm's own list has every node that is down."""
        if required := self._out_of_service.intersection(hosts_in(request.nodes)):
            return fold_hosts(required)
        down, up = self._split(job.partition, self._out_of_service)
        is_maintenance = request.reason == reasons.MAINTENANCE
        return down if up < (job.node_count or 1) and not is_maintenance else ""

    @cached_property
    def _out_of_service(self) -> frozenset[str]:
        faults = {"down", "drain", "fail", "not_responding"}
        return frozenset(node.name for node in self._nodes if not faults.isdisjoint((node.state, *node.flags)))

    def _reservation_in_the_way(self, reason: str, job: Job, request: JobRequest) -> Reservation | None:
        """Return the first that the job would run into, and that leaves it too few nodes."""
        if request.reservation or "reservations" in self._policy.private_data:
            return None
        for reservation, nodes in self._reservations:
            if job.time_limit and (reservation.start or 0) >= self._now + job.time_limit:
                break
            inside, outside = self._split(job.partition, nodes)
            is_blocked = outside < (job.node_count or 1) or not nodes.isdisjoint(hosts_in(request.nodes))
            if reason == reasons.MAINTENANCE:
                is_cause = reservation.is_maintenance
            else:
                is_cause = is_blocked and (reservation.is_maintenance or reason in reasons.LACKS_NODES)
            if inside and is_cause:
                return reservation
        return None

    def _split(self, partitions: str, taken: frozenset[str]) -> tuple[str, int]:
        """Return which nodes of these partitions are taken, and how many are not."""
        if (partitions, taken) not in self._splits:
            nodes = frozenset().union(*(self._partition(name).nodes for name in partitions.split(",")))
            self._splits[partitions, taken] = shorten(fold_hosts(nodes & taken)), len(nodes - taken)
        return self._splits[partitions, taken]

    @cached_property
    def _reservations(self) -> list[tuple[Reservation, frozenset[str]]]:
        return sorted(self._read_reservations(), key=lambda each: each[0].start or 0)

    def _read_reservations(self) -> Iterator[tuple[Reservation, frozenset[str]]]:
        for name, fields in self._policy.reservations.items():
            with suppress(KeyError, ValueError):
                flags = fields["Flags"].split(",")
                start, end = parse_time(fields["StartTime"]), parse_time(fields["EndTime"])
                # A floating reservation is always about to start, and never does.
                if start and end and end > self._now and "TIME_FLOAT" not in flags:
                    yield Reservation(name, start, end, "MAINT" in flags), frozenset(hosts_in(fields["Nodes"]))


def _is_beyond_reach(usage: Usage) -> bool:
    """Administrators pause an account or a QoS by allowing it no jobs, CPUs or nodes at all."""
    limit = usage.limit
    return usage.is_too_large and not (limit.allowed == 0 and limit.resource in ("jobs", "cpu", "node"))
