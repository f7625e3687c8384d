"""What can happen in a drill. A new kind of event is one class here."""

import re
from abc import abstractmethod
from itertools import cycle
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field, PlainValidator

from drills.clock import START
from drills.cluster import INFINIBAND_PORT, Answer, Cluster, Quirk, Reservation
from forewarn_common.config.schema import Duration, Section
from forewarn_common.durations import format_duration
from forewarn_common.problems import BadValueError, suggest
from forewarn_common.slurm.hostlist import count_hosts, expand_hostlist
from forewarn_common.text import counted
from forewarn_common.transport import CommandResult, TransportError
from forewarn_insights.demo.workload import HOUR, MB, MINUTE, Counters, Work, request

Hostlist = Annotated[str, AfterValidator(lambda text: expand_hostlist(text) and text)]
Service = Literal["slurmctld", "exporter", "alerter", "prometheus"]


class Event(Section):
    at: Duration = 0

    @abstractmethod
    def happen(self, cluster: Cluster) -> None: ...

    @abstractmethod
    def words(self) -> str:
        """Say what happens, for the docs, as the rest of a sentence that starts with the time."""


class _OnNodes(Event):
    nodes: Hostlist

    def subject(self, singular: str, plural: str) -> str:
        count = count_hosts(self.nodes)
        return f"{self.nodes} {singular}" if count == 1 else f"{count:,} nodes {plural}"

    def give(self, cluster: Cluster, quirk: Quirk) -> None:
        for node in cluster.named(self.nodes):
            node.quirks[type(self).__name__] = quirk


class NodesDie(_OnNodes):
    what: Literal["nodes lose power"]

    def happen(self, cluster: Cluster) -> None:
        for node in cluster.named(self.nodes):
            node.dead_since = cluster.now

    def words(self) -> str:
        return self.subject("loses power", "lose power")


class NodesReturn(_OnNodes):
    what: Literal["nodes return"]

    def happen(self, cluster: Cluster) -> None:
        for node in cluster.named(self.nodes):
            node.resume(cluster.now)
            node.quirks.clear()

    def words(self) -> str:
        return self.subject("is back in service", "are back in service")


class NodesDrained(_OnNodes):
    what: Literal["nodes are drained"]
    reason: str
    ago: Duration = 0

    def happen(self, cluster: Cluster) -> None:
        for node in cluster.named(self.nodes):
            node.take_out(self.reason, cluster.now - int(self.ago), "drain")

    def words(self) -> str:
        done = self.subject("has been", "have been") if self.ago else self.subject("is", "are")
        return f'{done} drained as "{self.reason}"' + f" for {format_duration(self.ago)}" * bool(self.ago)


class NodesReboot(_OnNodes):
    what: Literal["nodes reboot"]

    def happen(self, cluster: Cluster) -> None:
        for node in cluster.named(self.nodes):
            if node.is_on:  # One that is saving power boots anew anyway.
                node.take_out("Reboot ASAP", cluster.now, "drain", "reboot_requested")

    def words(self) -> str:
        return self.subject("is", "are") + " told to reboot when idle"


class NodeFailsJobs(_OnNodes):
    what: Literal["node fails its jobs"]

    def happen(self, cluster: Cluster) -> None:
        for node in cluster.named(self.nodes):
            node.fails_jobs = True

    def words(self) -> str:
        return self.subject("starts", "start") + " to fail every job within seconds"


class Maintenance(_OnNodes):
    what: Literal["maintenance is reserved"]
    start: Duration = Field(alias="from")
    until: Duration

    def happen(self, cluster: Cluster) -> None:
        start, names = START + int(self.start), frozenset(expand_hostlist(self.nodes))
        cluster.reservations.append(Reservation(self.nodes, names, start, START + int(self.until)))
        for node in cluster.named(self.nodes):  # It was announced long ago, so no job is in its way.
            cluster.end_job(node, start - MINUTE, "COMPLETED")

    def words(self) -> str:
        window = f"from {format_duration(self.start)} to {format_duration(self.until)}"
        return f"{self.subject('has', 'have')} a MAINT reservation {window}"


class ReservationsDeleted(Event):
    what: Literal["reservations are deleted"]

    def happen(self, cluster: Cluster) -> None:
        cluster.reservations.clear()

    def words(self) -> str:
        return "the reservation is deleted"


class ServiceSwitched(Event):
    what: Literal["service stops", "service starts"]
    service: Service

    def happen(self, cluster: Cluster) -> None:
        (cluster.stopped.add if self.what == "service stops" else cluster.stopped.remove)(self.service)

    def words(self) -> str:
        name = {"slurmctld": "slurmctld", "prometheus": "Prometheus"}.get(self.service, f"the {self.service}")
        return self.what.replace("service", name)


class PrometheusSlows(Event):
    what: Literal["prometheus slows down"]
    to: Duration

    def happen(self, cluster: Cluster) -> None:
        cluster.query_seconds = self.to

    def words(self) -> str:
        return f"Prometheus starts to take {format_duration(self.to)} for each query"


class PrometheusLacksSeries(Event):
    what: Literal["prometheus answers in part", "prometheus answers in full"]

    def happen(self, cluster: Cluster) -> None:
        cluster.lacks_series = self.what.endswith("part")

    def words(self) -> str:
        if self.what.endswith("part"):
            return "Prometheus starts to leave the file systems out of its answers, with a warning"
        return "Prometheus answers in full again"


class SshBreaks(Event):
    what: Literal["ssh breaks"]

    def happen(self, cluster: Cluster) -> None:
        def refuse(answer: Answer, now: float) -> None:
            raise TransportError("the host accepts none of our keys")

        for node in cluster.nodes.values():
            node.quirks["ssh"] = refuse

    def words(self) -> str:
        return "the compute nodes stop accepting the monitor's SSH key"


class MountFills(Event):
    what: Literal["mount fills"]
    mount: str
    percent: float
    full_in: Duration = 0

    def happen(self, cluster: Cluster) -> None:
        since, share = cluster.now, self.percent / 100
        rate = (1 - share) / self.full_in if self.full_in else 0
        cluster.mounts[self.mount].fullness = lambda now: min(share + rate * (now - since), 1)

    def words(self) -> str:
        pace = f", at a pace that fills it in {format_duration(self.full_in)}" if self.full_in else ""
        return f"{self.mount} is {self.percent:g}% full{pace}"


class MountHangs(Event):
    what: Literal["mount hangs", "mount answers again"]
    mount: str

    def happen(self, cluster: Cluster) -> None:
        cluster.mounts[self.mount].is_hung = self.what == "mount hangs"

    def words(self) -> str:
        return self.what.replace("mount", self.mount)


class FilesSay(_OnNodes):
    """For any state of a node that a few constant files show."""

    what: Literal["files say"]
    that: str
    files: dict[str, str]

    def happen(self, cluster: Cluster) -> None:
        for node in cluster.named(self.nodes):
            node.quirks[self.that] = lambda answer, _: answer.files.update(self.files)

    def words(self) -> str:
        return f"on {self.nodes}, {self.that}"


class CommandSays(Event):
    """For a command that fails, or keeps giving one answer. With no `nodes`, it is one of Slurm's."""

    what: Literal["command says"]
    that: str
    nodes: Hostlist | None = None
    command: str
    """Words that are all in it."""
    status: int = 0
    output: str = ""
    error: str = ""

    def happen(self, cluster: Cluster) -> None:
        def say(answer: Answer, now: float) -> None:
            for command in answer.commands:
                if set(self.command.split()) <= set(command.argv):
                    answer.commands[command] = CommandResult(self.status, self.output, self.error)

        for quirks in [node.quirks for node in cluster.named(self.nodes)] if self.nodes else [cluster.slurm_quirks]:
            quirks[self.command] = say

    def words(self) -> str:
        return f"on {self.nodes}, {self.that}" if self.nodes else self.that


class CgroupsNamedBySluid(_OnNodes):
    what: Literal["cgroups are named by sluid"]

    def happen(self, cluster: Cluster) -> None:
        def rename(answer: Answer, now: float) -> None:
            for path in list(answer.files):
                if match := re.fullmatch(r"(.*)/job_(\d+)/(.*)", path):
                    answer.files[f"{match[1]}/s{match[2]:0>13}/{match[3]}"] = answer.files.pop(path)

        self.give(cluster, rename)

    def words(self) -> str:
        return "the jobs' cgroups are named by SLUID, as in Slurm 26.05"


class IoWaitSlipsBack(_OnNodes):
    what: Literal["iowait slips back"]

    def happen(self, cluster: Cluster) -> None:
        def slip(answer: Answer, now: float) -> None:
            fields = answer.files["/proc/stat"].split(" ", 7)
            fields[6] = str(int(fields[6]) + 90_000_000 - 40 * (now // MINUTE % 4 == 0))
            answer.files["/proc/stat"] = " ".join(fields)

        self.give(cluster, slip)

    def words(self) -> str:
        return f"on {self.nodes}, the kernel's count of iowait starts to slip back every four minutes"


class InfinibandCounts(_OnNodes):
    what: Literal["infiniband counts"]
    counter: str
    per_hour: int
    maximum: int

    def happen(self, cluster: Cluster) -> None:
        since = cluster.now

        def count(answer: Answer, now: float) -> None:
            errors = min(int((now - since) * self.per_hour / HOUR), self.maximum)
            answer.files[f"{INFINIBAND_PORT}/counters/{self.counter}"] = f"{errors}\n"

        self.give(cluster, count)

    def words(self) -> str:
        pace = f"{self.per_hour:,} an hour, up to its maximum of {self.maximum:,}"
        return f"on {self.nodes}, InfiniBand's `{self.counter}` starts to count {pace}"


class JobsSubmitted(Event):
    what: Literal["jobs are submitted"]
    that: str
    user: Hostlist
    """Several take turns."""
    nodes: Hostlist
    """Where they may run."""
    count: int = 1
    as_array: bool = False
    name: str = "solve"
    command: str = "/opt/bin/solver input.dat"
    runs: Duration
    ends: str = "COMPLETED"
    mem: int = 8192
    """In MiB, like `uses`."""
    uses: tuple[int, int] = (4096, 4096)
    """At its start and at its end."""
    only_computes: bool = False
    sockets: tuple[tuple[str, str], ...] = ()

    def happen(self, cluster: Cluster) -> None:
        nodes = cluster.named(self.nodes)
        job = request(cluster.now, "", "chemistry", self.name, 32, 0, 4 * HOUR)
        job = job._replace(partition=nodes[0].partition, memory_bytes=self.mem << 20)
        rates = Counters(31.9) if self.only_computes else Counters(27, 0.005, MB, 4 * MB, MB)
        memory, sway = (self.uses[0] / self.mem, self.uses[1] / self.mem), 0 if self.only_computes else 0.04
        for task, user in zip(range(self.count), cycle(expand_hostlist(self.user))):
            job = job._replace(user=user, array_tasks=str(task) if self.as_array else "")
            command = tuple(self.command.split())
            work = Work(job, command, int(self.runs), self.ends, rates, memory, sway=sway, sockets=self.sockets)
            cluster.submit(work, nodes)

    def words(self) -> str:
        jobs = f"an array of {self.count} tasks" if self.as_array else counted(self.count, "job")
        users = count_hosts(self.user)
        who = f"{self.user} submits" if users == 1 else f"{users} users submit"
        return f"{who} {'a job' if self.count == 1 else jobs} that {self.that}"


def _kinds(base: type[Event]) -> dict[str, type[Event]]:
    own = get_args(base.model_fields["what"].annotation) if "what" in base.model_fields else ()
    return dict.fromkeys(own, base) | {what: k for sub in base.__subclasses__() for what, k in _kinds(sub).items()}


def _event(value: object) -> Event:
    kinds, what = _kinds(Event), str(value.get("what", "") if isinstance(value, dict) else "")  # type: ignore[type-abstract]
    if what not in kinds:
        raise BadValueError(f"`what: {what}` is no kind of event", suggest(what, kinds))
    return kinds[what].model_validate(value)


AnyEvent = Annotated[Event, PlainValidator(_event)]
