"""The page of jobs at risk, and the page of one job or array."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from forewarn_alerting.models.job_risk.scoring import RISK_CAP, UserOutlook
from forewarn_common.slurm.jobs import Job, verdicts
from forewarn_common.text import shorten
from forewarn_insights.efficiency.explanation import Explanation
from forewarn_insights.web.alerts import active_alerts
from forewarn_insights.web.history import StoredJob, VisibleHistory, nodes_of_jobs
from forewarn_insights.web.request import NotFoundError, PageRequest, Variables, threaded

MAX_USERS = 50
MAX_OTHERS = 6
MAX_OTHERS_OF_ONE_USER = 500
MAX_ALERTS = 30
MAX_ENDED = 15

MAX_SIMILAR = 10
MAX_ALERTS_OF_JOB = 10
MAX_TASKS = 20


class AtRisk(NamedTuple):
    """A user's riskiest job. It stands for all of theirs, so that one array cannot fill the page."""

    outlook: UserOutlook
    stored: StoredJob
    score: float
    other_ids: list[int]
    other_count: int


@threaded
def jobs_page(request: PageRequest) -> Variables:
    view, user = request.view, request.params["user"]
    failing = [each for each in view.risks.outlooks.get("job-failure", []) if user in ("", each.user)]
    overrunning = [each for each in view.risks.outlooks.get("runtime", []) if user in ("", each.user)]
    alerts = [each for each in active_alerts(view) if "job_id" in each.labels and user in ("", each.labels.get("user"))]
    most = MAX_OTHERS_OF_ONE_USER if user else MAX_OTHERS
    with request.history() as history:
        return {
            "user": user,
            "unknown_because": view.risks.unknown_because,
            "feed_errors": view.feed_errors,
            "judged": sum(sum(outlook.counts) for outlook in failing),
            "failing": _at_risk(history, failing, most),
            "overrunning": _at_risk(history, overrunning, most),
            "alerts": alerts[:MAX_ALERTS],
            "alert_count": len(alerts),
            "ended": history.recently_ended(MAX_ENDED, user),
        }


def _at_risk(history: VisibleHistory, outlooks: list[UserOutlook], most_others: int) -> tuple[list[AtRisk], int]:
    """Return the worst, and how many users there are in all."""
    # A job that has just failed still has a score, but counts for none.
    risky = [o for o in outlooks if any(each > RISK_CAP and n for each, n in zip(o.scores, o.counts, strict=True))]
    rows = []
    for outlook in sorted(risky, key=lambda outlook: -max(outlook.scores))[:MAX_USERS]:
        jobs = sorted(zip(outlook.scores, outlook.job_ids, outlook.counts, strict=True), reverse=True)
        score, is_live = next((score, count > 0) for score, job_id, count in jobs if job_id == outlook.job_id)
        others = [job_id for each, job_id, count in jobs if each > RISK_CAP and count and job_id != outlook.job_id]
        count = sum(count for each, _, count in jobs if each > RISK_CAP) - (is_live and score > RISK_CAP)
        if stored := history.last_attempt(outlook.cluster, outlook.job_id):
            rows.append(AtRisk(outlook, stored, score, others[:most_others], count))
    return rows, len(risky)


@threaded
def job_page(request: PageRequest) -> Variables:
    with request.history() as history:
        found = history.explanations(request.params["id"])
        cluster = _cluster(request, found)
        return {
            "other_clusters": [name for name in found if name != cluster],
            "parts": [_part(request, history, each) for each in found[cluster]],
        }


def _cluster(request: PageRequest, found: Collection[str]) -> str:
    """Pick the job's cluster. Another user's job gets the same answer as one that does not exist."""
    wanted = request.params["cluster"]
    # Where only Prometheus names the cluster, the store has its jobs under no name.
    if fitting := [name for name in (wanted, "") if name in found] or ([] if wanted else list(found)):
        return fitting[0]
    whose = "" if request.caller.sees_everything else " of yours"
    where = wanted and f" in the cluster {shorten(wanted)}"
    raise NotFoundError(
        f"The store has no job “{shorten(request.params['id'])}”{whose}{where}. Ids are like 123 or 123_4."
    )


def _part(request: PageRequest, history: VisibleHistory, explanation: Explanation) -> Variables:
    """Describe a job, a whole array, or one component of a heterogeneous job."""
    cluster, jobs, settings = explanation.cluster, explanation.jobs, request.view.config.alerter.job_risk
    has_failed, ids = verdicts(settings.failure_states), {str(job.job_id) for job in jobs}
    alerts = [
        alert
        for alert in active_alerts(request.view)
        if alert.labels.get("job_id") in ids and (not cluster or alert.labels.get("cluster", cluster) == cluster)
    ]
    variables = {"explanation": explanation, "job": _in_common(jobs), "alerts": alerts[:MAX_ALERTS_OF_JOB]}
    variables |= _risk(request, cluster, jobs) | {"nodes": nodes_of_jobs(jobs)}
    if len(jobs) > 1:
        tasks = sorted(jobs, key=lambda job: (not has_failed.get(job.state), job.job_id))
        return variables | {"given": (None, None), "tasks": [StoredJob(cluster, job) for job in tasks[:MAX_TASKS]]}
    stored = StoredJob(cluster, jobs[0])
    similar = history.similar_to(stored, settings, request.now)
    return variables | {
        "given": history.given_risks(stored),
        "tasks": [],
        "similar": similar[:MAX_SIMILAR],
        "similar_count": len(similar),
        "similar_failed": sum(has_failed[other.job.state] and not other.job.is_checkpoint for other, _ in similar),
    }


def _in_common(jobs: Sequence[Job]) -> dict[str, object]:
    """Return the fields that all tasks agree on, and the span of them all."""
    columns = dict(zip(Job._fields, zip(*jobs, strict=True), strict=True))
    return {name: values[0] if len(set(values)) == 1 else None for name, values in columns.items()} | {
        "submit": min(columns["submit"]),
        "start": min(filter(None, columns["start"]), default=None),
        "end": max(columns["end"]) if all(columns["end"]) else None,
    }


def _risk(request: PageRequest, cluster: str, jobs: Sequence[Job]) -> Variables:
    ids = {job.job_id for job in jobs if not job.end}
    for outlook in request.view.risks.outlooks.get("job-failure", ()):
        if (outlook.cluster, outlook.user) == (cluster, jobs[0].user):
            scores = [score for job_id, score in zip(outlook.job_ids, outlook.scores, strict=False) if job_id in ids]
            if scores:
                return {"outlook": outlook, "risk": max(scores), "has_reasons": outlook.job_id in ids}
    return {"outlook": None}
