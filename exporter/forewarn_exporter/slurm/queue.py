"""Reading `squeue`, and counting its jobs in groups."""

import os
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from sys import intern
from typing import NamedTuple

from forewarn_common.slurm.jobs import ENDINGS, Job
from forewarn_common.slurm.launch import Launch, launch_from_squeue
from forewarn_common.slurm.values import (
    SEPARATOR,
    count_array_tasks,
    new_delimiter,
    parse_duration,
    parse_partitions,
    parse_reason,
    parse_time,
    parse_tres,
    split_rows,
)
from forewarn_common.transport import Command

# Before 25.11, Sluid gives an empty column and a harmless line on stderr.
FIELDS = (
    "JobID",
    "SubmitTime",
    "State",
    "UserName",
    "Account",
    "Partition",
    "QOS",
    "Name",
    "ArrayJobID",
    "ArrayTaskID",
    "Reason",
    "EligibleTime",
    "StartTime",
    "EndTime",
    "TimeLimit",
    "tres-alloc",
    "NodeList",
    "exit_code",
    "HetJobID",
    "HetJobOffset",
    "Dependency",
    "Reservation",
    "Feature",
    "ReqNodes",
    "Licenses",
    "MinCpus",
    "MinMemory",
    "tres-per-node",
    "Sluid",
    "WorkDir",
    "Command",
    "PriorityLong",
)
_REASON, _START, _TRES, _DETAILS, _SLUID = map(
    FIELDS.index, ("Reason", "StartTime", "tres-alloc", "Dependency", "Sluid")
)

_NOT_STARTED = frozenset(
    ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "SPECIAL_EXIT", "RESV_DEL_HOLD", "EXPEDITING")
)


_ALIKE = attrgetter("state", "partition", "account", "user", "qos", "reason", "cpus", "gpus")


class JobRequest(NamedTuple):
    """What squeue says of a waiting job besides its `Job`, in its own words."""

    reason: str
    tres: str
    dependency: str = ""
    reservation: str = ""
    features: str = ""
    nodes: str = ""
    licenses: str = ""
    min_cpus: str = ""
    min_memory: str = ""
    tres_per_node: str = ""


_NO_REQUEST = JobRequest("", "")


@dataclass(slots=True)
class QueueRow:
    text: str
    """All but the priority, which changes as a job ages. That is no reason to parse the rest again."""
    job: Job
    sluid: str
    request: JobRequest = _NO_REQUEST
    estimate: int | None = None
    priority: int = 0
    """These three are only for a job that waits."""


class QueueReader:
    """Builds the squeue command and parses its output. Rows that have not changed are not parsed again."""

    def __init__(self) -> None:
        self.job_ids_by_sluid: dict[str, int] = {}
        self.pending: list[QueueRow] = []
        self._parsed: dict[str, QueueRow] = {}
        self._renew_delimiter()

    def parse(self, output: str) -> tuple[list[Job], list[str]]:
        """Read the output of `command`. Return the jobs, and the rows that could not be read."""
        known, parsed, bad = self._parsed, {}, []
        for line in split_rows(output, self._delimiter, len(FIELDS)):
            text, _, priority = line.rpartition(SEPARATOR)
            try:
                row = known.get(text) or _parse_row(text)
            except ValueError:
                bad.append(line.replace(SEPARATOR, "|"))
            else:
                parsed[row.text], row.priority = row, int(priority) if priority.isdecimal() else 0
        self._parsed, self.pending = parsed, [row for row in parsed.values() if row.request is not _NO_REQUEST]
        self.job_ids_by_sluid = {row.sluid: row.job.job_id for row in parsed.values() if row.sluid and row.job.start}
        self._renew_delimiter()
        return [row.job for row in parsed.values()], bad

    def _renew_delimiter(self) -> None:
        self._delimiter = new_delimiter()
        columns = ",".join(f"{field}:{self._delimiter}" for field in FIELDS)
        self.command = Command(("squeue", "-a", "-h", "-t", "all", "-O", columns))


def _parse_row(text: str) -> QueueRow:
    fields = text.split(SEPARATOR)
    if len(fields) != len(FIELDS) - 1:
        raise ValueError("the row has too few or too many fields")
    sluid, folder, command = fields[_SLUID:]
    job = parse_job(fields[:_DETAILS], launch_from_squeue(folder, command, fields[_DETAILS]))
    if job.start or job.end:
        return QueueRow(text, job, sluid)
    request = _request(fields[_REASON], fields[_TRES], *fields[_DETAILS:_SLUID])
    return QueueRow(text, job, sluid, request, parse_time(fields[_START]))


@lru_cache(maxsize=4096)
def _request(*cells: str) -> JobRequest:
    return JobRequest(*("" if cell in ("(null)", "N/A") else cell for cell in cells))


def parse_job(fields: list[str], launch: Launch) -> Job:
    job_id, submit, state, user, account, partition, qos, name, array_id, tasks, *rest = fields
    reason, eligible, start, end, limit, tres, nodes, status, het_id, het_offset = rest
    count_array_tasks(tasks)
    is_task, has_ended, submitted = tasks not in ("N/A", ""), state in ENDINGS, parse_time(submit)
    if submitted is None:
        raise ValueError("the job has no submit time")
    # Until they have happened, the start and end are estimates. A job cancelled in the queue never started.
    has_started = state not in _NOT_STARTED and bool(nodes or not has_ended)
    job = Job(
        int(job_id),
        submitted,
        intern(state),
        intern(user),
        "" if account == "(null)" else intern(account),
        intern(partition),
        "" if qos == "(null)" else intern(qos),
        intern(name),
        int(array_id) if is_task else None,
        tasks if is_task else "",
        parse_reason(reason),
        parse_time(eligible),
        parse_time(start) if has_started else None,
        parse_time(end) if has_ended else None,
        parse_duration(limit),
        *parse_tres(tres),
        nodes,
        *(_exit(status) if has_ended else (None, None)),
        **launch._asdict(),
    )
    if het_id.isdigit() and het_offset.isdigit():
        job = job._replace(het_job_id=int(het_id), het_job_offset=int(het_offset))
    # When a job resumes, Slurm puts off its end by the time that it was suspended for.
    if state == "RUNNING" and job.start and job.time_limit and (due := parse_time(end)):
        job = job._replace(suspended=max(due - job.start - round(job.time_limit), 0) or None)
    if has_started:
        return job
    # Until the job starts, `tres-alloc` shows the request.
    return job._replace(
        requested_cpus=job.cpus, requested_memory_bytes=job.memory_bytes or None, requested_nodes=job.node_count
    )


def _exit(status: str) -> tuple[int | None, int | None]:
    """Return the exit code and the signal. squeue prints `3:0` as sacct does, but before 23.02 a wait status."""
    code, _, signal = status.partition(":")
    if code.isdigit() and signal.isdigit():
        return int(code), int(signal)
    if status.isdigit() and int(status) < 1 << 16:
        return os.WEXITSTATUS(int(status)), os.WTERMSIG(int(status))
    return None, None


class Demand(NamedTuple):
    """A group of jobs with the same state, owner and request, and their totals."""

    state: str
    """In lower case."""
    partitions: list[str]
    account: str
    user: str
    qos: str
    reason: str
    jobs: int
    cpus: int
    gpus: int


def summarise(jobs: list[Job]) -> list[Demand]:
    counts = Counter(map(_ALIKE, jobs))
    for job in jobs:
        if job.array_tasks and not job.array_tasks.isdigit():  # The record stands for several tasks.
            counts[_ALIKE(job)] += count_array_tasks(job.array_tasks) - 1
    return [
        Demand(state.lower(), parse_partitions(partition), account, user, qos, reason, n, n * (cpus or 0), n * gpus)
        for (state, partition, account, user, qos, reason, cpus, gpus), n in counts.items()
    ]
