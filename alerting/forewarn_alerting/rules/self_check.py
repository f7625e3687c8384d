"""The alert that rules are failing. No rule file could raise it: with the source gone, no query runs."""

from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.rule import alert_rules
from forewarn_alerting.rules.state import Absence, Alerts, Breach, step_all
from forewarn_alerting.series.labels import Labels, to_labels

KEY = "forewarn's own rules check"
NAME = "ForewarnRulesFailing"
FAILED_EVALUATIONS = 10


def check_rules(engine: Engine, old: Alerts, cluster: str, interval: float, now: float) -> Alerts:
    readings: dict[Labels, Breach | Absence] = dict.fromkeys(old, Absence.CLEAR)
    if failures := engine.failures():
        name, error = failures[0]
        # Some models work from the store alone, and go on while the alerter sees nothing of the cluster.
        unaffected = {rule.key for rule in alert_rules(engine.groups) if not rule.condition.needs_source}
        querying = [status for key, status in engine.statuses.items() if key not in unaffected]
        statuses = querying or engine.statuses.values()
        every = all(status.error and not status.is_partial for status in statuses)
        labels = to_labels({"alertname": NAME, "cluster": cluster, "severity": "critical" if every else "warning"})
        annotations = {
            "summary": f"{len(failures)} of {len(engine.statuses)} rules cannot be evaluated",
            "description": f"Their alerts cannot resolve, and new ones may be missed. {name}: {error}",
        }
        readings[labels] = Breach(labels, len(failures), annotations)
    return step_all(old, readings, now, hold=FAILED_EVALUATIONS * interval, keep=0)
