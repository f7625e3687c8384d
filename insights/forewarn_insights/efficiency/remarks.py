"""A sentence on each score: what was measured, or why nothing was."""

from forewarn_alerting.store.usage import JobRecord
from forewarn_common.durations import format_rounded
from forewarn_common.slurm.jobs import Job
from forewarn_common.text import counted
from forewarn_insights.efficiency import facts
from forewarn_insights.efficiency.scores import SMALL_MEMORY, Score, Scores, network_writes, own_io_wait
from forewarn_insights.efficiency.wording import listed, percent, size

_MEMORY_BASES = {
    "at most": " That is a bound: it takes every task that ran at one time to be at its step's peak.",
    "at least": " That is a bound: the peak of one task, with no record of the others.",
    "series": " That is from samples of its fullest node.",
}


def remarks(record: JobRecord, scores: Scores) -> list[str]:
    """Give a sentence for each score, in their order."""
    job = record.job
    if job.start is None:
        return ["It has not run."] * len(scores)
    said = _cpu(job, scores.cpu), _memory(job, scores.memory), _time(job, scores.time), _io(record)
    return [
        text + _why_no_score(job, score) if score.value is None and score.efficiency is not None else text
        for text, score in zip((*said, _gpu(job, scores.gpu)), scores, strict=True)
    ]


def _why_no_score(job: Job, score: Score) -> str:
    if score.is_beyond_allocation and not facts.is_too_brief(job):
        return " That is more than it was given: either it went beyond its allocation, or the record is wrong."
    if job.end is None:
        return " It may yet need more."
    if facts.is_too_brief(job):
        return " It ran too briefly to judge."
    finished = job.state == "COMPLETED" and not facts.ran_out_of_memory(job)
    return "" if finished else " It did not finish, so it may need more."


def _cpu(job: Job, score: Score) -> str:
    if score.efficiency is None:
        lacks_run_time = job.cpu_seconds and job.end and facts.elapsed(job) is None
        return "Its run time is not known." if lacks_run_time else "Its CPU time is not known."
    cpus = counted(job.cpus, "CPU") if job.cpus else "CPUs"
    source = ", going by samples" if score.basis == "series" else ""
    asked = facts.cpus_asked_for(job)
    unasked = f" It had asked for only {asked:,}." if asked < (job.cpus or 0) else ""
    return f"It kept its {cpus} {percent(score.efficiency)} busy{source}.{unasked}"


def _memory(job: Job, score: Score) -> str:
    held = size(job.memory_bytes) if job.memory_bytes else "memory"
    if facts.ran_out_of_memory(job):
        seen = "" if score.efficiency is None else f" The highest sample before that was {percent(score.efficiency)}."
        return f"It needed more than its {held}.{seen}"
    if score.efficiency is None:
        return "Its memory request is not known." if job.max_rss_bytes else "Its peak memory is not known."
    bound = f"{score.basis} " if score.basis in ("at most", "at least") else ""
    used = f"It used {bound}{percent(score.efficiency)} of its {held}.{_MEMORY_BASES.get(score.basis, '')}"
    return used + _with_script(job) + _if_small(score)


def _with_script(job: Job) -> str:
    """Like seff, the score leaves out the script, which is mostly just a shell that waits."""
    total = job.total_rss_bytes or 0
    if total - (facts.peak_of_all_tasks(job) or total) < SMALL_MEMORY:
        return ""
    return f" Its script and its steps together used up to {size(total)}."


def _time(job: Job, score: Score) -> str:
    if job.state == "TIMEOUT":
        return "It needed more time than it asked for."
    if not job.time_limit:
        return "No time limit was recorded."
    limit = format_rounded(job.time_limit)
    if score.efficiency is None and job.end:
        why = "ran while the clocks went back" if job.clocks_back_at else f"outlasted its limit of {limit}"
        return f"Its run time is not known: it {why}, and the record lacks sacct's Elapsed."
    if score.efficiency is None:
        return f"It has not ended. Its limit is {limit}."
    return f"It used {percent(score.efficiency)} of its limit of {limit}.{_if_small(score)}"


def _if_small(score: Score) -> str:
    return " So small a request costs little." if score.value == 100 and (score.efficiency or 0) < 0.5 else ""


def _io(record: JobRecord) -> str:
    wait, writes = own_io_wait(record), network_writes(record)
    parts = [] if wait is None else [f"kept its nodes waiting for I/O {percent(wait)} of the time"]
    if writes is not None:
        parts.append(f"wrote {size(writes) + '/s a node' if writes else 'nothing'} to network file systems")
    return f"It {listed(parts)}." if parts else "No I/O series were recorded."


def _gpu(job: Job, score: Score) -> str:
    if score.efficiency is not None:
        return f"It kept its {counted(job.gpus, 'GPU') if job.gpus else 'GPUs'} {percent(score.efficiency)} busy."
    if not job.gpus:
        return "No GPU is on its record."
    return "No GPU series were recorded." if job.end else "GPU use is summed up when it ends."
