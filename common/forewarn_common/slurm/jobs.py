"""The record of one attempt to run a job, and reading it from sacct's columns."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from forewarn_common.problems import BadValueError
from forewarn_common.slurm import values
from forewarn_common.slurm.hostlist import count_hosts
from forewarn_common.slurm.launch import launch_from_sacct

FAILURES = frozenset(("FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL"))
LOST = ("NODE_FAIL", "BOOT_FAIL")
"""The states which say by themselves that the failure was the cluster's."""
ENDINGS = FAILURES | {"COMPLETED", "CANCELLED", "PREEMPTED", "BOOT_FAIL", "DEADLINE", "REVOKED"}
"""The states in which Slurm has finished with a job. An attempt can also end as REQUEUED or RESIZING."""
STAND_IN_IDS = 10**15
"""Ids from here on are made by `stand_in_id`. Slurm's own have 32 bits."""

MAX_ARRAY_TASKS = 10_000_000
ROOT = "0"

# Slurm gives these to `sbatch --wrap`, to a script on standard input, and to interactive sessions.
NO_NAMES = frozenset(("", "wrap", "sbatch", "interactive", "bash", "sh", "tcsh", "zsh"))


class Job(NamedTuple):
    """A requeued job keeps its id and gets a new submit time, so those two identify an attempt."""

    job_id: int
    submit: int
    state: str
    user: str = ""
    account: str = ""
    partition: str = ""
    qos: str = ""
    name: str = ""
    array_job_id: int | None = None
    array_tasks: str = ""
    """One task's index, or the list of those that this record stands for until they start."""
    reason: str = ""
    eligible: int | None = None
    start: int | None = None
    end: int | None = None
    time_limit: float | None = None
    cpus: int | None = None
    memory_bytes: int | None = None
    node_count: int | None = None
    gpus: int = 0
    nodes: str = ""
    exit_code: int | None = None
    signal: int | None = None
    cpu_seconds: float | None = None
    max_rss_bytes: int | None = None
    requested_cpus: int | None = None
    """`cpus` and its like become the allocation once the job starts. These stay what it asked for."""
    requested_memory_bytes: int | None = None
    requested_nodes: int | None = None
    step_rss_bytes: int | None = None
    """MaxRSS is one task's. This is the most that a step can have used: that, times its number of tasks."""
    total_rss_bytes: int | None = None
    """The most that its script and all the steps that ran at one time can have used together."""
    rss_bytes_per_cpu: int | None = None
    """The most that any of its nodes or steps can have used for each CPU that it had."""
    most_steps: int | None = None
    """The most srun steps that ran at one time. It is None if its steps are not all known."""
    most_tasks: int | None = None
    """Of any one step."""
    failed_steps: int | None = None
    elapsed: int | None = None
    """sacct's Elapsed, which leaves out time spent suspended. Until the job ends, it is only that so far."""
    suspended: int | None = None
    """The seconds that squeue has shown it to have spent suspended, up to when it last resumed."""
    het_job_id: int | None = None
    het_job_offset: int | None = None
    clocks_back_at: int | None = None
    """Set if some of its times were read off a local clock in the hour that comes twice, and may be an hour out."""
    read_bytes: int | None = None
    """What its steps had read by Slurm's last sample of each, from files, caches and pipes alike."""
    written_bytes: int | None = None
    gpu_busy_seconds: float | None = None
    """The most that its GPUs can have been busy, added up over them. Slurm keeps only each task's peak."""
    gpu_memory_bytes: int | None = None
    """The peak of its largest step."""
    unix_group: str | None = None
    """Only sacct is asked for it, since squeue would look up the name for every job at every poll."""
    failed_node: str | None = None
    """The node whose failure ended it, where Slurm says."""
    cancelled_by: str | None = None
    """The uid of whoever cancelled it. `user_labels` hides all but root's, which is "0". Judge by `canceller`."""
    canceller: str | None = None
    """Who that was: "owner", "root" (which can be Slurm itself) or "other". None if the record cannot tell."""
    folder: str | None = None
    command: str | None = None
    """Hashes of its working folder and of its script's name. `PathHasher` keys them before they are sent or stored."""
    extension: str | None = None
    """Its script's: one of `launch.EXTENSIONS`, or else "other" or "none"."""
    dependency: str | None = None
    """The kinds of dependency that it was seen to have, as in "afterok,singleton"."""
    blamed_at: float | None = None
    """When it became known that an incident had ended it. Only the store has this."""
    chain_id: int | None = None
    """For a timeout that was a checkpoint, the id of the first job of its chain. Only the store has this."""
    executables: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[int, int]:
        """What identifies the attempt within its cluster."""
        return self.job_id, self.submit

    @property
    def clusters_fault_at(self) -> float | None:
        """Return when it became known that its failure was the cluster's, or None if it was not."""
        return self.end if self.state in LOST else self.blamed_at

    @property
    def is_checkpoint(self) -> bool:
        return self.chain_id is not None

    @property
    def run_time(self) -> int | None:
        """Return the seconds that an attempt ran for, once it has ended."""
        if self.start is None or self.end is None:
            return None
        return max(self.end - self.start - (self.suspended or 0), 0) if self.elapsed is None else self.elapsed


def cpus_asked_for(job: Job) -> int:
    """Return the CPUs requested, or 0 if not known. Slurm may allocate more, as whole cores or nodes."""
    return min(filter(None, (job.cpus, job.requested_cpus)), default=0)


def has_own_name(job: Job) -> bool:
    return job.name not in NO_NAMES


def without_numbers(name: str) -> str:
    """`run-17` and `run-18` come from one script."""
    return re.sub(r"\d+", "#", name)


def stand_in_id(array_job_id: int, array_tasks: str) -> int:
    """Number an array task whose raw id is not known. A list of tasks goes by its first."""
    first = re.match(r"[0-9]{1,7}(?![0-9])", array_tasks)  # Slurm's highest index is 4,000,000.
    if first is None:
        raise ValueError(f"not a list of array tasks: {array_tasks[:60]!r}")
    return STAND_IN_IDS + array_job_id * 10**7 + int(first[0])


def job_from_sacct(row: Mapping[str, str]) -> Job:
    """Read a job's own row, not a step's. Raises KeyError without JobIDRaw, Submit or State."""

    def cell(name: str) -> str:
        return row.get(name, "")

    submit, start = values.parse_time(row["Submit"]), values.parse_time(cell("Start"))
    if submit is None:
        raise ValueError("the job has no submit time")
    array_job_id, _, tasks = cell("JobID").partition("_")
    het_job_id, _, offset = cell("JobID").partition("+")
    nodes, end = cell("NodeList").replace("None assigned", ""), values.parse_time(cell("End"))
    if "NodeList" in row and not nodes:
        start = None  # Before 22.05, a job that was cancelled in the queue has a start time but no node.
    exit_code, _, signal = cell("ExitCode").partition(":")
    limit = values.parse_duration(cell("Timelimit")) or values.parse_minutes(cell("TimelimitRaw"))
    asked, given = values.parse_tres(cell("ReqTRES")), values.parse_tres(cell("AllocTRES"))
    cpus = asked.cpus or values.parse_count(cell("ReqCPUS"))
    node_count = asked.node_count or values.parse_count(cell("ReqNodes"))
    memory = asked.memory_bytes or values.parse_requested_memory(cell("ReqMem"), cpus, node_count)
    held_cpus = given.cpus or values.parse_count(cell("AllocCPUS") or cell("NCPUS")) or cpus
    held_nodes = given.node_count or values.parse_count(cell("AllocNodes") or cell("NNodes")) or _count_nodes(nodes)
    held_nodes = held_nodes or node_count
    # Memory that is asked for by the CPU or node comes with each that the job is given, though it asked for fewer.
    is_by_unit = cell("ReqMem").endswith(("c", "n"))
    held_memory = values.parse_requested_memory(cell("ReqMem"), held_cpus, held_nodes) if is_by_unit else None
    cancelled_by = re.sub(r"^root$", ROOT, row["State"].partition(" by ")[2].strip())
    return Job(
        int(row["JobIDRaw"]),
        submit,
        row["State"].partition(" ")[0],
        cell("User"),
        cell("Account"),
        cell("Partition"),
        cell("QOS"),
        cell("JobName"),
        int(array_job_id) if tasks else None,
        tasks.strip("[]"),
        eligible=values.parse_time(cell("Eligible")),
        start=start,
        end=end,
        time_limit=limit,
        nodes=nodes,
        exit_code=int(exit_code) if exit_code else None,
        signal=int(signal) if signal else None,
        cpu_seconds=values.parse_duration(cell("TotalCPU")),
        cpus=held_cpus,
        memory_bytes=given.memory_bytes or held_memory or memory,
        node_count=held_nodes,
        gpus=given.gpus if cell("AllocTRES") else asked.gpus,
        requested_cpus=cpus,
        requested_memory_bytes=memory,
        requested_nodes=node_count,
        elapsed=_elapsed(row, start, end) if start else None,
        het_job_id=int(het_job_id) if offset else None,
        het_job_offset=int(offset) if offset else None,
        unix_group=cell("Group") or None,
        failed_node=None if cell("FailedNode") in ("", "None", "(null)", "Unknown") else cell("FailedNode"),
        cancelled_by=cancelled_by or None,
        canceller=_canceller(cancelled_by, cell("UID"), cell("User")),
        **launch_from_sacct(cell("WorkDir"), cell("SubmitLine"), cell("JobName"))._asdict(),
    )


def _canceller(cancelled_by: str, uid: str, user: str) -> str | None:
    """sacct gives a uid, but a tool that has rewritten its output may give a name."""
    if not cancelled_by:
        return None
    if cancelled_by == ROOT:
        return "root"
    if cancelled_by in (uid, user):
        return "owner"
    return "other" if (uid.isdecimal() if cancelled_by.isdecimal() else user) else None


def _count_nodes(hostlist: str) -> int | None:
    """A list that a narrow column has cut short gives no count."""
    try:
        return None if hostlist.endswith("+") else count_hosts(hostlist) or None
    except BadValueError:
        return None


def _elapsed(row: Mapping[str, str], start: int, end: int | None) -> int | None:
    if raw := row.get("ElapsedRaw"):
        return int(raw) if raw.isdecimal() else None
    if (seconds := values.parse_duration(row.get("Elapsed", ""))) is not None:
        return round(seconds)
    suspended = values.parse_duration(row.get("Suspended", ""))
    return end - start - round(suspended) if suspended and end and suspended <= end - start else None


def verdicts(failures: Collection[str]) -> dict[str, bool]:
    """Tell, by state, whether a job failed. A state that is left out, as CANCELLED is by default, says neither."""
    return dict.fromkeys(("COMPLETED", *FAILURES), False) | dict.fromkeys(failures, True)


def count_tasks(job: Job) -> int:
    """Return how many jobs the record stands for: 1, or the tasks of an array that have yet to start."""
    try:
        return min(values.count_array_tasks(job.array_tasks), MAX_ARRAY_TASKS)
    except (OverflowError, ValueError):  # sacct cuts a long list short.
        return 1
