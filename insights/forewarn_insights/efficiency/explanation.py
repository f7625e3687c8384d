"""The explanation of one job or array, as plain data. Its texts contain users' text, and are not escaped."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from forewarn_alerting.incidents.attribution import Attribution, attribute
from forewarn_alerting.store.store import Store, memory_store
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.slurm.jobs import Job, cpus_asked_for
from forewarn_common.text import counted, listed, percent, shorten, size
from forewarn_insights.efficiency import facts
from forewarn_insights.efficiency.advice import Advice, PartitionLimits, advise, limits_for
from forewarn_insights.efficiency.facts import label_of, latest_attempts
from forewarn_insights.efficiency.lookup import JobId, Matches, find_job
from forewarn_insights.efficiency.recent import RecentJobs, last_in_store, recent_jobs
from forewarn_insights.efficiency.scores import GOOD, SMALL_MEMORY, TITLES, Score, level_of, score_job
from forewarn_insights.efficiency.scratch import scratch_advice
from forewarn_insights.efficiency.sentences import (
    how_tasks_ended,
    its_components,
    outcome,
    remarks,
    whose_fault,
    why_it_ended,
)
from forewarn_insights.efficiency.waiting.explanation import Waiting, explain_waiting, of_tasks
from forewarn_insights.efficiency.waiting.queue import LiveQueue, OwnQueue

_IDLE = 0.02
_ONLY_SACCT = "This goes only by what sacct says of the job, and not by the history of the cluster."


@dataclass(frozen=True)
class ExplainedScore:
    name: str
    title: str
    value: int | None
    level: str
    efficiency: float | None
    basis: str
    sentence: str


@dataclass(frozen=True)
class Explanation:
    cluster: str
    label: str
    """The job as its owner knows it: `123`, `123_4` or `123+1`."""
    job: Job
    """The last attempt. Of a whole array, that of one task."""
    jobs: list[Job]
    """The last attempt of each task, or just `job`."""
    state: str
    ending: list[str]
    """How it ended and whose fault that was, in paragraphs."""
    attribution: Attribution
    scores: list[ExplainedScore]
    advice: list[Advice]
    notes: list[str]
    """Advice that is no `#SBATCH` line."""
    recent: RecentJobs | None = None
    """Its owner's last jobs."""
    waiting: list[Waiting] = field(default_factory=list)
    """Why it waits, or why its tasks do. The words are in `ending` too."""

    @property
    def remedies(self) -> list[Advice]:
        return [remedy for each in self.waiting for remedy in each.remedies]

    @property
    def is_scored(self) -> bool:
        """It is not if it waits and has nothing to show yet, or if the cluster ended all of it."""
        return bool(self.scores) and not all(map(facts.was_clusters_fault, self.jobs))


def explain_stored(
    store: Store, cluster: str, wanted: JobId, user: str | None, planned_reasons: str | None
) -> list[Explanation]:
    """Explain a job in the store, or return nothing if there is none. With `user`, only their jobs are found."""
    found = find_job(wanted, lambda job_id: store.usage.records_of_job(cluster, job_id, user))
    explanations = []
    for part in _parts(found):
        attribution = _attribute(store, part, planned_reasons)
        scratch = scratch_advice(store, [r for r in part if attribution.by_job.get(r.job.key) != "cluster"])
        limits = limits_for(store, cluster, part[-1].job.partition)
        explanations.append(explain_attempts(part, limits, found.whole, attribution, scratch, store))
    return with_recent_jobs(explanations, lambda owner: last_in_store(store, cluster, owner))


def with_recent_jobs(explanations: list[Explanation], last_of: Callable[[str], list[JobRecord]]) -> list[Explanation]:
    """Add the owner's trend, once for all components. A job that waits, or that the cluster ended, gets none."""
    if not any(each.is_scored and any(job.start for job in each.jobs) for each in explanations):
        return explanations
    *others, last = explanations
    return [*others, replace(last, recent=recent_jobs(_with_blame(last_of(last.job.user), last.attribution)))]


def explain_found(found: Matches, queue: LiveQueue | None = None) -> list[Explanation]:
    """Explain a job from Slurm's records alone. The other tasks of its array can still show a node to be bad."""
    explanations = []
    with memory_store() as store:
        store.history.add_imported([(record.cluster, record.job) for record in found.whole])
        if queue and found.whole:
            cluster, known = found.whole[0].cluster, {record.job.key for record in found.whole}
            store.history.add_imported([(cluster, job) for job in queue.jobs if job.key not in known])
            store.waits.add(cluster, queue.waits)
        for part in _parts(found):
            attribution = _attribute(store, part, planned_reasons=None)  # This store has no outages.
            if attribution.to in ("job", "unknown"):
                attribution = replace(attribution, sentences=(*attribution.sentences, _ONLY_SACCT))
            explanations.append(explain_attempts(part, PartitionLimits(), found.whole, attribution, store=store))
    return explanations


def _parts(found: Matches) -> Iterable[list[JobRecord]]:
    """A job, task or array is explained as one, and a heterogeneous job by its components."""
    parts: dict[int | None, list[JobRecord]] = {}
    for record in found.named:
        parts.setdefault(record.job.het_job_offset, []).append(record)
    return parts.values()


def _attribute(store: Store | None, attempts: Sequence[JobRecord], planned_reasons: str | None) -> Attribution:
    return attribute(store, attempts[0].cluster, [record.job for record in attempts], planned_reasons)


def explain_attempts(
    attempts: Sequence[JobRecord],
    limits: PartitionLimits,
    whole: Sequence[JobRecord] = (),
    attribution: Attribution | None = None,
    scratch: str = "",
    store: Store | None = None,
) -> Explanation:
    """Explain the attempts of one job, or of an array's tasks. `whole` has all attempts that share their script."""
    attribution = attribution or _attribute(None, attempts, planned_reasons=None)
    attempts, whole = _with_blame(attempts, attribution), _with_blame(whole, attribution)
    newest = max(attempts, key=lambda record: record.job.submit)
    job, latest = newest.job, latest_attempts(attempts)
    jobs = [record.job for record in latest]
    waiting = explain_waiting(jobs, OwnQueue(store, newest.cluster, job.user), time.time())
    if len(latest) > 1:
        label, ending, scores = str(job.array_job_id), how_tasks_ended(jobs) + of_tasks(waiting), _of_array(latest)
    else:
        label, scores = label_of(job), _of_one(newest)
        ending = list(waiting[0].paragraphs) if waiting else [why_it_ended(job)]
    if waiting and all(score.value is None for score in scores) and not any(job.end for job in jobs):
        scores = []
    last = {task.key for task in jobs}
    if earlier := Counter(outcome(r.job) for r in attempts if r.job.key not in last):
        outcomes = listed([f"{count:,} {name}" for name, count in earlier.most_common()])
        ending.append(f"It had {counted(earlier.total(), 'earlier attempt')}: {outcomes}.")
    # The verdict follows at once on the failure, which may be that of an earlier attempt.
    place = 1 if last & attribution.by_job.keys() else len(ending)
    ending[place:place] = whose_fault(attribution, jobs)
    others = [record.job for record in latest_attempts(whole) if record.job.key not in last]
    if job.het_job_id is None:
        advice = advise(whole or attempts, limits)
        scope = "These lines are for its whole array, whose tasks share one script." if others else ""
    else:
        advice = advise(attempts, limits, whole)
        scope = "These lines are for this component's part of the script."
        ending += [its_components(others)] if others else []
    if scores and (own := [record for record in latest if not facts.was_clusters_fault(record.job)]):
        notes = [scope] if advice and scope else []
        notes += _notes(own, {score.name: score for score in scores}, advice, scratch)
    else:
        advice, notes = [], []
    state = "MIXED" if any(task.state != job.state for task in jobs) else job.state
    return Explanation(
        newest.cluster, label, job, jobs, state, ending, attribution, scores, advice, notes, waiting=waiting
    )


def _with_blame(records: Sequence[JobRecord], attribution: Attribution) -> list[JobRecord]:
    """Mark the cluster's victims. Hindsight can find some that are not marked in the store."""
    return [
        record._replace(job=record.job._replace(blamed_at=record.job.end or record.job.submit))
        if attribution.by_job.get(record.job.key) == "cluster"
        else record
        for record in records
    ]


def _of_one(record: JobRecord) -> list[ExplainedScore]:
    scores = score_job(record, one_sided=True)
    return list(map(_explained, TITLES, scores, remarks(record, scores)))


def _of_array(tasks: Sequence[JobRecord]) -> list[ExplainedScore]:
    task = min(tasks, key=lambda record: (not record.job.start, facts.was_clusters_fault(record.job)))
    explained = []
    by_task = (score_job(record, one_sided=True) for record in tasks)
    for of_example, scores in zip(_of_one(task), zip(*by_task, strict=True), strict=True):
        scored = [score for score in scores if score.value is not None]
        if not scored:
            why = f"No task has a score. Task {shorten(task.job.array_tasks, 30)}: {of_example.sentence}"
            if of_example.name == "gpu" and not any(record.job.gpus for record in tasks):
                why = "No GPU was recorded for it."
            explained.append(_explained(of_example.name, Score(), why))
            continue
        shares = [score.efficiency for score in scored if score.efficiency is not None]
        bound = next((score.basis for score in scored if score.basis in ("at most", "at least")), None)
        sentence = f"The mean of {counted(len(scored), 'task')}."
        if shares:
            least, most = percent(min(shares)), percent(max(shares))
            spread = "" if least == most else f", from {least} to {most}"
            sentence += f" Use was {percent(fmean(shares))}{spread}."
        if bound:
            sentence += f" Those are bounds: it was {bound} that."
        mean = Score(
            round(fmean(s.value or 0 for s in scored)), fmean(shares) if shares else None, bound or scored[0].basis
        )
        explained.append(_explained(of_example.name, mean, sentence))
    return explained


def _explained(name: str, score: Score, sentence: str) -> ExplainedScore:
    return ExplainedScore(
        name, TITLES[name], score.value, level_of(score.value), score.efficiency, score.basis, sentence
    )


def _notes(
    records: Sequence[JobRecord], scores: dict[str, ExplainedScore], advice: Sequence[Advice], scratch: str
) -> Iterator[str]:
    jobs = [record.job for record in records]
    weak = {name for name, score in scores.items() if score.value is not None and score.value < GOOD}
    lines = " ".join(item.line for item in advice)
    if any(map(facts.ran_out_of_memory, jobs)):
        if "--mem" not in lines:
            yield "Ask for more memory. How much it had was not recorded."
    elif "memory" in weak and all(facts.ran_side_by_side(job) and job.total_rss_bytes for job in jobs):
        most = size(max(job.total_rss_bytes or 0 for job in jobs))
        yield (
            f"Its steps ran side by side, and used up to {most} together. "
            "To ask for less memory, lower what each srun gets too, or they will wait for one another."
        )
    if "cpu" in weak and "--cpus-per-task" not in lines:
        yield from _on_idle_cpus(jobs, scores["cpu"].efficiency or 0)
    if scratch:
        yield scratch
    elif "io" in weak:
        yield "Keep temporary files on the node's own disk, write in large pieces, and copy results back at the end."
    if "gpu" in weak:
        yield gpu_note(records)


def gpu_note(records: Sequence[JobRecord]) -> str:
    if any(map(_used_a_gpu, records)):
        return "Its GPUs often waited. Feed them faster, as with larger batches."
    return "It hardly used a GPU. Check that the program is built for one, or ask for none."


def _on_idle_cpus(jobs: Sequence[Job], busy: float) -> Iterator[str]:
    job = jobs[0]
    if any(each.state == "TIMEOUT" for each in jobs) and busy < _IDLE:
        yield "It hardly used its CPUs. If it was stuck, more time will not help."
    elif job.cpus and 100 * busy * job.cpus >= GOOD * cpus_asked_for(job):
        yield "It kept busy the CPUs that it asked for. Slurm gave it whole cores or nodes, so it could use more."
    elif not job.gpus:
        yield "Its CPUs were often idle. Look for what it waits for, or for work that is not spread over them all."


def _used_a_gpu(record: JobRecord) -> bool:
    """Check for any use. A job that needs a GPU only briefly, or only for its memory, still fails without one."""
    busiest = max(record.statistic("gpu_utilization", name) or 0 for name in ("mean", "max"))
    memory = max(record.statistic("gpu_memory_bytes", "max") or 0, record.job.gpu_memory_bytes or 0)
    return busiest >= _IDLE or memory > SMALL_MEMORY or bool(record.job.gpu_busy_seconds)
