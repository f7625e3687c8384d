"""What to ask for next time: never less than a job is known or likely to have used, and nothing where that is unknown.

An array's tasks share one script, so the advice must suit them all.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from forewarn_alerting.store.store import Store
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.durations import HOUR, format_rounded
from forewarn_common.slurm.jobs import Job, count_tasks, cpus_asked_for
from forewarn_common.slurm.repeated_hour import is_repeated_hour
from forewarn_common.text import size
from forewarn_insights.efficiency import facts
from forewarn_insights.efficiency.facts import MIB, latest_attempts
from forewarn_insights.efficiency.scores import SMALL_MEMORY, SMALL_TIME

_MEMORY_MARGIN, _SHORT_RUN_MEMORY_MARGIN = 1.25, 2
TIME_MARGIN = 1.5
_WORTH_CUTTING, _WORTH_RAISING = 0.75, 1.25
_NEAR_LIMIT = 0.9
_MIN_JOBS_FOR_LIMITS = 100


class Advice(NamedTuple):
    line: str
    """A whole `#SBATCH` line."""
    why: str


class PartitionLimits(NamedTuple):
    """The largest requests that the partition has recently granted, or 0 if not known."""

    node_memory: float = 0
    time_limit: float = 0


def limits_for(store: Store, cluster: str, partition: str) -> PartitionLimits:
    count, memory, time_limit = store.jobs.largest_requests(cluster, partition)
    return PartitionLimits(memory, time_limit) if count >= _MIN_JOBS_FOR_LIMITS else PartitionLimits()


def advise(
    attempts: Sequence[JobRecord], limits: PartitionLimits, components: Sequence[JobRecord] = ()
) -> list[Advice]:
    """Work out `#SBATCH` lines from every attempt of a job or array. `components` are for a heterogeneous job."""
    together = components or attempts
    latest = latest_attempts(together)
    jobs = [record.job for record in latest]
    if more := _more_memory(_own_ends(attempts), limits) + _more_time(_own_ends(together), limits):
        return more
    ran = [facts.with_bounds(record) for record in attempts if record.job.start is not None]
    if not ran or not _shows_its_needs(jobs, [record.job for record in together]):
        return []
    # A job that was requeued may have gone on from a checkpoint, so its last run is not its length.
    if len(together) > len(latest) or not all(_shows_its_pace(record) for record in latest if record.job.start):
        return _fitted_memory(ran)
    # Fewer CPUs for one component could slow them all.
    cpus = None if components else _fewer_cpus(ran, limits)
    memory = _fitted_memory(ran, keeps_cpus=not cpus) or (_same_memory(ran) if cpus else [])
    return _cpu_lines(ran, cpus) + memory + _fitted_time(jobs, cpus, limits)


def _own_ends(attempts: Sequence[JobRecord]) -> list[Job]:
    """A job that timed out on a hung file system, say, needs no more than it had."""
    return [record.job for record in latest_attempts(attempts) if not facts.was_clusters_fault(record.job)]


def _shows_its_needs(latest: Sequence[Job], attempts: Sequence[Job]) -> bool:
    if any(job.end is None for job in latest):
        return False
    if any(facts.ran_out_of_memory(job) or facts.was_killed(job) or job.state == "TIMEOUT" for job in attempts):
        return False
    # A task that stopped halfway may be the one that needs the most.
    worked = [job for job in latest if job.start and not facts.is_too_brief(job)]
    are_most = len(worked) > sum(map(count_tasks, latest)) / 2
    return are_most and all(job.state == "COMPLETED" and not job.failed_steps for job in worked)


def _shows_its_pace(record: JobRecord) -> bool:
    """Check that the run time can be trusted. A job that used more CPUs than it had is slower when held to them."""
    job = record.job
    if job.elapsed is None and is_repeated_hour((job.end or 0) + HOUR):
        return False  # forewarn 0.1.0 took every such local time for the earlier hour.
    return facts.elapsed(job) is not None and (
        facts.is_too_brief(job) or not facts.cpu_share(record).is_beyond_allocation
    )


def _more_memory(jobs: Sequence[Job], limits: PartitionLimits) -> list[Advice]:
    starved = [job for job in jobs if facts.ran_out_of_memory(job)]
    if not any(job.memory_bytes for job in starved):
        return []
    had = max((job.memory_bytes or 0) / (job.node_count or 1) for job in jobs)
    amount, why = doubled(max(had, *(job.max_rss_bytes or 0 for job in jobs)), limits.node_memory)
    how = _replacing(jobs)
    if any((job.node_count or 1) > 1 or facts.ran_side_by_side(job) for job in jobs):
        # Shares by the CPU can differ from node to node, and let steps run side by side.
        how = "If the script asks by the CPU or GPU, double that instead."
    if any(job.most_steps for job in starved):
        how += " Raise any --mem of srun too."
    return [Advice(memory_line("mem", amount), f"{size(had)} a node was too little. {why} {how}")]


def _more_time(jobs: Sequence[Job], limits: PartitionLimits) -> list[Advice]:
    stopped = [job for job in jobs if job.state == "TIMEOUT" and not job.is_checkpoint]
    had = max((job.time_limit or job.run_time or 0 for job in stopped), default=0)
    if not had:
        return []
    # A site can let jobs run over their limit, and another task can have had a longer one.
    longest = max(facts.elapsed(job) or 0 for job in jobs)
    seconds, why = doubled(longest if longest > had + facts.OVERRUN else had, limits.time_limit)
    return [Advice(time_line(seconds), f"{format_rounded(had)} was too short. {why}")]


def doubled(had: float, limits: float) -> tuple[float, str]:
    if had * _WORTH_RAISING <= limits < 2 * had:
        return limits, "This is the most that its partition has recently granted."
    why = "How much it needs is not known, so try twice that."
    return 2 * had, why + (" Its partition has not recently granted as much." if 0 < limits < 2 * had else "")


def _fewer_cpus(ran: Sequence[JobRecord], limits: PartitionLimits) -> int | None:
    busiest, jobs = 0.0, [record.job for record in ran]
    for record in ran:
        job, share = record.job, facts.cpu_share(record)
        if facts.is_too_brief(job):
            continue
        # Memory may come with each CPU, so it must be known, and have been enough, in order to be kept as it was.
        if share.value is None or not _is_one_program(job) or (job.memory_bytes or 0) < (job.max_rss_bytes or 1):
            return None
        if facts.stall(record, "cpu"):  # It had more work ready than it could run.
            return None
        busiest = max(busiest, share.value * (job.cpus or 0), record.statistic("cpus_busy", "p95") or 0)
    enough = max(math.ceil(busiest - 0.1), 1)
    longest_allowed = max(limits.time_limit or math.inf, *(job.time_limit or 0 for job in jobs))
    is_worthwhile = enough <= min(map(cpus_asked_for, jobs)) / 2
    return enough if is_worthwhile and _slowed(jobs, enough) <= longest_allowed else None


def _is_one_program(job: Job) -> bool:
    """Check for one task on one node with no GPU. For other jobs, the effect of fewer CPUs is not known."""
    return job.most_tasks == 1 and not facts.ran_side_by_side(job) and (job.node_count or 1) == 1 and not job.gpus


def _cpu_lines(ran: Sequence[JobRecord], cpus: int | None) -> list[Advice]:
    if cpus is None:
        return []
    srun = " Lower any -c of srun to match." if any(record.job.most_steps for record in ran) else ""
    return [
        Advice("#SBATCH --ntasks=1", "More tasks help only a program that is started as several, as with MPI."),
        Advice(f"#SBATCH --cpus-per-task={cpus}", f"It kept no more than this many CPUs busy, on average.{srun}"),
    ]


def _fitted_memory(ran: Sequence[JobRecord], *, keeps_cpus: bool = True) -> list[Advice]:
    jobs = [record.job for record in ran]
    if any(map(facts.ran_side_by_side, jobs)):
        return []  # Each has a share of the job's memory, by options that the record lacks.
    if any(map(_relies_on_unasked_cpus, ran)):
        return []
    if any(facts.stall(record, "memory") for record in ran):
        return []  # It is short of room for its files' cache, which no peak counts.
    is_bound = any(job.total_rss_bytes and job.most_steps is None for job in jobs)
    # Only --mem-per-cpu follows nodes' unequal shares of the tasks, and lets any steps still run side by side.
    by_cpu = any((job.node_count or 1) > 1 for job in jobs) or (is_bound and keeps_cpus and jobs[0].cpus != 1)
    peaks = [(_peak_per_cpu if by_cpu else _peak)(record) for record in ran]
    if not any(peaks) or not all(peak or facts.is_too_brief(job) for peak, job in zip(peaks, jobs, strict=True)):
        return []
    enough = max(SMALL_MEMORY, *(peak * memory_margin(job) for peak, job in zip(peaks, jobs, strict=True)))
    if any(enough * (job.cpus or 1 if by_cpu else 1) > (job.memory_bytes or 0) * _WORTH_CUTTING for job in jobs):
        return []
    option, other, each = ("mem-per-cpu", "--mem", " a CPU") if by_cpu else ("mem", "--mem-per-cpu", "")
    srun = " Lower any --mem of srun to match." if any(job.most_steps for job in jobs) else ""
    used = f"It {'can have used' if is_bound else 'used'} up to {size(max(peaks))}{each}"
    why = f"{used}, and this leaves a margin. {_replacing(jobs, other)}{srun}"
    return [Advice(memory_line(option, enough), why)]


def _relies_on_unasked_cpus(record: JobRecord) -> bool:
    """Check for use of over twice the CPUs requested. With MaxMemPerCPU, less memory would take those away."""
    job, asked = record.job, cpus_asked_for(record.job)
    busy = min(facts.cpu_share(record).value or 1, 1) * (job.cpus or 0)
    return busy > 2 * asked


def _peak(record: JobRecord) -> float:
    """Return the most that a job on one node can have used, or 0 if that is not known."""
    job = record.job
    sampled = record.usage.get("memory_efficiency", 0) * (job.memory_bytes or 0)
    if not job.total_rss_bytes and not facts.sampled_peak(record):
        return 0
    return max(sampled, job.total_rss_bytes or 0, job.step_rss_bytes or 0, job.max_rss_bytes or 0)


def _peak_per_cpu(record: JobRecord) -> float:
    """Return the peak memory per requested CPU, since next time the job may get only those."""
    job = record.job
    if not job.rss_bytes_per_cpu or not job.cpus:
        return 0
    sampled = record.usage.get("memory_efficiency", 0) * (job.memory_bytes or 0)
    return max(job.rss_bytes_per_cpu * job.cpus, sampled) / cpus_asked_for(job)


def memory_margin(job: Job) -> float:
    return _SHORT_RUN_MEMORY_MARGIN if (job.run_time or 0) < facts.SHORT_RUN else _MEMORY_MARGIN


def _same_memory(ran: Sequence[JobRecord]) -> list[Advice]:
    why = "As much as before, in place of any --mem-per-cpu, which would give less on fewer CPUs."
    return [Advice(memory_line("mem", max(record.job.memory_bytes or 0 for record in ran)), why)]


def _replacing(jobs: Sequence[Job], option: str = "--mem-per-cpu") -> str:
    return f"It replaces any {option}{' or --mem-per-gpu' if any(job.gpus for job in jobs) else ''}."


def _slowed(jobs: Sequence[Job], cpus: int) -> float:
    """Give the longest that it can take on fewer CPUs. At worst, all of its work is added to the time that it took."""
    longest = max(job.run_time or 0 for job in jobs)
    return longest + max(job.cpu_seconds or longest * cpus for job in jobs) / cpus


def _fitted_time(jobs: Sequence[Job], cpus: int | None, limits: PartitionLimits) -> list[Advice]:
    longest = max(job.run_time or 0 for job in jobs)
    needed = _slowed(jobs, cpus) if cpus else longest
    limit = min(job.time_limit or math.inf for job in jobs)
    enough = max(longest * TIME_MARGIN, needed, SMALL_TIME)
    if enough <= limit * _WORTH_CUTTING:
        why = "and a shorter limit can start sooner"
    elif needed > limit * _NEAR_LIMIT:
        enough = max(min(enough, limits.time_limit or math.inf), needed)
        why = "and may take longer on fewer CPUs" if cpus else "which is close to its limit"
        if enough <= limit:
            return []
    else:
        return []
    return [Advice(time_line(enough), f"It took {format_rounded(longest)}, {why}.")]


def memory_line(option: str, amount: float) -> str:
    mebibytes = math.ceil(amount / MIB)
    return f"#SBATCH --{option}=" + (f"{mebibytes}M" if mebibytes % 1024 else f"{mebibytes // 1024}G")


def time_line(seconds: float) -> str:
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    days, hours = divmod(hours, 24)
    return f"#SBATCH --time={f'{days}-' if days else ''}{hours:02}:{minutes:02}:00"
