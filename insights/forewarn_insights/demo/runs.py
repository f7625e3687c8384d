"""One synthetic job: what it asks for, and what it has used at each moment."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.steps import Step, with_steps

MINUTE, HOUR, DAY = 60, 3600, 86400
MB, GIB = 10**6, 1 << 30
GPU_MEMORY = 40 * GIB

_EXITS = {"FAILED": (1, 0), "OUT_OF_MEMORY": (0, 125)}


class Counters(NamedTuple):
    cpu_seconds: float = 0
    io_wait_seconds: float = 0
    """For each of the node's CPUs."""
    read: float = 0
    local: float = 0
    network: float = 0

    def plus(self, other: "Counters") -> "Counters":
        return Counters(*map(sum, zip(self, other, strict=True)))


@dataclass(frozen=True)
class Work:
    """A job as it is submitted, with the way it will go unless its node fails."""

    request: Job
    command: tuple[str, ...]
    duration: int
    ending: str
    rates: Counters
    """A second's worth, on average."""
    memory: tuple[float, float]
    """Shares of its limit, at its start and at its end."""
    gpu_use: float = 0
    sway: float = 0.04
    """The share by which its pace swings."""
    period: float = 11 * MINUTE
    sockets: tuple[tuple[str, str], ...] = ()
    """Each one's own address and port, and its peer's. One that listens has no peer."""

    @property
    def program(self) -> str:
        return self.command[0].rpartition("/")[2]

    def pace(self, age: float) -> float:
        return 1 + self.sway * math.sin(math.tau * age / self.period)

    def used(self, age: float) -> Counters:
        progress = age + self.sway * self.period / math.tau * (1 - math.cos(math.tau * age / self.period))
        return Counters(*[rate * progress for rate in self.rates])

    def memory_bytes(self, age: float) -> int:
        first, last = self.memory
        is_killed = self.ending == "OUT_OF_MEMORY" and age >= self.duration
        return int(
            (self.request.memory_bytes or 0) * (1 if is_killed else first + (last - first) * age / self.duration)
        )


@dataclass(frozen=True)
class Run:
    job_id: int
    work: Work
    node: str
    start: int
    end: int
    ending: str
    before: Counters
    """What earlier jobs have used on its node."""

    def node_counters(self, now: float) -> Counters:
        return self.before.plus(self.work.used(min(now, self.end) - self.start))

    def record(self, now: float) -> Job:
        """Return what Slurm knows of it at this time."""
        job = self.work.request._replace(job_id=self.job_id)
        if job.array_tasks:
            job = job._replace(array_job_id=self.job_id - int(job.array_tasks))
        if now < self.start:
            return job
        job = job._replace(state="RUNNING", start=self.start, nodes=self.node, reason="")
        if now < self.end:
            return job
        age, (exit_code, signal) = self.end - self.start, _EXITS.get(self.ending, (0, 0))
        job = job._replace(
            state=self.ending,
            end=self.end,
            exit_code=exit_code,
            signal=signal,
            cpu_seconds=round(self.work.used(age).cpu_seconds),
            elapsed=age,
            executables=(self.work.program,),
        )
        batch = Step("batch", self.ending, self.start, self.end, self.work.memory_bytes(age), 1, job.cpus, 1)
        return with_steps(job, [batch])


def request(submit: int, user: str, account: str, name: str, cpus: int, gib: int, limit: int, gpus: int = 0) -> Job:
    job = Job(0, submit, "PENDING", user, account, "gpu" if gpus else "batch", "normal", name, reason="Resources")
    job = job._replace(eligible=submit, time_limit=limit, cpus=cpus, memory_bytes=gib * GIB, node_count=1, gpus=gpus)
    return job._replace(requested_cpus=cpus, requested_memory_bytes=gib * GIB, requested_nodes=1)
