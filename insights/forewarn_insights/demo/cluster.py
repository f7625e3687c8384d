"""The synthetic cluster: what is wrong with it, which job runs where at any time, and the state of each node."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, repeat
from random import Random
from typing import NamedTuple

from forewarn_common.slurm.events import NodeState
from forewarn_insights.demo.workload import (
    DAY,
    GIB,
    HISTORY,
    HOUR,
    MB,
    MINUTE,
    USERS,
    Counters,
    ScheduledJob,
    Work,
    planned,
    request,
    submissions,
)

FAILING_NODE, BLACK_HOLE, XID_NODE = "n07", "n05", "g01"
BLACK_HOLE_AGO, XID_AGO = 7 * HOUR, 4 * DAY
SUSPENDED_AGO, SUSPENDED_FOR = 20 * DAY, 10 * MINUTE
DRAINED_AFTER, MENDED_AFTER = 12 * MINUTE, 2 * HOUR
LEAKING_USER, MINING_USER = "user13", "user14"

_LEAK_LIFE = 36 * MINUTE
_MINER_COMMAND = (f"/scratch/{MINING_USER}/solver", "--url", "stratum+tcp://pool.invalid:3333")

NAME = "synthetic"
NODES = {f"n{number:02}": "batch" for number in range(1, 21)} | {f"g{number:02}": "gpu" for number in range(1, 4)}
"""With each one's partition. A node runs one job at a time."""
CPUS, MEMORY, GPUS = 32, 128 * GIB, 2
FIRST_JOB_ID = 1001

_SCHEDULING_DELAY = 2


class Outage(NamedTuple):
    node: str
    start: int
    end: float
    reason: str
    is_crash: bool
    """Otherwise the node is drained, and its job goes on."""


class Breakdown(NamedTuple):
    """A span in which every job on a node fails within seconds, while Slurm takes the node for healthy."""

    node: str
    start: int
    end: int


class Lane(NamedTuple):
    """A node that runs only these jobs from some time on."""

    node: str
    since: int
    jobs: Iterator[Work]


@dataclass(frozen=True)
class Faults:
    """What is wrong with the cluster. Nothing here knows of rules or alerts.

    Each `age` is the seconds since the demo's start, and is negative before it.
    """

    filling_disk: bool = True
    memory_leak: bool = True
    failing_node: bool = True
    miner: bool = True

    def scratch_fullness(self, age: float) -> float:
        days = age / DAY
        return min(0.78 + 0.045 * days + 0.002 * math.sin(math.tau * days), 1) if self.filling_disk else 0.6

    def memory_errors(self, node: str, age: float) -> int:
        hours = max(age / HOUR + 12, 0)
        return int(15 * hours**2) if self.failing_node and node == FAILING_NODE else 0

    def outages(self, start: int) -> list[Outage]:
        crashes = (start - hours * HOUR for hours in (590, 470, 385, 300, 236, 170, 121, 85, 52, 31))
        hole, gpu = self.breakdowns(start)
        return [
            Outage(hole.node, hole.end, hole.start + MENDED_AFTER, "eats jobs: /tmp is read-only", is_crash=False),
            Outage(gpu.node, gpu.end, gpu.end + 5 * HOUR, "GPU 0 fell off the bus", is_crash=False),
            Outage("n03", start - 16 * DAY, start - 15 * DAY, "NHC: /tmp is full", is_crash=False),
            Outage("n20", start - 9 * HOUR, math.inf, "maintenance: new firmware", is_crash=False),
            *(Outage(FAILING_NODE, at, at + HOUR, "Not responding", True) for at in crashes if self.failing_node),
        ]

    def breakdowns(self, start: int) -> list[Breakdown]:
        """Return the faults that were mended before the start. Each lasted until its node was drained."""
        began = {BLACK_HOLE: start - BLACK_HOLE_AGO, XID_NODE: start - XID_AGO}
        return [Breakdown(node, at, at + DRAINED_AFTER) for node, at in began.items()]

    def lanes(self, start: int) -> list[Lane]:
        # The two leaks are half a life apart, so that one is always well on its way.
        leaks = {"n11": start - 8 * _LEAK_LIFE - 11 * MINUTE, "n12": start - 8 * _LEAK_LIFE - 29 * MINUTE}
        lanes = [Lane(node, since, _leaks(since)) for node, since in leaks.items() if self.memory_leak]
        return [*lanes, Lane("n15", start - 5 * HOUR, _miners(start - 5 * HOUR))] if self.miner else lanes


def _rush(since: int) -> Iterator[Work]:
    """A large array fills the cluster, so that the next users' jobs find only the black hole free."""
    users, random = {user.name: user for user in USERS}, Random("rush")
    yield from planned(users["user07"]._replace(tasks=40), since, 0.75, random)
    for turn, name in enumerate(("user05", "user09", "user12", "user05", "user12", "user09", "user12"), 1):
        yield from planned(users[name], since + turn * MINUTE, users[name].skill[1], random)


def _leaks(since: int) -> Iterator[Work]:
    for submit in count(since, _LEAK_LIFE):
        job = request(submit, LEAKING_USER, "chemistry", "relax_v2", 8, 16, 3 * HOUR)
        command, rates = (f"/home/{LEAKING_USER}/bin/relax", "input.dat"), Counters(6.8, 0.005, MB, 4 * MB, MB)
        yield Work(job, command, _LEAK_LIFE - 5, "OUT_OF_MEMORY", rates, (0.2, 1))


def _miners(since: int) -> Iterator[Work]:
    for submit in count(since, DAY):
        job = request(submit, MINING_USER, "physics", "benchmark", 32, 8, 3 * DAY)
        yield Work(job, _MINER_COMMAND, DAY - 5, "COMPLETED", Counters(31.9), (0.3, 0.3), sway=0)


class SyntheticCluster:
    def __init__(self, start: int, faults: Faults) -> None:
        """`start` is when the demo starts. The history lies before it."""
        self.start, self.faults = start, faults
        self.booted = start - HISTORY - DAY
        self.outages, self._breakdowns = faults.outages(start), faults.breakdowns(start)
        self._runs: list[ScheduledJob] = []
        self._by_node: dict[str, list[ScheduledJob]] = {node: [] for node in NODES}
        self._random = Random(NAME)
        lanes = faults.lanes(start)
        self._taken_from = {lane.node: lane.since for lane in lanes}
        streams: list[Iterator[tuple[Work, str]]] = [zip(submissions(user, start), repeat("")) for user in USERS]
        streams += [zip(lane.jobs, repeat(lane.node)) for lane in lanes]
        streams.append(zip(_rush(start - BLACK_HOLE_AGO), repeat("")))
        self._arrivals = heapq.merge(*streams, key=lambda arrival: arrival[0].request.submit)

    def runs(self, now: float) -> list[ScheduledJob]:
        """Return every job that has been submitted by then, in order."""
        self._schedule_until(now)
        return self._runs[: bisect_right(self._runs, now, key=lambda run: run.work.request.submit)]

    def latest_on(self, node: str, now: float) -> ScheduledJob | None:
        self._schedule_until(now)
        started = bisect_right(self._by_node[node], now, key=lambda run: run.start)
        return self._by_node[node][started - 1] if started else None

    def running_on(self, node: str, now: float) -> ScheduledJob | None:
        run = self.latest_on(node, now)
        return run if run and now < run.end else None

    def outage_of(self, node: str, now: float) -> Outage | None:
        return next((each for each in self.outages if each.node == node and each.start <= now < each.end), None)

    def state_of(self, node: str, now: float) -> NodeState:
        run, outage = self.running_on(node, now), self.outage_of(node, now)
        if outage and outage.is_crash:
            return NodeState(node, "down", ("not_responding",), outage.reason)
        state = "idle" if run is None else "allocated" if run.work.request.cpus == CPUS else "mixed"
        return NodeState(node, state, ("drain",), outage.reason) if outage else NodeState(node, state, (), "")

    def _schedule_until(self, now: float) -> None:
        while not self._runs or self._runs[-1].work.request.submit <= now:
            work, node = next(self._arrivals)
            nodes = [node] if node else [name for name, part in NODES.items() if part == work.request.partition]
            self._random.shuffle(nodes)
            starts = {name: self._earliest_start(work, name, is_its_own=bool(node)) for name in nodes}
            node = min(starts, key=starts.__getitem__)
            self._place(work, node, int(starts[node]))

    def _earliest_start(self, work: Work, node: str, *, is_its_own: bool) -> float:
        earlier = self._by_node[node]
        start: float = max(work.request.submit, earlier[-1].end if earlier else 0) + _SCHEDULING_DELAY
        if outage := self.outage_of(node, start):
            start = outage.end
        return start if is_its_own or start + work.duration < self._taken_from.get(node, math.inf) else math.inf

    def _place(self, work: Work, node: str, start: int) -> None:
        earlier, end = self._by_node[node], start + work.duration
        crashes = [each.start for each in self.outages if each.is_crash and each.node == node]
        endings = [(end, work.ending), *((at, "NODE_FAIL") for at in crashes if start < at)]
        broken = [each for each in self._breakdowns if each.node == node and start < each.end]
        end, ending = min(endings + [(max(start, each.start) + 6 + len(earlier) % 7, "FAILED") for each in broken])
        before = earlier[-1].node_counters(start) if earlier else Counters()
        run = ScheduledJob(FIRST_JOB_ID + len(self._runs), work, node, start, end, ending, before)
        pause = range(self.start - SUSPENDED_AGO, self.start - SUSPENDED_AGO + SUSPENDED_FOR)
        if ending == "COMPLETED" and start < pause.start and pause.stop < end:
            run = replace(run, suspension=pause)
        self._runs.append(run)
        earlier.append(run)
