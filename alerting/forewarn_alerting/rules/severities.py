"""Keeping one alert for each subject of a model whose score decides the severity.

The severity is a label, so to Alertmanager a change of it is the end of one alert and the start of another.
"""

from dataclasses import replace

from forewarn_alerting.rules.state import Alert, Alerts
from forewarn_alerting.series.labels import Labels, without

_CRITICAL = ("severity", "critical")


def one_for_each_subject(alerts: Alerts, now: float) -> Alerts:
    """A critical alert takes the place of a milder one, and lasts for as long as either is found."""
    critical = {
        _subject(labels): labels
        for labels, alert in alerts.items()
        if _CRITICAL in labels and alert.fired_at is not None and alert.resolved_at in (None, now)
    }
    result = dict(alerts)
    for labels, alert in alerts.items():
        graver = critical.get(_subject(labels), labels)
        if graver == labels or alert.resolved_at is not None:
            continue
        if alert.seen_at == now:
            result[graver] = replace(alerts[graver], seen_at=now, clear_at=None, resolved_at=None, held_at=None)
        if alert.fired_at in (None, now):
            del result[labels]
        else:
            result[labels] = _replaced(alert, now)
    return result


def _subject(labels: Labels) -> Labels:
    return without(labels, ("severity",))


def _replaced(alert: Alert, now: float) -> Alert:
    """Whoever hears of its end must not take that for good news."""
    texts = alert.breach.annotations
    summary = f"Not over, but now critical: {texts.get('summary', 'see the new alert')}"
    return replace(alert, resolved_at=now, breach=replace(alert.breach, annotations={**texts, "summary": summary}))
