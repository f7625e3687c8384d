"""Holding a request against what the owner's like jobs used. `forewarn hint` and the weekly digest say the result."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from statistics import fmean, median
from typing import NamedTuple

from forewarn_alerting.hint import values
from forewarn_alerting.jobs.like_jobs import is_same_size, size_of
from forewarn_alerting.models.job_risk.estimate import Sizing
from forewarn_alerting.store.store import Store
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.durations import format_rounded
from forewarn_common.slurm.jobs import Job, cpus_asked_for
from forewarn_common.text import counted, listed, size
from forewarn_insights.efficiency import facts
from forewarn_insights.efficiency.advice import (
    TIME_MARGIN,
    Advice,
    PartitionLimits,
    advise,
    doubled,
    limits_for,
    memory_line,
    memory_margin,
    time_line,
)
from forewarn_insights.efficiency.like_jobs import MAX_RECORDS, by_submission, like_jobs

SUBMISSIONS = 50
_RECENT = 3
_MIN_ROUNDS_TO_CUT = 3
"""Hours in which like jobs were submitted. The jobs of one loop or array say little about the next."""
_EACH = {"mem": "", "mem-per-cpu": " a CPU", "mem-per-gpu": " a GPU"}

Limits = Callable[[], PartitionLimits]
"""They take a slow query, so they are asked for only when needed."""


class Need(NamedTuple):
    """What one job showed that it needs of memory or time."""

    amount: float
    is_exceeded: bool
    """It was killed for needing more than `amount`, and how much more is not known."""
    enough: float
    """With a margin. For a job that was killed, this is the least that is worth trying."""

    def is_over(self, request: float) -> bool:
        return self.amount >= request if self.is_exceeded else self.amount > request


class Shortfall(NamedTuple):
    warning: str
    advice: Advice


def size_request(store: Store, cluster: str, job: Job, memory_option: str) -> Sizing:
    """Judge a script's request. `memory_option` is the one by which it asks for memory, if it does."""
    like = like_jobs(store, cluster, job, SUBMISSIONS)
    if not like:
        return Sizing()
    limits = cache(lambda: limits_for(store, cluster, job.partition or like[0].job.partition))
    short = [
        each for each in (too_little_memory(job, memory_option, like, limits), too_short(job, like, limits)) if each
    ]
    advice = [each.advice for each in short]
    completed = [record for record in like if _has_completed(record)]
    # If only some of an array's tasks were read, one of the others may need the most.
    if not short and len(like) < MAX_RECORDS:
        advice = _in_own_option(cuts(job, memory_option, like, limits), job, memory_option, like)
    return Sizing(
        _what_they_used(job, like, completed),
        "; ".join(each.warning for each in short),
        tuple(_with_reminder(item.line, memory_option) for item in advice),
        max((round(peak) for record in completed if (peak := _peak(record))), default=None),
        max(filter(None, (facts.elapsed(record.job) for record in completed)), default=None),
    )


def too_little_memory(job: Job, option: str, like: Sequence[JobRecord], limits: Limits) -> Shortfall | None:
    """Amounts are in the script's own terms: for each node, CPU or GPU."""
    if option and not job.requested_memory_bytes:  # `--mem=0` is all that a node has.
        return None
    asked, option = _asked_for_each(job, option), option or "mem"
    needs = _needs(like, lambda record: _memory_need(job, option, record))
    if not (over := _over(needs, asked)):
        return None
    is_by_node = option == "mem"
    each = " a node" if is_by_node and any((record.job.node_count or 1) > 1 for record in like) else _EACH[option]
    cap = (lambda: limits().node_memory) if is_by_node else (lambda: 0.0)
    amount, why = _enough(needs, cap)
    request = f"--{option} is only {size(asked)}" if asked else "this script does not ask for more"
    warning = f"{_evidence(over, needs, 'memory', 'used', lambda amount: size(amount) + each)}, and {request}"
    return Shortfall(warning, Advice(memory_line(option, amount), why))


def too_short(job: Job, like: Sequence[JobRecord], limits: Limits) -> Shortfall | None:
    needs = _needs(like, lambda record: _time_need(job, record))
    if not (over := _over(needs, job.time_limit)):
        return None
    seconds, why = _enough(needs, lambda: limits().time_limit)
    request = f"--time is only {format_rounded(job.time_limit)}" if job.time_limit else "this script sets no --time"
    warning = f"{_evidence(over, needs, 'time', 'took', format_rounded)}, and {request}"
    return Shortfall(warning, Advice(time_line(seconds), why))


def cuts(job: Job, option: str, like: Sequence[JobRecord], limits: Limits) -> list[Advice]:
    """Return what `explain` would advise if the completed like jobs were one array with this request."""
    completed = [record for record in like if _has_completed(record)]
    if len({record.job.submit // 3600 for record in completed}) < _MIN_ROUNDS_TO_CUT:
        return []
    if not all(is_same_size(job, record.job) for record in like):
        return []
    as_asked = [_as_asked(job, option, record) for record in completed]
    # Whoever has just raised a request expects this job to need more than the last.
    now, last = as_asked[0].job, completed[0].job
    if (now.time_limit or 0) > (last.time_limit or math.inf) or (now.memory_bytes or 0) > (
        last.memory_bytes or math.inf
    ):
        return []
    # A job that was stopped has shown only the least that it needs.
    longest, largest = max(record.job.run_time or 0 for record in completed), max(map(_least_memory, completed))
    if any((record.job.run_time or 0) > longest or _least_memory(record) > largest for record in like):
        return []
    advice = advise(as_asked, PartitionLimits()) and advise(as_asked, limits())
    return [item for item in advice if job.time_limit or "--time" not in item.line]


def _has_completed(record: JobRecord) -> bool:
    return record.job.state == "COMPLETED" and not facts.ran_out_of_memory(record.job)


def _peak(record: JobRecord) -> float | None:
    """Return the whole job's peak memory. A sum of its tasks' peaks is cut down to what it had, since that sufficed."""
    job, share = record.job, facts.memory_share(record)
    if share.value is None or not job.memory_bytes:
        return facts.peak_of_all_tasks(job) or job.max_rss_bytes
    if share.basis == "at most":
        return min(share.value, 1) * job.memory_bytes
    return share.value * job.memory_bytes


def _least_memory(record: JobRecord) -> float:
    return (record.job.memory_bytes if facts.ran_out_of_memory(record.job) else _peak(record)) or 0


def _asked_for_each(job: Job, option: str) -> float | None:
    units = {"mem": job.requested_nodes, "mem-per-cpu": job.requested_cpus, "mem-per-gpu": job.gpus}.get(option)
    return job.requested_memory_bytes / (units or 1) if option and job.requested_memory_bytes else None


def _units(job: Job, option: str, other: Job) -> int:
    """Return for how many nodes, CPUs or GPUs the script would get memory. Slurm may give more than it asks for."""
    if option == "mem-per-gpu":
        return job.gpus or 1
    if option == "mem-per-cpu":
        return (other.cpus if is_same_size(job, other) else job.requested_cpus) or 1
    return (other.node_count if is_same_size(job, other) else job.requested_nodes) or 1


def _memory_need(job: Job, option: str, record: JobRecord) -> Need | None:
    other, units = record.job, _units(job, option, record.job)
    is_one_task = (other.most_tasks or other.cpus) == 1 and not facts.ran_side_by_side(other)
    if not is_same_size(job, other) and not (is_one_task and (job.requested_nodes or 1) == 1):
        return None  # How the memory of several tasks changes with their number is not known.
    if facts.ran_out_of_memory(other):
        had = (other.memory_bytes or 0) / units
        return Need(had, True, had * memory_margin(other)) if had else None
    if other.state not in ("COMPLETED", "TIMEOUT") or not (peak := _peak(record)):
        return None
    enough = max(peak, other.total_rss_bytes or 0) * memory_margin(other)
    if facts.memory_share(record).basis == "at least":  # Each CPU may have run a task as large.
        enough = max(enough, min(enough * (other.cpus or 1), other.memory_bytes or math.inf))
    return Need(peak / units, False, enough / units)


def _time_need(job: Job, record: JobRecord) -> Need | None:
    other = record.job
    if not is_same_size(job, other) and any(map(int.__gt__, size_of(job), size_of(other))):
        return None  # With more CPUs or GPUs it may be quicker.
    if other.is_checkpoint:
        return Need(other.time_limit or 0, False, other.time_limit or 0)
    if other.state == "TIMEOUT" and other.time_limit:
        return Need(other.time_limit, True, other.time_limit * TIME_MARGIN)
    seconds = facts.elapsed(other) if _has_completed(record) else None
    return Need(seconds, False, seconds * TIME_MARGIN) if seconds else None


def _needs(like: Sequence[JobRecord], need_of: Callable[[JobRecord], Need | None]) -> list[list[Need]]:
    """Group what is known by submission, the newest first."""
    groups = ([need for record in group if (need := need_of(record))] for group in by_submission(like))
    return list(filter(None, groups))


def _over(needs: Sequence[Sequence[Need]], request: float | None) -> list[Need]:
    """Return the needs that a request does not meet, or none if the last few submissions would all have fitted.

    With no request a job gets Slurm's default, and only the last job's end says anything about that.
    """
    if request is None:
        return [need for need in needs[0] if need.is_exceeded] if needs else []
    if not any(need.is_over(request) for group in needs[:_RECENT] for need in group):
        return []
    return [need for group in needs for need in group if need.is_over(request)]


def _enough(needs: Sequence[Sequence[Need]], cap: Callable[[], float]) -> tuple[float, str]:
    """`cap` gives the most that the partition is known to grant. A request beyond that might never start."""
    every = [need for group in needs for need in group]
    largest = max(every, key=lambda need: (need.amount, need.is_exceeded))
    if largest.is_exceeded:
        return doubled(largest.amount, cap())
    enough = max(need.enough for need in every)
    return min(
        enough, cap()
    ) if cap() > largest.amount else enough, "This leaves a margin over the most that one needed."


def _evidence(
    over: Sequence[Need], needs: Sequence[Sequence[Need]], what: str, verb: str, spell: Callable[[float], str]
) -> str:
    total = sum(map(len, needs))
    largest = max(over, key=lambda need: (need.amount, need.is_exceeded))
    count = sum(need.is_exceeded for need in over) if largest.is_exceeded else len(over)
    which = "the last like job" if total == 1 else f"{count:,} of the last {total:,} like jobs"
    if largest.is_exceeded:
        return f"{which} ran out of {what}, even with {spell(largest.amount)}"
    more = f"{'longer' if what == 'time' else 'more'}, up to " if count > 1 else ""
    return f"{which} {verb} {more}{spell(largest.amount)}"


def _as_asked(job: Job, option: str, record: JobRecord) -> JobRecord:
    """Give a job the script's memory and time limit in place of its own."""
    other, usage = record.job, dict(record.usage)
    each = _asked_for_each(job, option)
    memory = round(each * _units(job, option, other)) if each else None
    if (share := usage.pop("memory_efficiency", None)) and memory and other.memory_bytes:
        usage["memory_efficiency"] = share * other.memory_bytes / memory
    return record._replace(job=other._replace(memory_bytes=memory, time_limit=job.time_limit), usage=usage)


def _in_own_option(advice: list[Advice], job: Job, option: str, like: Sequence[JobRecord]) -> list[Advice]:
    """Ask for memory as the script does. On one node with the same CPUs, each way can say what the others do."""
    if not option or any((r.job.node_count or 1) > 1 for r in like) or any("--cpus-per" in a.line for a in advice):
        return advice
    units = {"mem": 1, "mem-per-cpu": cpus_asked_for(like[0].job) or 1, "mem-per-gpu": job.gpus or 1}

    def converted(item: Advice) -> Advice:
        name, _, value = item.line.removeprefix("#SBATCH --").partition("=")
        if name not in units:
            return item
        return item._replace(line=memory_line(option, values.memory(value) * units[name] / units[option]))

    return list(map(converted, advice))


def _with_reminder(line: str, option: str) -> str:
    """sbatch refuses a script that asks for memory in two ways."""
    is_other_option = option and line.startswith("#SBATCH --mem") and f"--{option}=" not in line
    return f"{line}  # and remove --{option}" if is_other_option else line


def _what_they_used(job: Job, like: Sequence[JobRecord], completed: Sequence[JobRecord]) -> str:
    if not completed:
        return ""
    said = []
    if runs := [seconds for record in completed if (seconds := facts.elapsed(record.job)) is not None]:
        usual, longest = format_rounded(median(runs)), format_rounded(max(runs))
        said.append(f"took {longest}" if usual == longest else f"took about {usual} (at most {longest})")
    if peak := max(_peak(record) or 0 for record in completed):
        bases = {facts.memory_share(record).basis for record in completed}
        bound = "at least " if "at least" in bases else "up to " if len(completed) > 1 or "at most" in bases else ""
        said.append(f"used {bound}{size(peak)}")
    said += _busy("CPU", [(facts.cpu_share(record), record.job.cpus or 0) for record in completed])
    said += _busy("GPU", [(facts.gpu_share(record), record.job.gpus) for record in completed])
    which = (
        "your last completed like job" if len(completed) == 1 else f"your last {len(completed):,} completed like jobs"
    )
    resized = "" if is_same_size(job, like[0].job) else ", with a request of another size,"
    return f"{which}{resized} {listed(said)}" if said else ""


def _busy(noun: str, shares: Sequence[tuple[facts.Share, int]]) -> list[str]:
    """Say how many CPUs or GPUs were busy, in those of the jobs that had as many as the newest."""
    held = shares[0][1]
    known = [s.value for s, count in shares if count == held and s.value is not None and s.basis != "at most"]
    if not known or not held:
        return []
    busy = min(fmean(known), 1) * held
    return [f"kept {f'{busy:,.1f}'.removesuffix('.0') if busy < 10 else f'{busy:,.0f}'} of {counted(held, noun)} busy"]
