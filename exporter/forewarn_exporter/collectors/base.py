"""The interface of collectors. A collector names what to read and turns the reply into samples, with no I/O."""

import math
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Self

from forewarn_common.config.settings import ExporterConfig
from forewarn_common.transport import Reply, Request
from forewarn_exporter.metrics import Samples
from forewarn_exporter.node.processes import Process
from forewarn_exporter.slurm.cluster import Cluster

Scope = Literal["node", "slurm", "slurm_slow", "accounting"]
"""Where and how often a collector runs. Each of Slurm's three scopes has its own shell, so none delays another."""


@dataclass
class JobsOnNode:
    """What the jobs collector found at this poll, for the collectors after it."""

    by_pid: dict[int, int] = field(default_factory=dict)
    cpu_seconds: dict[int, float] = field(default_factory=dict)
    """For every job on the node."""
    processes: dict[int, list[Process]] = field(default_factory=dict)
    nodes: dict[int, str] = field(default_factory=dict)
    """The node that each job's series name. One host may run several slurmd."""
    unnamed: set[int] = field(default_factory=set)
    """Processes of jobs whose ids are not known yet. They are not strays."""
    strays: set[int] = field(default_factory=set)
    """Busy processes outside any job, from the strays collector."""
    on_gpus: set[int] = field(default_factory=set)
    """Processes that use a GPU, from the GPUs collector."""

    def has(self, pid: int) -> bool:
        return pid in self.by_pid or pid in self.unnamed


@dataclass
class Context:
    node: str
    """The name of the node being read. Empty for Slurm's collectors."""
    settings: ExporterConfig
    cluster: Cluster
    jobs: JobsOnNode | None = None
    suspected_jobs: set[int] = field(default_factory=set)
    """Jobs with evidence of mining. They are exempt from the caps, since the alerter needs their series."""


class Collector(ABC):
    """The base of all collectors. One instance serves one host, so it may keep state between polls."""

    name: ClassVar[str]
    scope: ClassVar[Scope] = "node"
    on_by_default: ClassVar[bool] = True
    is_essential: ClassVar[bool] = False
    """Whether `hpc_slurm_up` depends on it."""
    rests_if_skipped: ClassVar[bool] = True
    """Whether it waits for the slow interval before it tries again on a node where it was skipped."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def request(self) -> Request: ...

    @abstractmethod
    def collect(self, reply: Reply, samples: Samples) -> None: ...


class Cooldown:
    """A timer for work that is too costly to do at every poll."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._last = seconds, -math.inf

    @property
    def is_over(self) -> bool:
        return time.monotonic() - self._last >= self._seconds

    def start(self) -> Self:
        self._last = time.monotonic()
        return self
