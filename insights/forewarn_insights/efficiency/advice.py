"""What to ask for next time. An array's tasks share one script, so the advice must suit them all."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from forewarn_common.durations import format_rounded
from forewarn_common.jobs import Job
from forewarn_insights.efficiency import facts
from forewarn_insights.efficiency.facts import MIB
from forewarn_insights.efficiency.records import Record, latest_attempts
from forewarn_insights.efficiency.scores import SMALL_MEMORY, SMALL_TIME
from forewarn_insights.efficiency.wording import size

_MEMORY_MARGIN = 1.25
_TIME_MARGIN = 1.5
_WORTH_CUTTING, _WORTH_RAISING = 0.75, 1.25
_NEAR_LIMIT = 0.9


class Advice(NamedTuple):
    line: str
    """A whole `#SBATCH` line."""
    why: str


class Ceiling(NamedTuple):
    """The most that the partition has been seen to grant, or 0."""

    node_memory: float = 0
    time_limit: float = 0


def advise(attempts: Sequence[Record], ceiling: Ceiling) -> list[Advice]:
    """Take every attempt of one job, or of one array's tasks."""
    latest = [record.job for record in latest_attempts(attempts)]
    if more := _more_memory(latest, ceiling) + _more_time(latest, ceiling):
        return more
    ran = [record for record in attempts if record.job.start is not None]
    if not _shows_its_needs(latest, [record.job for record in ran]):
        return []
    cpus = _fewer_cpus(ran)
    # A job that was requeued may have gone on from a checkpoint, so its last run is not its length.
    time = _fitted_time(latest, cpus, ceiling) if len(attempts) == len(latest) else []
    return _cpu_lines(cpus) + _fitted_memory(ran, pin=bool(cpus)) + time


def _shows_its_needs(latest: Sequence[Job], ran: Sequence[Job]) -> bool:
    if any(job.end is None for job in latest):
        return False
    if any(facts.ran_out_of_memory(job) or facts.was_killed(job) or job.state == "TIMEOUT" for job in ran):
        return False
    finished = sum(job.state == "COMPLETED" and bool(job.start) and not facts.is_too_brief(job) for job in latest)
    return finished > len(latest) / 2


def _more_memory(jobs: Sequence[Job], ceiling: Ceiling) -> list[Advice]:
    starved = [job for job in jobs if facts.ran_out_of_memory(job)]
    if not any(job.memory_bytes for job in starved):
        return []
    had = max((job.memory_bytes or 0) / (job.node_count or 1) for job in jobs)
    amount, why = _doubled(max(had, *(job.max_rss_bytes or 0 for job in starved)), ceiling.node_memory)
    why = f"{size(had)} a node was too little. {why} It replaces any --mem-per-cpu."
    return [Advice(_memory_line("mem", amount), why)]


def _more_time(jobs: Sequence[Job], ceiling: Ceiling) -> list[Advice]:
    had = max((job.time_limit or facts.elapsed(job) or 0 for job in jobs if job.state == "TIMEOUT"), default=0)
    if not had:
        return []
    seconds, why = _doubled(had, ceiling.time_limit)
    return [Advice(_time_line(seconds), f"{format_rounded(had)} was too short. {why}")]


def _doubled(had: float, ceiling: float) -> tuple[float, str]:
    if had * _WORTH_RAISING <= ceiling < 2 * had:
        return ceiling, "This is the most that its partition has lately granted."
    why = "How much it needs is not known, so try twice that."
    return 2 * had, why + (" Its partition has not lately granted as much." if 0 < ceiling < 2 * had else "")


def _fewer_cpus(ran: Sequence[Record]) -> int | None:
    """Only for one program on one node. How several tasks would run on less, nothing here can tell."""
    busiest = 0.0
    for record in ran:
        job, share = record.job, facts.cpu_share(record)
        if (job.node_count or 1) > 1 or facts.peak_of_all_tasks(job) != job.max_rss_bytes:
            return None
        if share.value is None and not facts.is_too_brief(job):
            return None
        busiest = max(busiest, (share.value or 0) * (job.cpus or 0), record.statistic("cpus_busy", "p95") or 0)
    enough = max(math.ceil(busiest - 0.1), 1)
    return enough if enough <= min(record.job.cpus or 0 for record in ran) / 2 else None


def _cpu_lines(cpus: int | None) -> list[Advice]:
    if cpus is None:
        return []
    return [
        Advice("#SBATCH --ntasks=1", "More tasks help only a program that is started as several, as with MPI."),
        Advice(f"#SBATCH --cpus-per-task={cpus}", "It kept no more than this many CPUs busy, on average."),
    ]


def _fitted_memory(ran: Sequence[Record], *, pin: bool) -> list[Advice]:
    """With `pin`, give a line even if nothing is saved: memory that comes with each CPU would shrink with them."""
    jobs = [record.job for record in ran]
    held, nodes = min(job.memory_bytes or 0 for job in jobs), min(job.node_count or 1 for job in jobs)
    peaks = [_most_memory(record) for record in ran]
    is_known = all(peak or facts.is_too_brief(job) for peak, job in zip(peaks, jobs, strict=True))
    enough = max(max(peaks) * _MEMORY_MARGIN, SMALL_MEMORY * nodes)
    if not is_known or enough > held * _WORTH_CUTTING:
        most = max(job.memory_bytes or 0 for job in jobs)
        why = "As much as before, in place of any --mem-per-cpu, which would give less on fewer CPUs."
        return [Advice(_memory_line("mem", most), why)] if pin and most else []
    why = f"It used up to {size(max(peaks))}, and this leaves a margin."
    cpus = min(job.cpus or 0 for job in jobs)
    if cpus > 1 and not all("memory_efficiency" in record.usage for record in ran):
        why += " If it runs several srun steps at once, it needs their sum."
    if nodes > 1 and cpus and any(facts.memory_share(record).basis == "at most" for record in ran):
        # Nodes can get unequal shares of the tasks.
        return [Advice(_memory_line("mem-per-cpu", enough / cpus), f"{why} It replaces any --mem.")]
    return [Advice(_memory_line("mem", enough / nodes), f"{why} It replaces any --mem-per-cpu.")]


def _most_memory(record: Record) -> float:
    """Give what the whole job would need if every node were like its fullest, or 0 if that is not known."""
    job = record.job
    sampled = record.usage.get("memory_efficiency", 0) * (job.memory_bytes or 0)
    task = job.max_rss_bytes or 0
    # With nothing else to go by, each CPU may have run a task as large as the largest.
    all_tasks = facts.peak_of_all_tasks(job) or sampled or task * (job.cpus or 0)
    return all_tasks and max(sampled, all_tasks, task * (job.node_count or 1))


def _fitted_time(jobs: Sequence[Job], cpus: int | None, ceiling: Ceiling) -> list[Advice]:
    longest = max(facts.elapsed(job) or 0 for job in jobs)
    limit = min(job.time_limit or math.inf for job in jobs)
    # At worst, all of its work is added to the time that it took.
    slowed = longest + max(job.cpu_seconds or longest * cpus for job in jobs) / cpus if cpus else 0
    enough = max(longest * _TIME_MARGIN, slowed, SMALL_TIME)
    if enough <= limit * _WORTH_CUTTING:
        why = "and a shorter limit can start sooner"
    elif max(longest, slowed) > limit * _NEAR_LIMIT:
        enough = min(enough, ceiling.time_limit or math.inf)
        why = "and may take longer on fewer CPUs" if cpus else "which is close to its limit"
        if enough <= limit:
            return []
    else:
        return []
    return [Advice(_time_line(enough), f"It took {format_rounded(longest)}, {why}.")]


def _memory_line(option: str, amount: float) -> str:
    mebibytes = math.ceil(amount / MIB)
    return f"#SBATCH --{option}=" + (f"{mebibytes}M" if mebibytes % 1024 else f"{mebibytes // 1024}G")


def _time_line(seconds: float) -> str:
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    days, hours = divmod(hours, 24)
    return f"#SBATCH --time={f'{days}-' if days else ''}{hours:02}:{minutes:02}:00"
