"""Reading the jobs: failed and completed ones as columns, and the paths that jobs take through Slurm's states."""

import math
import time
from array import array
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from forewarn_alerting.store.store import Store
from forewarn_common.durations import DAY
from forewarn_common.progress import with_progress
from forewarn_common.slurm.jobs import Job, count_tasks
from forewarn_insights.attempts import seconds_between, with_predecessors
from forewarn_insights.factors.statistics import Codes, Floats, Mask

_KEYS = ("user", "account", "partition", "qos", "nodes", "cluster")
_MAX_WARM_UP = 14 * DAY


class Key(NamedTuple):
    codes: Codes
    """An index of `names` for each job, or -1."""
    names: list[tuple[str, str]]
    """A cluster and a name."""


@dataclass
class FactorTable:
    numbers: dict[str, Floats]
    """The columns that `_numbers` names. What is unknown is NaN."""
    keys: dict[str, Key]
    states: Counter[str]
    """Of all attempts, also those that are not in the table."""

    def __post_init__(self) -> None:
        self.failed: Mask = self.numbers["failed"] == 1
        users, days = self.keys["user"].codes, np.nan_to_num(self.numbers["end"] // DAY).astype(np.intp)
        self.bursts: Codes = np.where(users < 0, -1, users << 32 | days)
        """The same for the jobs of one user that ended on one day, or -1."""
        self.numbers["last_failed"] = self._last_failed()

    def __len__(self) -> int:
        return len(self.failed)

    def label(self, cluster: str, name: str) -> str:
        return f"{name} ({cluster})" if cluster and name != cluster and len(self.keys["cluster"].names) > 1 else name

    def _last_failed(self) -> Floats:
        """Return the outcome of the last job of the same user that had ended before each one started."""
        users, start, end = self.keys["user"].codes, self.numbers["start"], self.numbers["end"]
        ended = np.flatnonzero(~np.isnan(end) & (users >= 0))
        if not len(ended):
            return np.full(len(self), np.nan)
        ended = ended[np.lexsort((end[ended], users[ended]))]
        offsets = users * 2.0**38  # More than any time, so that one search serves all users.
        place = np.searchsorted((offsets + end)[ended], offsets + start) - 1
        is_known = (place >= 0) & (users[ended[place]] == users) & ~np.isnan(start)
        return np.where(is_known, self.failed[ended[place]], np.nan)


def read_table(store: Store, since: float, failures: Collection[str]) -> FactorTable:
    numbers = {name: array("d") for name in _numbers(Job(0, 0, ""), False, None, None)}
    codes = {key: array("q") for key in _KEYS}
    seen: dict[str, dict[tuple[str, str], int]] = {key: {} for key in _KEYS}
    states, uses = Counter[str](), _Uses(store)
    # What counts as a first use depends on the older jobs too.
    for cluster, job in with_progress(store.jobs.by_submit(), "Reading jobs"):
        if job.clusters_fault_at is not None:  # It still says something of its node, partition and hour.
            job = job._replace(user="", account="")
        user_use = uses.count(cluster, job, "") if job.user else None
        name_use = uses.count(cluster, job, job.name) if job.user and job.name else None
        if (job.end or job.start or job.submit) < since:
            continue
        states[job.state] += 1
        if job.state != "COMPLETED" and job.state not in failures:
            continue
        for column, value in _numbers(job, job.state in failures, user_use, name_use).items():
            numbers[column].append(math.nan if value is None else value)
        for key in _KEYS:
            name = (cluster or "(no name)") if key == "cluster" else getattr(job, key)
            codes[key].append(seen[key].setdefault((cluster, name), len(seen[key])) if name else -1)
    keys = {key: Key(np.array(codes[key], np.intp), list(seen[key])) for key in _KEYS}
    return FactorTable({column: np.frombuffer(values) for column, values in numbers.items()}, keys, states)


def _numbers(job: Job, failed: bool, user_use: float | None, name_use: float | None) -> dict[str, float | None]:
    return {
        "failed": failed,
        "clusters_fault": failed and job.clusters_fault_at is not None,
        "submit": job.submit,
        "start": job.start,
        "end": job.end,
        "submit_hour": time.localtime(job.submit).tm_hour,
        "start_hour": time.localtime(job.start).tm_hour if job.start else None,
        "wait": seconds_between(job.submit, job.start),
        "run": job.run_time,
        "limit": job.time_limit,
        "cpus": job.cpus or job.requested_cpus,
        "nodes": job.node_count or job.requested_nodes,
        "memory": job.memory_bytes or job.requested_memory_bytes,
        "gpus": job.gpus,
        "is_task": job.array_job_id is not None,
        "cpu_seconds": job.cpu_seconds,
        "peak_memory": job.max_rss_bytes,
        "user_use": user_use,
        "name_use": name_use,
    }


class _Uses:
    """Counts a user's jobs. Users who appear in the first tenth of a cluster's history are not taken to be new."""

    def __init__(self, store: Store) -> None:
        self._counts: dict[tuple[str, str, str], float] = {}
        self._warm_until = {}
        for cluster in store.jobs.clusters():
            first, last = store.jobs.time_span(cluster)
            self._warm_until[cluster] = first + min((last - first) / 10, _MAX_WARM_UP)

    def count(self, cluster: str, job: Job, name: str) -> float:
        """Return 1 for a user's first job, and so on. It is infinite for one who was there from the beginning."""
        key = cluster, job.user, name
        self._counts[key] = self._counts.get(key, math.inf if job.submit <= self._warm_until[cluster] else 0) + 1
        return self._counts[key]


class PathStep(NamedTuple):
    states: tuple[str, ...]
    repeats: bool
    """Several attempts in a row went this way."""


def count_paths(store: Store, since: float) -> Counter[tuple[PathStep, ...]]:
    paths: Counter[tuple[tuple[str, ...], ...]] = Counter()
    path: list[tuple[str, ...]] = []
    tasks = 0
    for _, job, earlier in with_progress(with_predecessors(store.jobs.by_job(since)), "Following jobs"):
        if earlier is None:
            paths[tuple(path)] += tasks
            path = []
        path.append(_states(job, earlier))
        tasks = count_tasks(job)
    paths[tuple(path)] += tasks
    folded: Counter[tuple[PathStep, ...]] = Counter()
    for legs, count in (+paths).items():
        folded[tuple(PathStep(states, len(list(same)) > 1) for states, same in groupby(legs))] += count
    return folded


def _states(job: Job, earlier: Job | None) -> tuple[str, ...]:
    queued = [] if earlier and earlier.state == "RESIZING" else ["PENDING"]
    return tuple(dict.fromkeys([*queued, *(["RUNNING"] if job.start else []), job.state]))
