"""Mail about a running job that is heading for its memory or time limit."""

from collections.abc import Iterator, Sequence

from forewarn_alerting.mail.notice import MailContext, Notice, Topic
from forewarn_common.durations import format_rounded
from forewarn_common.slurm.jobs import Job
from forewarn_insights.efficiency.advice import doubled, memory_line, time_line
from forewarn_insights.mail import jobs
from forewarn_insights.mail.jobs import Troubles, Warned

MIN_TIME_LEFT = 60
_COMPARED, _LAST_OF_NAME = 200, 5
# With no earlier job to go by, the model's word counts only for a job that is well on its way, and not a short one.
_WELL_ON, _MIN_LIMIT = 0.75, 3600


def _memory_notices(context: MailContext) -> Iterator[Notice]:
    warned = [each for each in jobs.warned_jobs(context, ["JobHeadingForMemoryLimit"]) if _dies_of_memory(each)]
    for group in jobs.by_script(sorted(warned, key=lambda each: each.number("eta") or 0)):
        first, job = group[0], group[0].job
        limit = max((each.job.memory_bytes or 0) / (each.job.node_count or 1) for each in group)
        eta, rate = first.number("eta"), first.number("rate") or 0
        amount, why = doubled(limit, first.limits(context).node_memory)
        values = {
            "share": min(first.alert.breach.value, 1),
            "limit": limit,
            "is_by_node": (job.node_count or 1) > 1,
            "is_at_limit": eta == 0,
            "earlier_deaths": int(first.number("earlier_deaths") or 0),
            "time_left": _rounded_down(first.alert.seen_at + eta - context.now) if eta else None,
            "growth": max(rate, 0) * limit * 60,
            "line": memory_line("mem", amount) if limit else "",
            "why": why,
        }
        yield Notice(jobs.keys_of(group), jobs.about(group) | values, job.user, habit=jobs.habit_of(job))


def _dies_of_memory(warned: Warned) -> bool:
    """A job that its time limit will end first, if it has not ended by itself, is in no danger from its memory."""
    end = _limit_at(warned.job)
    return end is None or warned.alert.seen_at + (warned.number("eta") or 0) < end


def _rounded_down(seconds: float) -> float:
    """A forecast is not good to the second, and must not promise too much."""
    return max(seconds // 60 * 60, 60)


def _limit_at(job: Job) -> float | None:
    return job.start + (job.suspended or 0) + job.time_limit if job.start and job.time_limit else None


def _time_notices(context: MailContext) -> Iterator[Notice]:
    troubles = Troubles(context)
    warned = [
        each
        for each in jobs.warned_jobs(context, ["JobLikelyToHitTimeLimit"])
        if (_limit_at(each.job) or 0) - context.now >= MIN_TIME_LEFT and not troubles.touch(each.cluster, [each.job])
    ]
    if not (warned and jobs.is_history_current(context)):
        return
    for group in jobs.by_script(sorted(warned, key=lambda each: _limit_at(each.job) or 0)):
        first, job = group[0], group[0].job
        limit, ends_at = job.time_limit or 0, _limit_at(job) or 0
        earlier = _earlier_runs(context, first)
        stopped = (each for each in earlier if each.state == "TIMEOUT" and not each.is_checkpoint)
        timed_out = [each for each in stopped if (each.time_limit or 0) >= limit]
        longer = [each.run_time or 0 for each in earlier if each.state == "COMPLETED" and (each.run_time or 0) > limit]
        if not (timed_out or longer or (limit >= _MIN_LIMIT and ends_at - context.now <= (1 - _WELL_ON) * limit)):
            continue
        had = max([limit, *(each.time_limit or 0 for each in timed_out)])
        seconds, why = doubled(had, first.limits(context).time_limit)
        why = f"{'An earlier job ran out of' if timed_out else 'Its limit is now'} {format_rounded(had)}. {why}"
        if longer and max(longer) > had:
            seconds, why = 1.5 * max(longer), "That leaves a margin over the longest run."
        values = {"limit": limit, "ends_at": ends_at, "time_left": _rounded_down(ends_at - context.now)}
        values |= {"compared": len(earlier), "timed_out": len(timed_out), "longest": max(longer, default=0)}
        advice = {"line": time_line(seconds), "why": why}
        yield Notice(jobs.keys_of(group), jobs.about(group) | values | advice, job.user, habit=jobs.habit_of(job))


def _earlier_runs(context: MailContext, warned: Warned) -> Sequence[Job]:
    latest = context.store.jobs.last_run(warned.cluster, _COMPARED, warned.job.user)
    habit = jobs.habit_of(warned.job)
    return [job for job in latest if jobs.habit_of(job) == habit and job.state != "CANCELLED"][:_LAST_OF_NAME]


MEMORY_LIMIT = Topic("memory-limit", _memory_notices)
TIME_LIMIT = Topic("time-limit", _time_notices)
