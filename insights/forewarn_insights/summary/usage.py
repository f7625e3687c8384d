"""What a cluster's jobs held, wasted and waited in a period. The hours are counted as `forewarn report` counts them."""

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.store.usage import JobRecord
from forewarn_common.config.applications import Patterns
from forewarn_common.slurm.jobs import Job, count_tasks
from forewarn_insights.efficiency.facts import was_clusters_fault
from forewarn_insights.efficiency.report import Hours, ReportSettings, Run, is_own_failure, run_of
from forewarn_insights.efficiency.scores import Score, cpu_and_gpu_use
from forewarn_insights.summary.periods import Span

K = TypeVar("K", bound=Hashable)

SIZES = {1: "1 node", 7: "2 to 7 nodes", 63: "8 to 63 nodes", 511: "64 to 511 nodes", 4095: "512 to 4,095 nodes"}
LARGEST = "4,096 nodes or more"
EARLY = 0.25
"""A job that completes within this share of its time limit asked for far too long."""
_LONG_LIMIT = 3600
_PEAK = 0.95
_HELPERS = re.compile(r"(ba|da|z|k|c|tc)?sh|slurm.*|srun|mpi(run|exec).*|hydra.*|orted|prted|sleep|tee|time|env")
# Only a number that is set apart is dropped, as `cp2k` and `g16` are names.
_NUMBERING = re.compile(r"(?:[-_.]+[0-9]+)+$")


@dataclass(slots=True)
class Totals:
    jobs: int = 0
    ended: int = 0
    cores: Hours = field(default_factory=Hours)
    gpus: Hours = field(default_factory=Hours)
    early: int = 0
    """Jobs that completed long before their time limit."""
    early_hours: float = 0

    def merge(self, other: "Totals") -> None:
        self.jobs += other.jobs
        self.ended += other.ended
        self.early += other.early
        self.early_hours += other.early_hours
        self.cores.merge(other.cores)
        self.gpus.merge(other.gpus)


@dataclass(slots=True)
class Application:
    """The jobs of one application that started. It is small, since every job may have a name of its own."""

    jobs: int = 0
    judged: int = 0
    """Those that completed or failed within the period. The cancelled and the cluster's victims are neither."""
    failed: int = 0
    cores: Hours = field(default_factory=Hours)
    gpus: Hours | None = None


class Group(NamedTuple):
    """Jobs are summed up by all of these at once, and each table then adds those sums."""

    partition: str
    account: str
    user: str
    outcome: str
    """The state of a job that failed through no fault of the cluster's, `lost`, or else empty."""


class Numbers(Generic[K]):
    """Lists of numbers by key, kept small enough for millions of jobs."""

    def __init__(self) -> None:
        self.by_key: dict[K, array[float]] = defaultdict(lambda: array("d"))

    def of(self, key: K | None = None) -> NDArray[np.float64]:
        """With no key, return those of all."""
        lists = self.by_key.values() if key is None else [self.by_key.get(key, ())]
        return np.concatenate([np.zeros(0), *map(np.asarray, lists)])


class Load:
    """How many cores, or GPUs, were in use over time."""

    def __init__(self, starts: NDArray[np.float64], ends: NDArray[np.float64], held: NDArray[np.float64]) -> None:
        self._times, places = np.unique(np.concatenate([starts, ends]), return_inverse=True)
        in_use = np.cumsum(np.bincount(places, np.concatenate([held, -held]), len(self._times)))
        self._so_far = np.concatenate([[0], np.cumsum(in_use[:-1] * np.diff(self._times))])
        self._in_use = in_use[:-1]

    def peak(self) -> float:
        """Leave out the busiest moments, since one job's record can overlap the next on the same cores."""
        order, seconds = self._in_use.argsort(), np.diff(self._times) * (self._in_use > 0)
        so_far = seconds[order].cumsum()
        return float(self._in_use[order][so_far.searchsorted(_PEAK * so_far[-1])])

    def mean(self, span: Span) -> float | None:
        if not span.seconds:
            return None
        first, last = np.interp(span, self._times, self._so_far) if len(self._times) else (0, 0)
        return max(float(last - first), 0) / span.seconds


class Usage:
    def __init__(self, span: Span, has_users: bool) -> None:
        self.span, self._has_users = span, has_users
        self.groups: dict[Group, Totals] = defaultdict(Totals)
        self.applications: dict[str, Application] = defaultdict(Application)
        self.waits, self.waits_by_size = Numbers[str](), Numbers[str]()
        self._runs = Numbers[str]()
        """By partition, each job's start, end, cores and GPUs."""
        self._loads: dict[tuple[str | None, bool], Load] = {}
        self.first_start = math.inf
        self.knows_eligible = self.knows_nodes = self.knows_cores = False

    def add(self, job: Job, run: Run, seconds: float, outcome: str, use: tuple[Score, Score], application: str) -> None:
        tasks, hours, has_failed = count_tasks(job), (job.cpus or 0) * seconds / 3600, outcome not in ("", "lost")
        totals = self.groups[Group(job.partition, job.account, job.user if self._has_users else "", outcome)]
        totals.jobs += tasks
        totals.cores.add(job, hours, use[0], has_failed=has_failed)
        if job.gpus:
            totals.gpus.add(job, job.gpus * seconds / 3600, use[1], has_failed=has_failed)
        if has_ended := bool(job.end and run.end <= self.span.end):
            totals.ended += tasks
            limit = job.time_limit or 0
            if job.state == "COMPLETED" and _LONG_LIMIT < limit < math.inf and run.seconds < EARLY * limit:
                totals.early += 1
                totals.early_hours += hours
        self.first_start = min(self.first_start, run.start)
        if job.start is None:
            return
        own = self.applications[application]
        own.jobs += 1
        own.cores.add(job, hours, use[0], has_failed=has_failed)
        if job.gpus:
            own.gpus = own.gpus or Hours()
            own.gpus.add(job, job.gpus * seconds / 3600, use[1], has_failed=has_failed)
        if has_ended and (has_failed or job.state == "COMPLETED" or job.is_checkpoint):
            own.judged += 1
            own.failed += has_failed
        self.knows_nodes |= bool(job.nodes)
        self.knows_cores |= job.cpus is not None
        if run.end > run.start:
            share = run.seconds / (run.end - run.start)  # It is under 1 for a job that was suspended.
            start, end = max(run.start, self.span.start), min(run.end, self.span.end)
            self._runs.by_key[job.partition].extend((start, end, (job.cpus or 0) * share, job.gpus * share))
        if job.start >= self.span.start:
            # Slurm makes a job eligible once it is released, its dependencies are met and its begin time has come.
            wait = max(job.start - max(job.eligible or 0, job.submit), 0)
            self.knows_eligible |= job.eligible is not None
            self.waits.by_key[job.partition].append(wait)
            if job.node_count:
                self.waits_by_size.by_key[_size_of(job.node_count)].append(wait)

    def by(self, key: Callable[[Group], K]) -> dict[K, Totals]:
        """A key that no job has gives empty totals."""
        sums: dict[K, Totals] = defaultdict(Totals)
        for group, totals in self.groups.items():
            sums[key(group)].merge(totals)
        return sums

    @cached_property
    def total(self) -> Totals:
        return self.by(lambda _: "")[""]

    @cached_property
    def partitions(self) -> dict[str, Totals]:
        return self.by(lambda group: group.partition)

    @cached_property
    def accounts(self) -> dict[str, Totals]:
        return self.by(lambda group: group.account)

    @cached_property
    def users(self) -> dict[str, Totals]:
        return self.by(lambda group: group.user)

    @cached_property
    def outcomes(self) -> dict[str, Totals]:
        return self.by(lambda group: group.outcome)

    def load(self, partition: str | None = None, *, gpus: bool = False) -> Load:
        """It is kept, so ask only once every job has been added."""
        if (partition, gpus) not in self._loads:
            starts, ends, cores, devices = self._runs.of(partition).reshape(-1, 4).T
            self._loads[partition, gpus] = Load(starts, ends, devices if gpus else cores)
        return self._loads[partition, gpus]

    def runs(self) -> NDArray[np.float64]:
        """Return each job's start and end."""
        return self._runs.of().reshape(-1, 4)[:, :2]


def add_up(
    records: Iterable[JobRecord], usages: Sequence[Usage], settings: ReportSettings, patterns: Patterns, now: float
) -> set[str]:
    """Add each job to the periods that it touches, and return the jobs' lists of nodes."""
    application_of = lru_cache(1 << 14)(lambda name, programs: _application_of(name, programs, patterns))
    node_lists = set()
    for record, programs in _with_programs(records):
        job, run, use = record.job, run_of(record.job, settings, now), cpu_and_gpu_use(record)
        outcome = "lost" if was_clusters_fault(job) else job.state if is_own_failure(job, settings) else ""
        node_lists.add(job.nodes)
        for usage in usages:
            if (seconds := run.seconds_within(*usage.span)) is not None:
                usage.add(job, run, seconds, outcome, use, application_of(job.name, programs))
    return node_lists


def _with_programs(records: Iterable[JobRecord]) -> Iterator[tuple[JobRecord, tuple[str, ...]]]:
    """A job's programs are stored at its end. Until then it goes by those of its user's other jobs of that name."""
    known, running = {}, []
    for record in records:
        job = record.job
        if job.start is not None and job.end is None:
            running.append(record)
            continue
        if job.executables:
            known[job.user, job.name] = job.executables
        yield record, job.executables
    for record in running:
        yield record, record.job.executables or known.get((record.job.user, record.job.name), ())


def longest_silence(usages: Iterable[Usage], span: Span) -> Span:
    """Return the longest part of a span in which no job ran."""
    runs = np.concatenate([[[span.start] * 2, [span.end] * 2], *(usage.runs() for usage in usages)]).clip(*span)
    starts, ends = runs[runs[:, 0].argsort()].T
    reach = np.maximum.accumulate(ends)[:-1]
    longest = (starts[1:] - reach).argmax()
    return Span(float(reach[longest]), float(starts[longest + 1]))


def quantile(waits: NDArray[np.float64], share: float) -> float | None:
    return float(np.quantile(waits, share)) if len(waits) else None


def _application_of(name: str, executables: Sequence[str], patterns: Patterns) -> str:
    """Go by `alerter.applications`, else by the one program that it ran, else by its name."""
    programs = [each for each in executables if not _HELPERS.fullmatch(each)]
    own = programs[0] if len(programs) == 1 else _NUMBERING.sub("", name[:200]) or name
    return patterns.label_of([name, *executables]) or own


@lru_cache(1024)
def _size_of(nodes: int) -> str:
    return next((name for most, name in SIZES.items() if nodes <= most), LARGEST)
