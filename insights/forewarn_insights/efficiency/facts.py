"""Facts that follow from a job's record: its run time, and the shares of its request that it used."""

import math
from collections.abc import Sequence
from signal import SIGKILL
from typing import Literal, NamedTuple

from forewarn_alerting.store.usage import JobRecord
from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.repeated_hour import readings
from forewarn_common.slurm.steps import WAITING_SCRIPT

MIB = 1 << 20
BRIEF = 60
"""A job that is cut short within this many seconds has shown nothing of its needs."""
_INSTANT = 3  # Slurm's times are whole seconds.
OVERRUN = 300
"""Slurm can take this many seconds to stop a job at its time limit."""
# Rounding, and limits that are loosely enforced, let a job use a little more than it holds.
_MAX_PLAUSIBLE = 1.25
SHORT_RUN = 180
"""The 30 seconds after Slurm's last sample are much of such a job, and its memory may have gone on growing."""
_SAMPLED_ENOUGH = 0.8
_STALLED = 0.1
# In busy CPUs.
_AT_WORK, _SERIAL = 0.5, (0.8, 1.1)

Basis = Literal["", "sacct", "at most", "at least", "series"]
"""Where a share comes from. `at most` and `at least` are bounds from sacct."""


class Share(NamedTuple):
    """The share of an allocation that was used, and where that figure comes from."""

    value: float | None = None
    basis: Basis = ""

    @property
    def is_beyond_allocation(self) -> bool:
        """Whether the share is too high: either the figure is corrupt, or the job used more than it was given."""
        return (self.value or 0) > _MAX_PLAUSIBLE and self.basis != "at most"


def elapsed(job: Job) -> int | None:
    """Return the run time, or None if it is only End minus Start and a suspension or clock change may distort it."""
    if job.elapsed is None and job.start and job.end:
        was_suspended = (job.run_time or 0) > (job.time_limit or math.inf) + OVERRUN
        turn = job.clocks_back_at
        if was_suspended or (turn and any(len(readings(time, turn)) > 1 for time in (job.start, job.end))):
            return None
    return job.run_time


def was_clusters_fault(job: Job) -> bool:
    return job.clusters_fault_at is not None


def ran_side_by_side(job: Job) -> bool:
    return (job.most_steps or 0) > 1


def ran_out_of_memory(job: Job) -> bool:
    """Check the state and the reason. If only a step ran out of memory, the state is that of the script."""
    return job.state == "OUT_OF_MEMORY" or job.reason == "OutOfMemory"


def was_killed(job: Job) -> bool:
    """Check for SIGKILL, the only sign of running out of memory without cgroups. sacct may print 137 as 9."""
    return job.state == "FAILED" and (job.signal == SIGKILL or job.exit_code in (SIGKILL, 128 + SIGKILL))


def is_too_brief(job: Job) -> bool:
    seconds = elapsed(job)
    return seconds is not None and seconds < (_INSTANT if job.state in ("COMPLETED", "TIMEOUT") else BRIEF)


def peak_of_all_tasks(job: Job) -> int | None:
    """Return the whole job's peak memory, if known. MaxRSS is that of only one task."""
    if job.most_steps == 0 and (job.node_count or 1) > 1:
        return None  # Its script ran on the first node, and nothing measured the others.
    if ran_side_by_side(job):
        return job.total_rss_bytes if job.most_tasks else None
    return job.step_rss_bytes or (job.max_rss_bytes if job.cpus == 1 else None)


def with_bounds(record: JobRecord) -> JobRecord:
    """Fill in the totals of a job of which the store has only the largest step, as it has from forewarn 0.1.0."""
    job = record.job
    task, step, cpus = job.max_rss_bytes or 0, job.step_rss_bytes, job.cpus
    if job.most_steps is not None or not step or not cpus or task < WAITING_SCRIPT:
        return record
    is_one_task = step == task
    if is_one_task and (job.node_count or 1) > 1:
        return record  # Only its first node may have been measured.
    busy = (cpu_share(record).value or 0) * cpus
    if is_one_task and busy >= _AT_WORK:
        job = job._replace(most_tasks=1)
    if sampled_peak(record):
        return record._replace(job=job)
    # Each CPU may have run a task as large as the largest, unless just one was at work throughout. So may the script.
    total = max(step, task * (1 if is_one_task and _SERIAL[0] <= busy <= _SERIAL[1] else cpus)) + task
    return record._replace(job=job._replace(total_rss_bytes=total, rss_bytes_per_cpu=math.ceil(total / cpus)))


def sampled_peak(record: JobRecord) -> float:
    """Return the most memory that its series show, or 0 if they miss much of its run."""
    job = record.job
    span = (job.end or 0) - (job.start or 0)
    if record.sampled_seconds < max(span * _SAMPLED_ENOUGH, SHORT_RUN):
        return 0
    return record.usage.get("memory_efficiency", 0) * (job.memory_bytes or 0)


def cpu_share(record: JobRecord) -> Share:
    job = record.job
    # A node that dies takes its steps' CPU time with it.
    if job.cpu_seconds and job.cpus and job.state != "NODE_FAIL" and (seconds := elapsed(job)):
        return Share(job.cpu_seconds / (job.cpus * seconds), "sacct")
    return _sampled(record, "cpu_efficiency")


def memory_share(record: JobRecord) -> Share:
    job, sampled = record.job, _sampled(record, "memory_efficiency")
    if not job.max_rss_bytes or not job.memory_bytes:
        return sampled
    if total := peak_of_all_tasks(job):
        return Share(total / job.memory_bytes, "at most" if total > job.max_rss_bytes else "sacct")
    least = job.max_rss_bytes / job.memory_bytes
    return sampled if (sampled.value or 0) > least else Share(least, "at least")


def time_share(job: Job) -> Share:
    seconds = elapsed(job)
    return Share(seconds / job.time_limit, "sacct") if seconds is not None and job.time_limit else Share()


def gpu_share(record: JobRecord) -> Share:
    job = record.job
    if (busy := record.statistic("gpu_utilization")) is not None:
        return Share(busy, "series")
    if job.gpu_busy_seconds and job.gpus and (seconds := elapsed(job)):
        return Share(min(job.gpu_busy_seconds / (job.gpus * seconds), 1), "at most")
    return Share()


def io_rates(record: JobRecord) -> tuple[float, float] | None:
    """Return the bytes that it read and wrote a second, from its series or else from sacct."""
    read, written = (record.statistic(f"{way}_bytes_per_second") for way in ("read", "written"))
    if read is not None and written is not None:
        return read, written
    job = record.job
    if job.read_bytes is None or job.written_bytes is None or not (seconds := elapsed(job)):
        return None
    return job.read_bytes / seconds, job.written_bytes / seconds


def stall(record: JobRecord, resource: Literal["cpu", "memory"]) -> float:
    """Return the share of the time in which the job waited for the resource, or 0 if that is small or not known."""
    share = record.usage.get(f"{resource}_stall", 0)
    return share if share >= _STALLED else 0


def _sampled(record: JobRecord, name: str) -> Share:
    return Share(record.usage[name], "series") if name in record.usage else Share()


def latest_attempts(records: Sequence[JobRecord]) -> list[JobRecord]:
    """Keep each job's last attempt."""
    return list({record.job.job_id: record for record in sorted(records, key=lambda r: r.job.submit)}.values())


def label_of(job: Job) -> str:
    """Return the id as Slurm's commands print it: `123`, `123_4`, `123_[5-9]` or `123+1`."""
    if job.het_job_id is not None:
        return f"{job.het_job_id}+{job.het_job_offset}"
    if job.array_job_id is None:
        return str(job.job_id)
    return f"{job.array_job_id}_{job.array_tasks if job.array_tasks.isdigit() else f'[{job.array_tasks}]'}"
