"""What a job's steps say of its memory, I/O and GPU use, which sacct gives nowhere else."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from forewarn_common.slurm import values
from forewarn_common.slurm.jobs import Job

NO_TOTALS: Mapping[str, Any] = dict.fromkeys(
    (
        *("step_rss_bytes", "total_rss_bytes", "rss_bytes_per_cpu", "most_steps", "most_tasks", "failed_steps"),
        *("read_bytes", "written_bytes", "gpu_busy_seconds", "gpu_memory_bytes"),
    )
)
"""The fields that hold only if no step is missing."""
WAITING_SCRIPT = 32 << 20
"""The most memory of a script that is only a shell and the srun that it waits for."""

_NOT_SRUN = ("batch", "extern", "interactive")
# Slurm samples a step as it starts, when it is no larger than a shell, and then every 30 seconds by default.
_SURELY_SAMPLED = 60
_JUST_STARTED = 12 << 20
_STARTUP_IO = 1 << 20
# Filling memory takes CPU time.
_IDLE_CPU_SECONDS = 0.1
_LONG_WAIT = 600
_WAITING_CPUS = 0.02


class Step(NamedTuple):
    name: str
    state: str
    start: int | None
    end: int | None
    peak: int
    """Of its largest task. A step that ended before its first sample has 0."""
    tasks: int | None
    cpus: int | None
    nodes: int | None
    cpu_seconds: float = 0.0
    read: int | None = None
    written: int | None = None
    gpu_percent: int = 0
    """The sum of its tasks' peaks, in which each GPU counts up to 100."""
    gpu_memory: int = 0

    @property
    def is_srun(self) -> bool:
        return self.name not in _NOT_SRUN


def step_from_sacct(row: Mapping[str, str], start: int | None, end: int | None) -> Step:
    name = (row.get("JobIDRaw") or row.get("JobID", "")).partition(".")[2]
    given, usage = values.parse_tres(row.get("AllocTRES", "")), row.get("TRESUsageInTot", "")
    return Step(
        name,
        row.get("State", "").partition(" ")[0].upper(),
        start,
        end,
        values.parse_bytes(row.get("MaxRSS", "")) or 0,
        values.parse_count(row.get("NTasks", "")) or (1 if name in _NOT_SRUN else None),
        given.cpus or values.parse_count(row.get("AllocCPUS") or row.get("NCPUS", "")),
        given.node_count or values.parse_count(row.get("AllocNodes") or row.get("NNodes", "")),
        values.parse_duration(row.get("TotalCPU", "")) or 0.0,
        values.parse_usage(usage, "fs/disk"),
        values.parse_usage(row.get("TRESUsageOutTot", ""), "fs/disk"),
        values.parse_usage(usage, "gres/gpuutil") or 0,
        values.parse_usage(usage, "gres/gpumem") or 0,
    )


def with_steps(job: Job, steps: Sequence[Step]) -> Job:
    """Return the job with the usage and step counts that its steps give."""
    if not steps:
        return job
    if job.state != "OUT_OF_MEMORY" and any(step.state.startswith("OUT_OF_ME") for step in steps):
        job = job._replace(reason="OutOfMemory")  # Slurm's own word. The job's state is only that of its script.
    if sampled := [step for step in steps if step.peak]:
        sizes = [step.peak * (step.tasks or 0) if step.is_srun else step.peak for step in sampled]
        # One step of unknown size leaves the largest unknown.
        largest = max(sizes) if all(sizes) else None
        job = job._replace(max_rss_bytes=max(step.peak for step in sampled), step_rss_bytes=largest)
    sruns = [step for step in steps if step.is_srun]
    if _lacks_steps(job, sruns) or (not sruns and _only_waited(job)):
        return job._replace(**NO_TOTALS)
    job = job._replace(
        most_steps=_max_concurrent(sruns, lambda _: 1),
        most_tasks=max((step.tasks or 0 for step in sruns), default=1) if all(step.tasks for step in sruns) else None,
        failed_steps=sum(step.state not in ("", "COMPLETED", "RUNNING", "SUSPENDED") for step in sruns),
    )
    job = _with_io_and_gpus(job, steps)
    # With no NTasks, each CPU may have run a task as large as the largest.
    steps = [step if step.tasks else step._replace(tasks=step.cpus or job.cpus) for step in steps]
    working = sruns or [step for step in steps if step.name == "batch"]
    if not sampled or not all(step.tasks for step in steps) or _missed_by_sampling(job, working):
        return job
    total = _max_concurrent(steps, lambda step: step.peak * (step.tasks or 0))
    return job._replace(total_rss_bytes=total, rss_bytes_per_cpu=_per_cpu(job, steps))


def _with_io_and_gpus(job: Job, steps: Sequence[Step]) -> Job:
    """Each step counts only its own processes, so the script's bytes do not include those of its sruns."""
    steps = [step for step in steps if step.name] or steps  # One with no name is the job's row, which repeats them.
    working = [step for step in steps if step.is_srun] or [step for step in steps if step.name != "extern"]
    missed = [step for step in working if _io_was_missed(job, step)]
    if len(missed) == len(working) or _are_much_of(job, missed):
        return job
    read, written = _total([step.read for step in steps]), _total([step.written for step in steps])
    # Slurm also gives 0 where it cannot measure a GPU, so that is no sign of an idle one.
    busy = sum(step.gpu_percent / 100 * max(_seconds(job, step), 1) for step in steps)
    memory = max(step.gpu_memory for step in steps)
    return job._replace(
        read_bytes=read, written_bytes=written, gpu_busy_seconds=busy or None, gpu_memory_bytes=memory or None
    )


def _io_was_missed(job: Job, step: Step) -> bool:
    """Return whether Slurm saw no more of the step than its start. No program starts without reading."""
    moved = (step.read or 0) + (step.written or 0)
    return step.read == 0 or moved < (1 if _seconds(job, step) >= _SURELY_SAMPLED else _STARTUP_IO)


def _total(amounts: Sequence[int | None]) -> int | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known and sum(known) <= values.MAX_USAGE else None


def _lacks_steps(job: Job, sruns: Sequence[Step]) -> bool:
    """Return whether step numbers, which start at 0, are missing. sacct leaves out those that ended before -S."""
    numbers = {int(step.name) for step in sruns if step.name.isdecimal() and len(step.name) < 20}
    return job.het_job_id is None and max(numbers, default=-1) >= len(numbers)


def _only_waited(job: Job) -> bool:
    """Return whether the job is a shell that long sat idle, waiting for something unrecorded, such as cut steps."""
    seconds = job.run_time or 0
    is_shell = 0 < (job.max_rss_bytes or 0) < WAITING_SCRIPT
    return is_shell and seconds >= _LONG_WAIT and (job.cpu_seconds or 0) < seconds * _WAITING_CPUS


def _missed_by_sampling(job: Job, steps: Sequence[Step]) -> bool:
    """Return whether the steps whose memory Slurm never saw at work are much of the job."""
    was_idle = 0 < (job.cpu_seconds or 0) < _IDLE_CPU_SECONDS

    def is_unseen(step: Step) -> bool:
        return not step.peak if _seconds(job, step) >= _SURELY_SAMPLED else step.peak < _JUST_STARTED and not was_idle

    return _are_much_of(job, list(filter(is_unseen, steps)))


def _are_much_of(job: Job, steps: Sequence[Step]) -> bool:
    """Return whether these steps took a minute in all, or half of the job's time."""
    seconds = sum(_seconds(job, step) for step in steps)
    return seconds > 0 and seconds >= min(_SURELY_SAMPLED, (job.run_time or 0) / 2)


def _seconds(job: Job, step: Step) -> int:
    return step.end - step.start if step.start and step.end else job.run_time or 0


def _max_concurrent(steps: Sequence[Step], amount: Callable[[Step], int]) -> int:
    """Return the peak sum of `amount`. The script, and any step of unknown times, counts throughout."""
    throughout, changes = 0, []
    for step in steps:
        if not step.is_srun or not step.start or not step.end or step.end < step.start:
            throughout += amount(step)
        elif step.start < step.end:
            changes += [(step.start, 2, amount(step)), (step.end, 0, -amount(step))]
        else:  # Within one second: after those that end in it, before those that start, and one at a time.
            changes += [(step.start, 1, amount(step)), (step.start, 1, -amount(step))]
    changes.sort(key=lambda change: change[:2])
    return throughout + max(accumulate(change[2] for change in changes), default=0)


def _per_cpu(job: Job, steps: Sequence[Step]) -> int | None:
    """Return the peak memory per CPU. With --mem-per-cpu, a node or step gets only that of its own CPUs."""
    if not job.cpus or not job.node_count:
        return None
    node_cpus = job.cpus / job.node_count
    sruns = [step for step in steps if step.is_srun and step.peak]
    if job.node_count > 1 and not any(min(step.tasks or 1, step.nodes or math.inf) > 1 for step in sruns):
        return None  # Nothing was measured across its nodes, as when mpirun starts its ranks over SSH.
    densest, min_cpus = 0.0, node_cpus
    for step in sruns:
        tasks = step.tasks or 1
        nodes = step.nodes or min(tasks, job.node_count)
        task_cpus = (step.cpus / nodes if step.cpus else node_cpus) / math.ceil(tasks / nodes)
        densest, min_cpus = max(densest, step.peak / task_cpus), min(min_cpus, task_cpus)
    # The script runs on the first node, which may have been given the CPUs of just one task.
    return math.ceil(densest + sum(step.peak for step in steps if not step.is_srun) / min_cpus)
