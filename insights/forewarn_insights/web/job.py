"""The page of what one id names: its explanation, its risk and alerts, and its tasks or the jobs that are like it."""

from collections.abc import Collection, Sequence

from forewarn_alerting.models.job_risk.table import verdicts
from forewarn_common.slurm.jobs import Job
from forewarn_common.text import shorten
from forewarn_insights.efficiency.explanation import Explanation
from forewarn_insights.web.alerts import active_alerts
from forewarn_insights.web.history import History, Stored
from forewarn_insights.web.visit import Facts, NotFoundError, Visit

MOST_SIMILAR, MOST_ALERTS, MOST_TASKS = 10, 10, 20


async def job_page(visit: Visit) -> Facts:
    return await visit.work(lambda: _facts(visit))


def _facts(visit: Visit) -> Facts:
    with visit.history() as history:
        found = history.explanations(visit.choices["id"])
        cluster = _cluster(visit, found)
        return {
            "namesakes": [name for name in found if name != cluster],
            "parts": [_part(visit, history, each) for each in found[cluster]],
        }


def _cluster(visit: Visit, found: Collection[str]) -> str:
    """Another's job is not among those found, so it gets the very answer that an id gets which no job has."""
    wanted = visit.choices["cluster"]
    # Where only Prometheus names the cluster, the store has its jobs under no name.
    if fitting := [name for name in (wanted, "") if name in found] or ([] if wanted else list(found)):
        return fitting[0]
    whose = "" if visit.caller.sees_everything else " of yours"
    where = wanted and f" in the cluster {shorten(wanted)}"
    raise NotFoundError(
        f"The store has no job “{shorten(visit.choices['id'])}”{whose}{where}. Ids are like 123 or 123_4."
    )


def _part(visit: Visit, history: History, explanation: Explanation) -> Facts:
    """Tell of a job, a whole array, or one component of a heterogeneous job."""
    cluster, jobs, settings = explanation.cluster, explanation.jobs, visit.view.config.alerter.job_risk
    has_failed, ids = verdicts(settings.failure_states), {str(job.job_id) for job in jobs}
    alerts = [
        alert
        for alert in active_alerts(visit.view)
        if alert.labels.get("job_id") in ids and (not cluster or alert.labels.get("cluster", cluster) == cluster)
    ]
    facts = {"explanation": explanation, "job": _in_common(jobs), "alerts": alerts[:MOST_ALERTS]}
    facts |= _risk(visit, cluster, jobs)
    if len(jobs) > 1:
        tasks = sorted(jobs, key=lambda job: (not has_failed.get(job.state), job.job_id))
        return facts | {"given": (None, None), "tasks": [Stored(cluster, job) for job in tasks[:MOST_TASKS]]}
    stored = Stored(cluster, jobs[0])
    similar = history.similar_to(stored, settings, visit.now)
    return facts | {
        "given": history.given_risks(stored),
        "tasks": [],
        "similar": similar[:MOST_SIMILAR],
        "similar_count": len(similar),
        "similar_failed": sum(has_failed[other.job.state] for other, _ in similar),
    }


def _in_common(jobs: Sequence[Job]) -> dict[str, object]:
    """Give the fields that all tasks agree on, and the span of them all."""
    columns = dict(zip(Job._fields, zip(*jobs, strict=True), strict=True))
    return {name: values[0] if len(set(values)) == 1 else None for name, values in columns.items()} | {
        "submit": min(columns["submit"]),
        "start": min(filter(None, columns["start"]), default=None),
        "end": max(columns["end"]) if all(columns["end"]) else None,
    }


def _risk(visit: Visit, cluster: str, jobs: Sequence[Job]) -> Facts:
    ids = {job.job_id for job in jobs if not job.end}
    for outlook in visit.view.risks.outlooks.get("job-failure", ()):
        if (outlook.cluster, outlook.user) == (cluster, jobs[0].user):
            scores = [score for job_id, score in zip(outlook.job_ids, outlook.scores, strict=False) if job_id in ids]
            if scores:
                return {"outlook": outlook, "risk": max(scores), "has_reasons": outlook.job_id in ids}
    return {"outlook": None}
