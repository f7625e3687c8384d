"""A user's costly habits in a span of their jobs, each with its fix.

A habit is told only while it lasts: the script's newest request must still have the fault.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from forewarn_alerting.incidents.attribution import attribute
from forewarn_alerting.jobs.like_jobs import is_same_size, script_of
from forewarn_alerting.store.store import Store
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.config.settings import AlerterConfig
from forewarn_common.durations import format_rounded
from forewarn_common.slurm.jobs import Job, cpus_asked_for, has_own_name
from forewarn_common.text import counted, listed, percent, shorten, size
from forewarn_insights.efficiency import facts, sizing
from forewarn_insights.efficiency.advice import Advice, PartitionLimits
from forewarn_insights.efficiency.explanation import gpu_note
from forewarn_insights.efficiency.like_jobs import by_submission
from forewarn_insights.efficiency.report import hours_text
from forewarn_insights.efficiency.scores import score_job
from forewarn_insights.efficiency.scratch import scratch_advice
from forewarn_insights.efficiency.sentences import why_it_ended

MIN_JOBS = 3
MIN_COST = 100
"""In core hours, as all costs are."""
MIN_SHARE = 0.1
"""Of all that the user's jobs held. Among many jobs a few always go wrong."""

_CORES_PER_GPU = 10
_MEMORY_PER_CORE = 4 << 30
_MOSTLY_UNUSED = 0.25
_STUCK = 0.02
# Time that a job does not use goes to others, so a long limit costs only waiting.
_UNUSED_TIME_WEIGHT, _LONG_WAIT = 0.01, 3600


class Fix(NamedTuple):
    """What to do about one script."""

    name: str
    """Empty if its jobs have none of their own."""
    jobs: list[Job]
    """Those that show the habit, the newest first."""
    evidence: str
    advice: list[Advice]
    notes: list[str]


class Habit(NamedTuple):
    kind: str
    cost: float
    headline: str
    """Such as "5 jobs ran out of time"."""
    loss: str
    """A sentence on what that cost."""
    fixes: list[Fix]
    """The costliest script first."""


class _Script(NamedTuple):
    store: Store
    settings: AlerterConfig
    request: Job
    """Its newest, which may not have run yet."""
    like: list[JobRecord]
    """Its jobs of the same size that ended in the span, the newest first."""
    limits: sizing.Limits

    def fix(
        self, cases: Sequence[JobRecord], said: str, advice: Iterable[Advice] = (), notes: Iterable[str] = ()
    ) -> Fix:
        name = shorten(self.request.name, 40) if has_own_name(self.request) else ""
        return Fix(name, [record.job for record in cases], said, list(advice), list(notes))

    def cuts(self, *options: str) -> list[Advice]:
        """Return all the lines that ask for less, if one is about any of `options`. They are safe only together."""
        advice = sizing.cuts(self.request, "mem", self.like, self.limits)
        return advice if any(option in item.line for item in advice for option in options) else []


class _Kind(NamedTuple):
    headline: str
    cost: Callable[[JobRecord], float]
    """It is 0 for a job that does not show the habit."""
    fix: Callable[[_Script, list[JobRecord]], Fix | None]
    loss: Callable[[Sequence[JobRecord]], str]


def find_habits(
    store: Store,
    settings: AlerterConfig,
    ended: Sequence[JobRecord],
    unended: Iterable[Job],
    limits: Callable[[str], PartitionLimits],
) -> list[Habit]:
    """Return the habits that are worth a mail, the costliest first.

    All jobs are one user's, on one cluster. `limits` gives those of a partition.
    """
    ran = [each for each in ended if each.job.start and not facts.was_clusters_fault(each.job)]
    least = max(MIN_COST, MIN_SHARE * sum(map(_held, ran)))
    scripts, habits = _scripts(store, settings, ran, unended, limits), []
    for name, kind in _KINDS.items():
        if name == "out-of-time" and "TIMEOUT" not in settings.job_risk.failure_states:
            continue  # At such a site, jobs are meant to run to their limit.
        if sum(map(kind.cost, ran)) < least:
            continue
        found = []
        for script in scripts:
            if (cases := list(filter(kind.cost, script.like))) and (fix := kind.fix(script, cases)):
                found.append((sum(map(kind.cost, cases)), cases, fix))
        found.sort(key=lambda each: -each[0])
        cost, cases = sum(each[0] for each in found), [record for each in found for record in each[1]]
        if len(cases) >= MIN_JOBS and cost >= least:
            headline = f"{counted(len(cases), 'job')} {kind.headline}"
            habits.append(Habit(name, cost, headline, kind.loss(cases), [fix for _, _, fix in found]))
    return sorted(habits, key=lambda habit: -habit.cost)


def _scripts(
    store: Store,
    settings: AlerterConfig,
    ran: Sequence[JobRecord],
    unended: Iterable[Job],
    limits: Callable[[str], PartitionLimits],
) -> list[_Script]:
    groups: dict[Hashable, list[JobRecord]] = {}
    for record in sorted(ran, key=lambda record: (record.job.submit, record.job.job_id), reverse=True):
        groups.setdefault(script_of(record.job), []).append(record)
    newest = {script_of(job): job for job in sorted([*(r.job for r in ran), *unended], key=lambda job: job.submit)}
    scripts = []
    for key, records in groups.items():
        job = newest[key]
        request = job._replace(requested_memory_bytes=job.memory_bytes, requested_nodes=job.node_count)
        if like := [record for record in records if is_same_size(request, record.job)]:
            scripts.append(_Script(store, settings, request, like, partial(limits, like[0].job.partition)))
    return scripts


def _hours(record: JobRecord) -> float:
    job = record.job
    seconds = facts.elapsed(job)
    return (min(job.run_time or 0, job.time_limit or 0) if seconds is None else seconds) / 3600


def _width(job: Job) -> int:
    return max(job.cpus or 0, _CORES_PER_GPU * job.gpus)


def _held(record: JobRecord) -> float:
    return _width(record.job) * _hours(record)


def hours_held(records: Sequence[JobRecord]) -> str:
    """Spell the core hours and GPU hours of some jobs."""
    cores = sum((record.job.cpus or 0) * _hours(record) for record in records)
    gpus = sum(record.job.gpus * _hours(record) for record in records)
    return listed([f"{hours_text(hours)} {what} hours" for what, hours in (("core", cores), ("GPU", gpus)) if hours])


def _lost(cases: Sequence[JobRecord]) -> str:
    return f"Together they had used {hours_held(cases)} by then."


def _still_asks(asked: float, had: float, spell: Callable[[float], str]) -> str:
    if asked == had:
        return f"The newest still asks for {spell(asked)}."
    return f"The newest asks for {spell(asked)}, and one of them ran out with {spell(had)}."


def _more_time(script: _Script, cases: list[JobRecord]) -> Fix | None:
    short = script.request.time_limit and sizing.too_short(script.request, script.like, script.limits)
    if not short or _is_deliberate(script, cases):
        return None
    said = _still_asks(script.request.time_limit or 0, max(r.job.time_limit or 0 for r in cases), format_rounded)
    shares = [facts.cpu_share(record).value for record in cases]
    if not script.request.gpus and all(share is not None and share < _STUCK for share in shares):
        note = "They hardly used their CPUs, so more time will not help. Look for what they were waiting for."
        return script.fix(cases, said, notes=[note])
    return script.fix(cases, said, [short.advice])


def _is_deliberate(script: _Script, cases: Sequence[JobRecord]) -> bool:
    """Check for what may be checkpoints, though too unsure to be marked so. Their names may be numbered, say."""
    jobs = sorted((record.job for record in cases), key=lambda job: job.start or 0)
    is_chain = len(jobs) > 1 and all(
        later.submit <= (earlier.end or 0) <= (later.start or 0) for earlier, later in pairwise(jobs)
    )
    is_longest = 0 < script.limits().time_limit <= (script.request.time_limit or 0)
    return is_chain or (is_longest and len(cases) >= len(script.like) / 2)


def _more_memory(script: _Script, cases: list[JobRecord]) -> Fix | None:
    if not (short := sizing.too_little_memory(script.request, "mem", script.like, script.limits)):
        return None
    why = f"{short.advice.why} It replaces any --mem-per-cpu or --mem-per-gpu."
    said = _still_asks(script.request.memory_bytes or 0, max(r.job.memory_bytes or 0 for r in cases), size)
    return script.fix(cases, said, [short.advice._replace(why=why)])


def _failed(record: JobRecord) -> float:
    return _held(record) * (record.job.state == "FAILED" and not facts.ran_out_of_memory(record.job))


def _mend_failures(script: _Script, cases: list[JobRecord]) -> Fix | None:
    """Its owner knows that jobs failed. It is news only if they still do, and the script is known to be the cause."""
    newest, last = by_submission(script.like)[0], cases[0]
    if sum(bool(_failed(record)) for record in newest) < len(newest) / 2 or len(cases) < MIN_JOBS:
        return None
    said = f"The last was {facts.label_of(last.job)}. {why_it_ended(last.job)}"
    if scratch := scratch_advice(script.store, [last]):
        return script.fix(cases, said, notes=[scratch])
    attribution = attribute(script.store, last.cluster, [last.job], script.settings.planned_reasons)
    if attribution.to != "job":
        return None
    if last.job.array_tasks.isdecimal():
        why = "Run this one task alone until it works, and only then the whole array."
        return script.fix(cases, said, [Advice(f"#SBATCH --array={last.job.array_tasks}", why)])
    return script.fix(cases, said, notes=["Find the cause with one job and a small input, before you submit more."])


def _idle_cores(record: JobRecord) -> float:
    """Count only the CPUs that it asked for. Slurm may give whole nodes, and a GPU job may need few."""
    job, cpu = record.job, score_job(record).cpu
    if job.gpus or job.state != "COMPLETED" or cpu.value is None or cpu.efficiency is None:
        return 0
    asked, busy = cpus_asked_for(job), cpu.efficiency * (job.cpus or 0)
    return (asked - busy) * _hours(record) if asked > 1 and busy < _MOSTLY_UNUSED * asked else 0


def _fewer_cpus(script: _Script, cases: list[JobRecord]) -> Fix | None:
    if not _is_usual(script, cases):
        return None
    busy = fmean(facts.cpu_share(record).value or 0 for record in cases)
    said = f"They kept their {counted(cases[0].job.cpus or 0, 'CPU')} {percent(busy)} busy."
    if advice := script.cuts("--cpus-per-task"):
        note = "If the program is meant to use them all, start it with srun, or set OMP_NUM_THREADS."
        return script.fix(cases, said, advice, [note])
    note = "Check that the program is started on all of them, as with srun or OMP_NUM_THREADS, and what it waits for."
    return script.fix(cases, said, notes=[note])


def _idle_gpus(record: JobRecord) -> float:
    gpu = score_job(record, one_sided=True).gpu
    if record.job.state != "COMPLETED" or gpu.value is None or (gpu.efficiency or 0) >= _MOSTLY_UNUSED:
        return 0
    return _CORES_PER_GPU * record.job.gpus * (1 - (gpu.efficiency or 0)) * _hours(record)


def _use_gpus(script: _Script, cases: list[JobRecord]) -> Fix | None:
    if not _is_usual(script, cases):
        return None
    shares = [facts.gpu_share(record) for record in cases]
    bound = "at most " if any(share.basis == "at most" for share in shares) else ""
    busy = percent(fmean(share.value or 0 for share in shares))
    said = f"They kept their {counted(cases[0].job.gpus, 'GPU')} {bound}{busy} busy."
    return script.fix(cases, said, notes=[gpu_note(cases)])


def _unused_memory(record: JobRecord) -> float:
    """Memory costs the cores that it keeps other jobs from using, beyond those that the job has itself."""
    job, memory = record.job, score_job(record).memory
    if job.state != "COMPLETED" or memory.value is None or (memory.efficiency or 0) >= _MOSTLY_UNUSED:
        return 0
    held = (job.memory_bytes or 0) / _MEMORY_PER_CORE
    return max(held - max(held * (memory.efficiency or 0), _width(job)), 0) * _hours(record)


def _less_memory(script: _Script, cases: list[JobRecord]) -> Fix | None:
    if not _is_usual(script, cases) or not (advice := script.cuts("--mem")):
        return None
    return script.fix(cases, f"They ask for {size(script.request.memory_bytes or 0)}.", advice)


def _unused_time(record: JobRecord) -> float:
    job, share = record.job, score_job(record).time
    if share.value is None or (share.efficiency or 0) >= _MOSTLY_UNUSED or job.state != "COMPLETED":
        return 0
    return _UNUSED_TIME_WEIGHT * _width(job) * ((job.time_limit or 0) / 3600 - _hours(record))


def _less_time(script: _Script, cases: list[JobRecord]) -> Fix | None:
    if not _is_usual(script, cases) or _usual_wait(cases) < _LONG_WAIT:
        return None
    limit, longest = script.request.time_limit or 0, max(record.job.run_time or 0 for record in script.like)
    if longest >= _MOSTLY_UNUSED * limit or not (advice := script.cuts("--time")):
        return None
    return script.fix(
        cases, f"They ask for {format_rounded(limit)}, and the longest took {format_rounded(longest)}.", advice
    )


def _usual_wait(cases: Sequence[JobRecord]) -> float:
    return median((record.job.start or 0) - (record.job.eligible or record.job.submit) for record in cases)


def _is_usual(script: _Script, cases: Sequence[JobRecord]) -> bool:
    """Check that most of the script's completed jobs show the habit, and that its newest submission still does."""
    completed = [record for record in script.like if record.job.state == "COMPLETED"]
    keys = {record.job.key for record in cases}
    return len(cases) > len(completed) / 2 and any(record.job.key in keys for record in by_submission(completed)[0])


_KINDS = {
    "out-of-time": _Kind(
        "ran out of time",
        lambda r: _held(r) * (r.job.state == "TIMEOUT" and not r.job.is_checkpoint),
        _more_time,
        lambda cases: f"{_lost(cases)} That work is lost, unless they had saved it as they went.",
    ),
    "out-of-memory": _Kind(
        "ran out of memory", lambda r: _held(r) * facts.ran_out_of_memory(r.job), _more_memory, _lost
    ),
    "failures": _Kind("failed with an error", _failed, _mend_failures, _lost),
    "idle-cpus": _Kind(
        "left most of their CPUs idle",
        _idle_cores,
        _fewer_cpus,
        lambda cases: f"That is {hours_text(sum(map(_idle_cores, cases)))} core hours in which nothing was computed.",
    ),
    "idle-gpus": _Kind(
        "left their GPUs mostly idle",
        _idle_gpus,
        _use_gpus,
        lambda cases: f"That is {hours_text(sum(map(_idle_gpus, cases)) / _CORES_PER_GPU)} idle GPU hours.",
    ),
    "unused-memory": _Kind(
        "asked for far more memory than they used",
        _unused_memory,
        _less_memory,
        lambda _: "Such jobs wait longer for a node, and then keep other jobs from its cores.",
    ),
    "unused-time": _Kind(
        "asked for far more time than they took",
        _unused_time,
        _less_time,
        lambda cases: f"They waited about {format_rounded(_usual_wait(cases))} each to start.",
    ),
}
