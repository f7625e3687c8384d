"""The page of the jobs that are at risk."""

from typing import NamedTuple

from forewarn_alerting.models.job_risk.cycle import UNPROVEN
from forewarn_alerting.models.job_risk.outlook import UserOutlook
from forewarn_insights.web.alerts import active_alerts
from forewarn_insights.web.history import History, Stored
from forewarn_insights.web.visit import Facts, Visit

MOST_USERS, MOST_OTHERS, MOST_ALERTS, LATELY_ENDED = 50, 6, 30, 15


class AtRisk(NamedTuple):
    """As in the alerts, one of a user's jobs stands for all, so that a doomed array hides nobody else's job."""

    outlook: UserOutlook
    stored: Stored
    score: float
    other_ids: list[int]
    other_count: int


async def jobs_page(visit: Visit) -> Facts:
    def facts() -> Facts:
        view = visit.view
        failing, overrunning = view.risks.outlooks.get("job-failure", []), view.risks.outlooks.get("runtime", [])
        alerts = [alert for alert in active_alerts(view) if "job_id" in alert.labels]
        with visit.history() as history:
            return {
                "unknown_because": view.risks.unknown_because,
                "feed_errors": view.feed_errors,
                "judged": sum(sum(outlook.counts) for outlook in failing),
                "failing": _at_risk(history, failing),
                "overrunning": _at_risk(history, overrunning),
                "alerts": alerts[:MOST_ALERTS],
                "alert_count": len(alerts),
                "ended": history.lately_ended(LATELY_ENDED),
            }

    return await visit.work(facts)


def _at_risk(history: History, outlooks: list[UserOutlook]) -> tuple[list[AtRisk], int]:
    """Give the worst, and how many users there are in all."""
    # A job that has just failed still has a score, but counts for none.
    risky = [o for o in outlooks if any(each > UNPROVEN and n for each, n in zip(o.scores, o.counts, strict=True))]
    rows = []
    for outlook in sorted(risky, key=lambda outlook: -max(outlook.scores))[:MOST_USERS]:
        jobs = sorted(zip(outlook.scores, outlook.job_ids, outlook.counts, strict=True), reverse=True)
        score, is_live = next((score, count > 0) for score, job_id, count in jobs if job_id == outlook.job_id)
        others = [job_id for each, job_id, count in jobs if each > UNPROVEN and count and job_id != outlook.job_id]
        count = sum(count for each, _, count in jobs if each > UNPROVEN) - (is_live and score > UNPROVEN)
        if stored := history.last_attempt(outlook.cluster, outlook.job_id):
            rows.append(AtRisk(outlook, stored, score, others[:MOST_OTHERS], count))
    return rows, len(risky)
