"""The jobs that ran in a period, by node and by user, read from the store only when they are asked for."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import attrgetter
from typing import TypeVar

from forewarn_alerting.incidents.failures import Failures, by_node
from forewarn_alerting.store.outlines import WideJob
from forewarn_alerting.store.store import Store
from forewarn_common.durations import DAY, HOUR
from forewarn_common.slurm.hostlist import hosts_in
from forewarn_common.slurm.jobs import Job

MAX_NODES = 64
"""The failure of a larger job says next to nothing of any one of its nodes."""
USER_PAST = DAY
MAX_USER_RUNS = 1000
MAX_KEPT = 10_000

start_of, end_of = attrgetter("start"), attrgetter("end")


@dataclass(slots=True)
class Outline:
    """An attempt that started. Ask how it stood at a moment, since its end may lie after that."""

    start: float
    end: float
    state: str
    user: str

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def has_failed(self, now: float) -> bool:
        return self.end <= now and self.state == "FAILED"

    def has_survived(self, now: float, seconds: float) -> bool:
        """Tell whether it has completed, or has run for that long with no failure."""
        if self.end > now:
            return now - self.start >= seconds
        return self.state == "COMPLETED" or (self.state != "FAILED" and self.seconds >= seconds)


@dataclass(slots=True)
class Run(Outline):
    """An outline with the whole record, which is far dearer to read."""

    nodes: tuple[str, ...]
    job: Job


R = TypeVar("R", bound=Outline)


def runs_of(jobs: Iterable[Job]) -> Iterator[Run]:
    return (
        Run(job.start, job.end or math.inf, job.state, job.user, hosts_in(job.nodes), job) for job in jobs if job.start
    )


def long_enough(seconds_to_fail: float) -> float:
    """Return how long a job must run to have clearly outlived those that failed."""
    return 2 * seconds_to_fail + 45


def started(runs: Sequence[R], since: float, until: float) -> Sequence[R]:
    """`runs` are in the order of their starts."""
    return runs[bisect_left(runs, since, key=start_of) : bisect_right(runs, until, key=start_of)]


class Runs:
    def __init__(self, store: Store, cluster: str, since: float, until: float) -> None:
        self._until = until
        self._failures = Failures(store, cluster, since, until)
        self._earliest = max(since, store.jobs.first_and_last_end(cluster)[0] or 0) - 30 * DAY
        self.alone_on = lru_cache(1)(partial(_read_node, store, cluster, since, until))
        """Returns the runs that had only this node, in the order of their starts."""
        self._wide_of_hour = lru_cache(7 * 24)(partial(_read_hour, store, cluster, until))
        self._read_day = partial(_read_day, store, cluster, until)
        self._by_user_and_day: dict[tuple[str, int], Sequence[Run]] = {}

    def failure_outlines(self, node: str) -> list[Outline]:
        """Return all of a node's failures, in the order of their ends."""
        wide = (job for job in self._failures.wide_on(node) if len(hosts_in(job.nodes)) <= MAX_NODES)
        failed = (run for run in (*self.alone_on(node), *_outlines(wide)) if run.has_failed(self._until))
        return sorted(failed, key=attrgetter("end", "start"))

    def failed_on(self, node: str, since: float, until: float) -> list[Run]:
        """Return those that ended within a span, in the same order."""
        runs = runs_of(job for job in self._failures.within(node, since, until) if job.state == "FAILED")
        return sorted((run for run in runs if len(run.nodes) <= MAX_NODES), key=attrgetter("end", "start"))

    def started_on(self, node: str, since: float, until: float) -> list[Outline]:
        wide = (job for hour in self._periods(since, until, HOUR) for job in self._wide_of_hour(hour).get(node, ()))
        runs = (*started(self.alone_on(node), since, until), *_outlines(wide))
        return sorted((run for run in runs if since <= run.start <= until), key=start_of)

    def started_by(self, user: str, since: float, until: float) -> Sequence[Run]:
        """Return the user's last runs of a span."""
        runs: list[Run] = []
        for day in self._periods(since, until, DAY):
            if (user, day) not in self._by_user_and_day:
                self._by_user_and_day[user, day] = self._read_day(user, day)
            runs += started(self._by_user_and_day[user, day], since, until)[-MAX_USER_RUNS:]
        return runs[-MAX_USER_RUNS:]

    def make_room(self) -> None:
        """Call this between cases. Within one, the same users are asked about again and again."""
        if sum(map(len, self._by_user_and_day.values())) > MAX_KEPT:
            self._by_user_and_day.clear()

    def _periods(self, since: float, until: float, length: int) -> range:
        """Return the start of each hour or day that a span touches. A damaged record can have begun in 1970."""
        return range(int(max(since, self._earliest)) // length * length, int(until) + 1, length)


def _read_node(store: Store, cluster: str, since: float, until: float, node: str) -> list[Outline]:
    rows = store.outlines.alone_on(cluster, node, since, until)
    return sorted((Outline(start, end or math.inf, state, user) for start, end, state, user in rows), key=start_of)


def _read_hour(store: Store, cluster: str, until: float, hour: int) -> dict[str, list[WideJob]]:
    return by_node(store.outlines.wide_started(cluster, hour, min(hour + HOUR - 1, until)))


def _read_day(store: Store, cluster: str, until: float, user: str, day: int) -> Sequence[Run]:
    jobs = (job for job in store.jobs.of_user(cluster, user, day, min(day + DAY - 1, until)) if (job.start or 0) >= day)
    return sorted(runs_of(jobs), key=lambda run: (run.start, run.job.job_id))


def _outlines(jobs: Iterable[WideJob]) -> Iterator[Outline]:
    return (Outline(job.start, job.end or math.inf, job.state, job.user) for job in jobs if job.start)
