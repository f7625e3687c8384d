"""Job attempts as columns, and the moments at which they are judged."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.store.usage import USAGE, UsageRecord
from forewarn_common.slurm.hostlist import expand_hostlist
from forewarn_common.slurm.jobs import FAILURES, Job, count_tasks, verdicts

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
Matrix = NDArray[np.float32]

OUTCOMES = ("COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "CANCELLED")
REQUEST = ("time_limit", "cpus", "memory", "nodes", "gpus")
KEYS = ("cluster", "user", "account", "partition", "name", "array", "nodes")

NONE = -1
"""The code of a key that a job does not have, and of an outcome that is none of OUTCOMES."""
MOST_NODES = 16
"""Of a wide job's nodes, only the first are looked at."""

_OUTCOME_CODES = {state: code for code, state in enumerate(OUTCOMES)}
_CHUNK = 50_000


class Usage(NamedTuple):
    """How jobs had used their nodes up to certain times. In the order of their rows, then of their times."""

    rows: Indices
    times: Floats
    values: Matrix


class Moments(NamedTuple):
    """Jobs, by their rows in a table, and a time for each."""

    rows: Indices
    times: Floats
    started: NDArray[np.bool_]
    """A job that starts in the second of its submission is judged twice at one time."""

    @classmethod
    def joined(cls, *parts: "Moments") -> "Moments":
        return cls(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))

    def part(self, chosen: slice | Indices | NDArray[np.bool_]) -> "Moments":
        return Moments(self.rows[chosen], self.times[chosen], self.started[chosen])


@dataclass
class JobTable:
    """A time that has not come is infinite. Keys are codes, equal for equal names in one cluster."""

    job_id: Indices
    submit: Floats
    start: Floats
    end: Floats
    run_time: Floats
    """Without time spent suspended. NaN until the job has run and ended."""
    outcome: Indices
    failed: Floats
    """1 or 0. NaN for a job that has not ended, or whose end says nothing, as a cancellation does not."""
    tasks: Indices
    """How many jobs a row stands for: a waiting array is one row."""
    requested: Matrix
    allocated: Matrix
    """The request, with what it lacks filled in from the allocation."""
    efficiency: Matrix
    """A row for CPU and one for memory, as accounting knows them once the job has ended."""
    keys: dict[str, Indices]
    cluster_names: list[str]
    """By the code in `keys["cluster"]`."""
    is_named: NDArray[np.bool_]
    """By the code in `keys["user"]`: whether that is a user, and not what `submitter` puts in place of one."""
    node_lists: NDArray[np.int32]
    """Nodes' codes, filled up with NONE, by the code in `keys["nodes"]`. The last row is for a job with none."""
    usage: Usage
    outages: tuple[Indices, Floats]
    """A node and a time, for each that it went down or was drained."""

    def __len__(self) -> int:
        return len(self.job_id)

    def at_submit(self, rows: Indices) -> Moments:
        return Moments(rows, self.submit[rows], np.zeros(len(rows), bool))

    def at_start(self, rows: Indices) -> Moments:
        return Moments(rows, self.start[rows], np.ones(len(rows), bool))

    def at(self, rows: Indices, times: Floats) -> Moments:
        return Moments(rows, times, self.start[rows] <= times)


class _Codes(dict[Any, int]):
    def __missing__(self, key: object) -> int:
        self[key] = len(self)
        return len(self) - 1


def to_table(
    jobs: Iterable[tuple[str, Job]],
    failures: Collection[str] = FAILURES,
    usage: Iterable[UsageRecord] = (),
    outages: Iterable[tuple[str, str, float]] = (),
) -> JobTable:
    """`jobs` come with their clusters. `outages` are a cluster, a node and a time."""
    codes = {key: _Codes() for key in KEYS}
    has_failed = verdicts(failures)
    numbers = _stacked((_numbers(cluster, job, codes, has_failed) for cluster, job in jobs), 18 + len(KEYS)).T
    job_id, submit, start, end, outcome, failed, tasks, limit, gpus = numbers[:9]
    asked, given, (cpu_seconds, peak_bytes, run_time) = numbers[9:12], numbers[12:15], numbers[15:18]
    keys = {key: column.astype(np.intp) for key, column in zip(KEYS, numbers[18:], strict=True)}
    cluster_names, nodes = list(codes["cluster"]), _Codes()
    lists = [[nodes[cluster, name] for name in _first_nodes(text)] for cluster, text in codes["nodes"]]
    node_lists = np.full((len(lists) + 1, max([1, *map(len, lists)])), NONE, np.int32)
    for row, codes_of_nodes in zip(node_lists, lists, strict=False):
        row[: len(codes_of_nodes)] = codes_of_nodes
    lost = _stacked(((nodes[cluster, node], time) for cluster, node, time in outages), 2).T
    used = _stacked(((codes["cluster"][cluster], *rest) for cluster, *rest in usage), 4 + len(USAGE))
    with np.errstate(all="ignore"):
        shares = np.array([cpu_seconds / (given[0] * run_time), peak_bytes * np.fmax(given[2], 1) / given[1]])
    return JobTable(
        job_id=job_id.astype(np.intp),
        submit=submit.copy(),
        start=np.nan_to_num(np.maximum(start, submit), nan=np.inf),
        end=np.nan_to_num(np.maximum(end, np.fmax(start, submit)), nan=np.inf),
        run_time=run_time.copy(),
        outcome=outcome.astype(np.intp),
        failed=np.where(end == end, failed, np.nan),
        tasks=tasks.astype(np.intp),
        requested=np.stack([limit, *asked, gpus], axis=1, dtype=np.float32),
        allocated=np.stack([limit, *np.where(asked == asked, asked, given), gpus], axis=1, dtype=np.float32),
        efficiency=np.where(np.isfinite(shares), shares, np.nan).astype(np.float32),
        keys=keys,
        cluster_names=cluster_names,
        is_named=np.array([isinstance(user, str) for _, user in codes["user"]], bool),
        node_lists=node_lists,
        usage=_usage_of(np.stack([keys["cluster"], job_id, submit], axis=1), used),
        outages=(lost[0].astype(np.intp), lost[1]),
    )


def codes_of(*columns: NDArray[Any]) -> Indices:
    """Number the distinct rows that the columns make."""
    codes = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        distinct, own = np.unique(column, return_inverse=True)
        codes = np.unique(codes * len(distinct) + own, return_inverse=True)[1]
    return codes


def _stacked(rows: Iterator[tuple[Any, ...]], width: int) -> Floats:
    parts = [np.empty((0, width))]
    while chunk := list(islice(rows, _CHUNK)):
        parts.append(np.array(chunk, float))
    return np.concatenate(parts)


def _numbers(cluster: str, job: Job, codes: dict[str, _Codes], has_failed: dict[str, bool]) -> tuple[float | None, ...]:
    clusters, users, accounts, partitions, names, arrays, nodes = codes.values()
    user = users[cluster, submitter(job)]
    # A running job is as old as the time that it has run for, which leaves out suspensions.
    start = job.start + job.suspended if job.start and job.suspended and not job.end else job.start
    return (
        *(job.job_id, job.submit, start, job.end, _OUTCOME_CODES.get(job.state, NONE), has_failed.get(job.state)),
        *(count_tasks(job), job.time_limit, job.gpus),
        *(job.requested_cpus, job.requested_memory_bytes, job.requested_nodes),
        *(job.cpus, job.memory_bytes, job.node_count, job.cpu_seconds, job.max_rss_bytes, job.run_time),
        clusters[cluster],
        user,
        accounts[cluster, job.account] if job.account else NONE,
        partitions[cluster, job.partition] if job.partition else NONE,
        names[user, job.name] if job.name else NONE,
        arrays[user, job.array_job_id] if job.array_job_id is not None else NONE,
        nodes[cluster, job.nodes] if job.nodes else NONE,
    )


def submitter(job: Job) -> str | tuple[str, str]:
    """Where users' names are not kept, only the jobs of one account and name are taken to be one person's."""
    return job.user or (job.account, job.name)


def _usage_of(attempts: Floats, records: Floats) -> Usage:
    if not len(records):
        return Usage(np.empty(0, np.intp), np.empty(0), np.empty((0, len(USAGE)), np.float32))
    codes = codes_of(*np.concatenate([attempts, records[:, :3]]).T)
    row_by_code = np.full(len(codes), NONE)
    row_by_code[codes[: len(attempts)]] = np.arange(len(attempts))
    rows = row_by_code[codes[len(attempts) :]]
    order = np.lexsort((records[:, 3], rows))[np.count_nonzero(rows == NONE) :]
    return Usage(rows[order], records[order, 3], records[order, 4:].astype(np.float32))


def _first_nodes(hostlist: str) -> list[str]:
    try:
        return list(expand_hostlist(hostlist))[:MOST_NODES]
    except ValueError:
        return []
