"""The synthetic cluster: which job runs where at any time, and the state of each node."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import repeat
from random import Random

from forewarn_common.slurm.events import NodeState
from forewarn_insights.demo.faults import Faults, Outage
from forewarn_insights.demo.runs import DAY, GIB, Counters, Run, Work
from forewarn_insights.demo.users import HISTORY, USERS, submissions

NAME = "synthetic"
NODES = {f"n{number:02}": "batch" for number in range(1, 21)} | {f"g{number:02}": "gpu" for number in range(1, 4)}
"""With each one's partition. A node runs one job at a time."""
CPUS, MEMORY, GPUS = 32, 128 * GIB, 2
FIRST_JOB_ID = 1001

_SCHEDULING_DELAY = 2


class Cluster:
    def __init__(self, start: int, faults: Faults) -> None:
        """`start` is when the demo starts. The history lies before it."""
        self.start, self.faults = start, faults
        self.booted = start - HISTORY - DAY
        self.outages = faults.outages(start)
        self._runs: list[Run] = []
        self._by_node: dict[str, list[Run]] = {node: [] for node in NODES}
        self._random = Random(NAME)
        lanes = faults.lanes(start)
        self._taken_from = {lane.node: lane.since for lane in lanes}
        streams: list[Iterator[tuple[Work, str]]] = [zip(submissions(user, start), repeat("")) for user in USERS]
        streams += [zip(lane.jobs, repeat(lane.node)) for lane in lanes]
        self._arrivals = heapq.merge(*streams, key=lambda arrival: arrival[0].request.submit)

    def runs(self, now: float) -> list[Run]:
        """Return every job that has been submitted by then, in order."""
        self._schedule_until(now)
        return self._runs[: bisect_right(self._runs, now, key=lambda run: run.work.request.submit)]

    def latest_on(self, node: str, now: float) -> Run | None:
        self._schedule_until(now)
        started = bisect_right(self._by_node[node], now, key=lambda run: run.start)
        return self._by_node[node][started - 1] if started else None

    def running_on(self, node: str, now: float) -> Run | None:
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
        end, ending = min([(end, work.ending), *((at, "NODE_FAIL") for at in crashes if start < at)])
        before = earlier[-1].node_counters(start) if earlier else Counters()
        run = Run(FIRST_JOB_ID + len(self._runs), work, node, start, end, ending, before)
        self._runs.append(run)
        earlier.append(run)
