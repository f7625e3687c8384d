"""Job attempts as numpy columns, and the moments at which they are scored."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.store.usage import USAGE, UsageRecord
from forewarn_common.path_hashes import KEY_ID_LENGTH
from forewarn_common.slurm.hostlist import expand_hostlist
from forewarn_common.slurm.jobs import FAILURES, Job, count_tasks, verdicts

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Matrix = NDArray[np.float32]

OUTCOMES = ("COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "CANCELLED")
REQUEST = ("time_limit", "cpus", "memory", "nodes", "gpus")
TIME_LIMIT, MEMORY = REQUEST.index("time_limit"), REQUEST.index("memory")
KEYS = (
    *("cluster", "user", "account", "partition", "name", "array", "nodes", "faulty_nodes"),
    *("folder", "command", "hash_key", "extension"),
)

NONE = -1
"""The code of a key that a job does not have, and of an outcome that is none of OUTCOMES."""
MAX_NODES = 16
"""Only the first nodes of a wide job are looked at."""

# The fields of a Job that give REQUEST.
_REQUESTED = ("time_limit", "requested_cpus", "requested_memory_bytes", "requested_nodes", "gpus")
_ALLOCATED = ("time_limit", "cpus", "memory_bytes", "node_count", "gpus")
_USED = (
    *("run_time", "cpu_seconds", "max_rss_bytes", "total_rss_bytes"),
    *("read_bytes", "written_bytes", "gpu_busy_seconds"),
)
_JOB_FIELDS = sorted({"job_id", "submit", "end", "clusters_fault_at", "chain_id", *_USED, *_REQUESTED, *_ALLOCATED})
_ROW = (*_JOB_FIELDS, "start", "outcome", "failed", "tasks", "waits_for_success", "waits_for_end", *KEYS)
_get_fields = attrgetter(*_JOB_FIELDS)
_OUTCOME_CODES = {state: code for code, state in enumerate(OUTCOMES)}
_CHUNK = 2000


class UsageRows(NamedTuple):
    """Jobs' use of their nodes up to certain times, sorted by row and then by time."""

    rows: Indices
    times: Floats
    values: Matrix


class Moments(NamedTuple):
    """Jobs, by their rows in a table, and the time at which each is scored."""

    rows: Indices
    times: Floats
    started: Mask
    """A job that starts in the second of its submission is scored twice at one time."""

    @classmethod
    def joined(cls, *parts: "Moments") -> "Moments":
        return cls(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))

    def part(self, chosen: slice | Indices | Mask) -> "Moments":
        return Moments(self.rows[chosen], self.times[chosen], self.started[chosen])


@dataclass
class JobTable:
    """A row for each job attempt. A time that has not come yet is infinite."""

    job_id: Indices
    submit: Floats
    start: Floats
    end: Floats
    run_time: Floats
    """Without time spent suspended. NaN until the job has run and ended."""
    outcome: Indices
    failed: Floats
    """The label: 1 or 0. NaN for a job that has not ended, or whose end is neither, such as a cancellation."""
    clusters_fault_at: Floats
    """When it became known that its failure was the cluster's."""
    is_checkpoint: Mask
    tasks: Indices
    """How many jobs a row stands for: a waiting array is one row."""
    waits_for_success: Matrix
    waits_for_end: Matrix
    """1 if it depends on another job's success, or on that job in any other way."""
    requested: Matrix
    allocated: Matrix
    """The request, with what it lacks filled in from the allocation."""
    cpu_efficiency: Matrix
    memory_efficiency: Matrix
    log_peak_memory: Matrix
    log_busy_cpus: Matrix
    log_reads: Matrix
    log_writes: Matrix
    """Of bytes a second. Like the efficiencies, these are from sacct, and so not to be read before the job's end."""
    gpu_efficiency: Matrix
    keys: dict[str, Indices]
    """A code for each of KEYS. Equal names in one cluster have equal codes."""
    cluster_names: list[str]
    """By the code in `keys["cluster"]`."""
    user_names: list[object]
    is_named: Mask
    """Both are by the code in `keys["user"]`. Where a user is not named, `submitter` puts something else in place."""
    node_lists: NDArray[np.int32]
    """Nodes' codes, padded with NONE, by the key `nodes` or `faulty_nodes`. The last row is for a job with none."""
    usage: UsageRows
    outages: tuple[Indices, Floats]
    """The node and the time, whenever one broke down."""

    def __len__(self) -> int:
        return len(self.job_id)

    def at_submit(self, rows: Indices) -> Moments:
        return Moments(rows, self.submit[rows], np.zeros(len(rows), bool))

    def at_start(self, rows: Indices) -> Moments:
        return self.at(rows, self.start[rows])

    def at(self, rows: Indices, times: Floats) -> Moments:
        return Moments(rows, times, self.start[rows] <= times)


class _Codes(dict[Any, int]):
    """Numbers its keys in the order in which they are first looked up."""

    def __missing__(self, key: object) -> int:
        self[key] = len(self)
        return len(self) - 1


def to_table(
    jobs: Iterable[tuple[str, Job]],
    failures: Collection[str] = FAILURES,
    usage: Iterable[UsageRecord] = (),
    outages: Iterable[tuple[str, str, float]] = (),
) -> JobTable:
    """Build a table. `jobs` come with their clusters, and `outages` are a cluster, a node and a time."""
    codes, has_failed = {key: _Codes() for key in KEYS}, verdicts(failures)
    numbers = _to_matrix((_to_row(cluster, job, codes, has_failed) for cluster, job in jobs), len(_ROW))
    column = dict(zip(_ROW, numbers.T, strict=True))
    cluster_names, node_codes = list(codes["cluster"]), _Codes()
    lists = [[node_codes[cluster, name] for name in _first_nodes(text)] for cluster, text in codes["nodes"]]
    node_lists = np.full((len(lists) + 1, max([1, *map(len, lists)])), NONE, np.int32)
    for row, nodes in enumerate(lists):
        node_lists[row, : len(nodes)] = nodes
    lost_nodes, lost_at = _to_matrix(((node_codes[cluster, node], time) for cluster, node, time in outages), 2).T
    records = _to_matrix(((codes["cluster"][cluster], *rest) for cluster, *rest in usage), 4 + len(USAGE))
    requested = np.stack([column[name] for name in _REQUESTED], axis=1, dtype=np.float32)
    allocated = np.stack([column[name] for name in _ALLOCATED], axis=1, dtype=np.float32)
    submit, start, end = column["submit"], column["start"], column["end"]
    of_tasks = column["max_rss_bytes"] * np.fmax(column["node_count"], 1)
    peak_memory = np.where(np.isnan(column["total_rss_bytes"]), of_tasks, column["total_rss_bytes"])
    # A job can run out of memory between two of Slurm's samples.
    ran_out = column["outcome"] == _OUTCOME_CODES["OUT_OF_MEMORY"]
    peak_memory = np.where(ran_out, np.fmax(peak_memory, np.fmax(allocated, requested)[:, MEMORY]), peak_memory)
    return JobTable(
        job_id=column["job_id"].astype(np.intp),
        submit=submit.copy(),
        start=np.nan_to_num(np.maximum(start, submit), nan=np.inf),
        end=np.nan_to_num(np.maximum(end, np.fmax(start, submit)), nan=np.inf),
        run_time=column["run_time"].copy(),
        outcome=column["outcome"].astype(np.intp),
        failed=np.where(np.isnan(end), np.nan, column["failed"]),
        clusters_fault_at=np.nan_to_num(column["clusters_fault_at"], nan=np.inf),
        is_checkpoint=~np.isnan(column["chain_id"]),
        tasks=column["tasks"].astype(np.intp),
        waits_for_success=column["waits_for_success"].astype(np.float32),
        waits_for_end=column["waits_for_end"].astype(np.float32),
        requested=requested,
        allocated=np.where(np.isnan(requested), allocated, requested),
        cpu_efficiency=_ratio(column["cpu_seconds"], column["cpus"] * column["run_time"]),
        memory_efficiency=_ratio(of_tasks, column["memory_bytes"]),
        log_peak_memory=np.log1p(peak_memory).astype(np.float32),
        log_busy_cpus=np.log1p(_ratio(column["cpu_seconds"], column["run_time"])),
        log_reads=np.log1p(_ratio(column["read_bytes"], column["run_time"])),
        log_writes=np.log1p(_ratio(column["written_bytes"], column["run_time"])),
        gpu_efficiency=np.minimum(_ratio(column["gpu_busy_seconds"], column["gpus"] * column["run_time"]), 1),
        keys={key: column[key].astype(np.intp) for key in KEYS},
        cluster_names=cluster_names,
        user_names=[user for _, user in codes["user"]],
        is_named=np.array([isinstance(user, str) for _, user in codes["user"]], bool),
        node_lists=node_lists,
        usage=_usage_rows(np.column_stack([column["cluster"], column["job_id"], submit]), records),
        outages=(lost_nodes.astype(np.intp), lost_at),
    )


def codes_of(*columns: NDArray[Any]) -> Indices:
    """Number the distinct rows that the columns make."""
    codes = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        distinct, own = np.unique(column, return_inverse=True)
        codes = np.unique(codes * len(distinct) + own, return_inverse=True)[1]
    return codes


def submitter(job: Job) -> str | tuple[str, str]:
    """Identify a job's user. Where names are not kept, the jobs of one account and name count as one person's."""
    return job.user or (job.account, job.name)


def _to_matrix(rows: Iterator[tuple[Any, ...]], width: int) -> Floats:
    """None becomes NaN. It goes in chunks, since a million tuples would take far more memory."""
    numbers = bytearray()
    while chunk := list(islice(rows, _CHUNK)):
        numbers += np.array(chunk, float).data
    return np.frombuffer(numbers).reshape(-1, width)


def _to_row(cluster: str, job: Job, codes: dict[str, _Codes], has_failed: dict[str, bool]) -> tuple[float | None, ...]:
    user = codes["user"][cluster, submitter(job)]
    # A running job is as old as the time that it has run for, which leaves out suspensions.
    start = job.start + job.suspended if job.start and job.suspended and not job.end else job.start
    faulty_nodes = "" if job.clusters_fault_at is None else job.failed_node or job.nodes
    any_hash = job.folder or job.command
    keys = (
        codes["cluster"][cluster],
        user,
        codes["account"][cluster, job.account] if job.account else NONE,
        codes["partition"][cluster, job.partition] if job.partition else NONE,
        codes["name"][user, job.name] if job.name else NONE,
        codes["array"][user, job.array_job_id] if job.array_job_id is not None else NONE,
        codes["nodes"][cluster, job.nodes] if job.nodes else NONE,
        codes["nodes"][cluster, faulty_nodes] if faulty_nodes else NONE,
        codes["folder"][user, job.folder] if job.folder else NONE,
        codes["command"][user, job.command] if job.command else NONE,
        codes["hash_key"][user, any_hash[:KEY_ID_LENGTH]] if any_hash else NONE,
        codes["extension"][cluster, job.extension] if job.extension else NONE,
    )
    outcome = _OUTCOME_CODES.get(job.state, NONE)
    return (
        *_get_fields(job),
        start,
        outcome,
        has_failed.get(job.state),
        count_tasks(job),
        *_waits_for(job.dependency),
        *keys,
    )


@lru_cache(maxsize=256)
def _waits_for(dependency: str | None) -> tuple[bool, bool] | tuple[None, None]:
    if dependency is None:
        return None, None
    kinds, of_success = set(filter(None, dependency.split(","))), {"afterok", "aftercorr"}
    return bool(kinds & of_success), bool(kinds - of_success)


def _ratio(part: Floats, whole: Floats) -> Matrix:
    return (part / np.where(whole == 0, np.nan, whole)).astype(np.float32)


def _usage_rows(attempts: Floats, records: Floats) -> UsageRows:
    """Match records to the table's attempts, by cluster, job id and submit time. Those of other jobs are dropped."""
    if not len(records):
        return UsageRows(np.empty(0, np.intp), np.empty(0), np.empty((0, len(USAGE)), np.float32))
    owners, times, values = records[:, :3], records[:, 3], records[:, 4:]
    codes = codes_of(*np.concatenate([attempts, owners]).T)
    row_by_code = np.full(len(codes), NONE)
    row_by_code[codes[: len(attempts)]] = np.arange(len(attempts))
    rows = row_by_code[codes[len(attempts) :]]
    order = np.lexsort((times, rows))[np.count_nonzero(rows == NONE) :]
    return UsageRows(rows[order], times[order], values[order].astype(np.float32))


def _first_nodes(hostlist: str) -> list[str]:
    try:
        return list(expand_hostlist(hostlist))[:MAX_NODES]
    except ValueError:
        return []
