"""The synthetic jobs: what each asks for and has used at any moment, and the ordinary users who submit them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.steps import Step, with_steps

MINUTE, HOUR, DAY = 60, 3600, 86400
MB, GIB = 10**6, 1 << 30
GPU_MEMORY = 40 * GIB

_EXITS = {"FAILED": (1, 0), "OUT_OF_MEMORY": (0, 125)}

HISTORY = 28 * DAY
CALM = 3 * HOUR
"""From this long before the start, only a fault makes a job fail."""
CONGESTED = 50 * MB
"""Jobs that write more than this to the network each second wait for it, and often fail."""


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
    dependency: str = ""

    @property
    def program(self) -> str:
        return self.command[0].rpartition("/")[2]

    def pace(self, age: float) -> float:
        return 1 + self.sway * math.sin(math.tau * age / self.period)

    def used(self, age: float) -> Counters:
        progress = age + self.sway * self.period / math.tau * (1 - math.cos(math.tau * age / self.period))
        return Counters(*[rate * progress for rate in self.rates])

    def virtual_bytes(self, age: float) -> int:
        return self.memory_bytes(age) + 2**30

    def memory_bytes(self, age: float) -> int:
        first, last = self.memory
        is_killed = self.ending == "OUT_OF_MEMORY" and age >= self.duration
        return int(
            (self.request.memory_bytes or 0) * (1 if is_killed else first + (last - first) * age / self.duration)
        )


@dataclass(frozen=True)
class ScheduledJob:
    job_id: int
    work: Work
    node: str
    start: int
    end: int
    ending: str
    before: Counters
    """What earlier jobs have used on its node."""
    suspension: range = range(0)
    """The seconds in which it was suspended. Only its record allows for them, so they must be long past."""

    @property
    def elapsed(self) -> int:
        return self.end - self.start - len(self.suspension)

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
        age, (exit_code, signal) = self.elapsed, _EXITS.get(self.ending, (0, 0))
        job = job._replace(
            state=self.ending,
            end=self.end,
            exit_code=exit_code,
            signal=signal,
            failed_node=self.node if self.ending == "NODE_FAIL" else None,
            cpu_seconds=round(self.work.used(age).cpu_seconds),
            elapsed=age,
            unix_group="students" if job.account in ("course", "workshop") else "staff",
            executables=(self.work.program,),
        )
        return with_steps(job, [self.batch_step()])

    def batch_step(self) -> Step:
        """Return its only step, as sacct has it after the end."""
        work, age = self.work, self.elapsed
        used, gpus = work.used(age), work.request.gpus
        step = Step("batch", self.ending, self.start, self.end, work.memory_bytes(age), 1, work.request.cpus, 1)
        return step._replace(
            read=int(used.read),
            written=int(used.local + used.network),
            gpu_percent=round(100 * gpus * work.gpu_use * (1 + work.sway)),
            gpu_memory=int(gpus * work.gpu_use * GPU_MEMORY),
        )


def request(submit: int, user: str, account: str, name: str, cpus: int, gib: int, limit: int, gpus: int = 0) -> Job:
    job = Job(0, submit, "PENDING", user, account, "gpu" if gpus else "batch", "normal", name, reason="Resources")
    job = job._replace(eligible=submit, time_limit=limit, cpus=cpus, memory_bytes=gib * GIB, node_count=1, gpus=gpus)
    return job._replace(requested_cpus=cpus, requested_memory_bytes=gib * GIB, requested_nodes=1)


class User(NamedTuple):
    name: str
    account: str
    job_name: str
    program: str
    per_day: float
    hours: float
    cpus: int
    gib: float
    writes: float
    """MB a second."""
    skill: tuple[float, float]
    """From 0 to 1, when the history begins and when it ends. It decides how well requests fit, and where writes go."""
    gpus: int = 0
    tasks: int = 1


USERS = (
    User("user01", "course", "heat_2d", "heat", 7, 1.0, 8, 4, 20, (0.1, 0.9)),
    User("user02", "course", "nbody", "nbody", 6, 1.2, 16, 3, 4, (0.25, 0.8)),
    User("user03", "course", "monte_carlo", "python3", 6, 1.0, 16, 2, 2, (0.15, 0.15)),
    User("user04", "course", "wave_solver", "wave", 6, 1.5, 8, 5, 12, (0.85, 0.25)),
    User("user05", "physics", "lattice", "lattice", 9, 5.0, 32, 40, 8, (0.95, 0.95)),
    User("user06", "physics", "turbulence", "flow", 10, 2.5, 16, 24, 190, (0.45, 0.4)),
    User("user07", "physics", "sweep", "sweep", 2.5, 0.7, 8, 6, 3, (0.7, 0.75), tasks=8),
    User("user08", "biology", "assemble", "assembler", 9, 2.5, 16, 30, 150, (0.6, 0.3)),
    User("user09", "biology", "align", "aligner", 10, 3.0, 16, 20, 110, (0.9, 0.9)),
    User("user10", "biology", "fold", "python3", 8, 3.5, 8, 24, 6, (0.85, 0.9), gpus=2),
    User("user11", "chemistry", "train_potential", "python3", 8, 3.5, 8, 10, 15, (0.2, 0.65), gpus=1),
    User("user12", "chemistry", "dynamics", "md", 12, 4.0, 32, 12, 25, (0.8, 0.8)),
    User("user13", "chemistry", "relax", "relax", 6, 2.0, 8, 10, 5, (0.7, 0.7)),
    # They all keep a template's request, so theirs are the jobs that `export community` may show.
    *(User(f"user{n}", "workshop", "example", "python3", 1.5, 0.5, 8, 3, 2, (0.6, 0.6)) for n in range(15, 21)),
)


def submissions(user: User, start: int) -> Iterator[Work]:
    """Yield all of a user's jobs, without end. They are the same in every demo."""
    random, submit = Random(user.name), start - HISTORY
    while True:
        submit += 1 + int(random.expovariate(user.per_day / DAY))
        first, last = user.skill
        skill = first + (last - first) * min(1 + (submit - start) / HISTORY, 1)
        for work in planned(user, submit, skill, random):
            failed = _failed(work, skill, random)
            yield failed if failed and submit + failed.duration < start - CALM else work


def planned(user: User, submit: int, skill: float, random: Random) -> Iterator[Work]:
    """Yield the job, or the array's tasks, of one sound submission."""
    for task in range(user.tasks):
        work = _planned(user, submit, skill, random)
        yield replace(work, request=work.request._replace(array_tasks=str(task))) if user.tasks > 1 else work


def _planned(user: User, submit: int, skill: float, random: Random) -> Work:
    def around(value: float, spread: float) -> float:
        return value * random.uniform(1 - spread, 1 + spread)

    gib = min(2 * math.ceil(user.gib / (0.05 + 0.7 * skill) / 2), 120)
    limit = 30 * MINUTE * math.ceil(2 * user.hours / (0.04 + 0.62 * skill))
    writes, network_share = around(user.writes * MB, 0.8), min(around(1 - skill, 0.6), 1)
    network = writes * network_share
    io_wait = min(around(network / (350 * MB) if network > CONGESTED else 0.005 + writes / (4000 * MB), 0.3), 0.4)
    busy = user.cpus * min(around(0.12 + 0.85 * skill, 0.12), 0.95) * (1 - io_wait)
    memory = around(user.gib / gib, 0.15)
    return Work(
        request(submit, user.name, user.account, user.job_name, user.cpus, gib, limit, user.gpus),
        (f"/home/{user.name}/bin/{user.program}", "input.dat"),
        int(around(user.hours * HOUR, 0.3)),
        "COMPLETED",
        Counters(busy, io_wait, around(writes, 0.5), writes - network, network),
        (0.98 * memory, memory),
        min(around(0.12 + 0.85 * skill, 0.15), 0.95) if user.gpus else 0,
        period=around(11 * MINUTE, 0.5),
    )


def _failed(work: Work, skill: float, random: Random) -> Work | None:
    is_congested = work.rates.network > CONGESTED
    if random.random() > (0.55 if is_congested else 0.03 + 0.12 * (1 - skill)):
        return None
    weights = (6, 3, 0, 0) if is_congested else (5, 1, 2, 2)
    (ending,) = random.choices(("FAILED", "TIMEOUT", "OUT_OF_MEMORY", "CANCELLED"), weights)
    if ending == "TIMEOUT":
        return replace(work, ending=ending, duration=int(work.request.time_limit or 0))
    return replace(work, ending=ending, duration=int(work.duration * random.uniform(0.1, 0.9)))
