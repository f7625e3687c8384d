"""The first page: what is coming, what is firing, and other packages' panels."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from forewarn_insights.web.alerts import active_alerts, by_name, listed
from forewarn_insights.web.coming import chart_of, soonest
from forewarn_insights.web.panels import Installed
from forewarn_insights.web.visit import Facts, Visit

MOST_DRAWN, MOST_COMING, MOST_GROUPS = 6, 50, 40


async def overview_page(panels: Sequence[Installed], visit: Visit) -> Facts:
    evaluation = visit.view.evaluation
    coming = await visit.work(lambda: soonest(evaluation.forecasts if evaluation else ()))
    shown = [(each, each.alert and listed(each.alert)) for each in coming[:MOST_COMING]]
    return {
        "coming_count": len(coming),
        "drawn": [(each, alert, chart_of(each, visit.now)) for each, alert in shown[:MOST_DRAWN]],
        "later": shown[MOST_DRAWN:],
        # Nothing says whom a panel's rows tell of.
        "panels": await asyncio.gather(*(panel.shown(visit) for panel in panels if visit.caller.sees_everything)),
    } | await visit.work(lambda: _alerts(visit))


def _alerts(visit: Visit) -> Facts:
    alerts = active_alerts(visit.view)
    firing, pending = ([alert for alert in alerts if alert.state == state] for state in ("firing", "pending"))
    return {
        "firing_count": len(firing),
        "pending_count": len(pending),
        "severities": Counter(alert.severity for alert in firing),
        "firing": by_name(firing)[:MOST_GROUPS],
        "pending": by_name(pending)[:MOST_GROUPS],
    }
