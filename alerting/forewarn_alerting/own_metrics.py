"""What the alerter says of itself on /metrics."""

from collections import Counter
from collections.abc import Iterable, Mapping

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from forewarn_alerting.delivery.alertmanager import Alertmanager
from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.state import Alert
from forewarn_common import VERSION
from forewarn_common.addresses import public


def render_own_metrics(
    engine: Engine, alerts: Iterable[Alert], peers: Iterable[Alertmanager], store_error: str
) -> bytes:
    registry = CollectorRegistry()

    def gauge(name: str, help: str, label: str, values: Mapping[str, float]) -> None:
        metric = Gauge(name, help, [label], registry=registry)
        for key, value in values.items():
            metric.labels(key).set(value)

    failing = dict(engine.failures())
    gauge("forewarn_alerter_info", "Present while the alerter runs.", "version", {VERSION: 1})
    states = Counter(alert.state for alert in alerts)
    gauge(
        "forewarn_alerts",
        "Active alerts.",
        "state",
        {"pending": states["pending"], "firing": states["firing"]},
    )
    gauge(
        "forewarn_rule_up",
        "1 if the rule's last evaluation worked.",
        "rule",
        {status.name: status.name not in failing for status in engine.statuses.values()},
    )
    gauge(
        "forewarn_alertmanager_up",
        "0 if the last attempt to send alerts to this Alertmanager failed.",
        "url",
        {public(peer.url): not peer.error for peer in peers},
    )
    Gauge("forewarn_store_up", "1 if the last save to the store worked.", registry=registry).set(not store_error)
    last = max((status.evaluated_at for status in engine.statuses.values()), default=0)
    Gauge("forewarn_evaluation_timestamp_seconds", "When rules were last evaluated.", registry=registry).set(last)
    return generate_latest(registry)
