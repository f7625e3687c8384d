"""What the alerter says of itself on /metrics."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain, islice, zip_longest

from prometheus_client import CollectorRegistry, generate_latest

from forewarn_alerting.delivery.dispatcher import Dispatcher
from forewarn_alerting.jobs.feed.recorder import FeedStatus
from forewarn_alerting.models import health
from forewarn_alerting.models.gauges import gauges_in
from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.state import Alert
from forewarn_common import reloads, version
from forewarn_common.text import shorten

MAX_LISTED_ALERTS = 5000
_KIND = ("cluster", "alertname", "severity")
_PLACE = ("node", "job_id")

# By name: the help text and the labels.
GAUGES = {
    "forewarn_alerter_info": ("Present while the alerter runs.", ("version",)),
    "forewarn_alerts": ("Alerts that are pending or firing.", ("state",)),
    "forewarn_firing_alerts": ("Firing alerts of one name. Absent if there is none.", _KIND),
    "forewarn_alert_start_timestamp_seconds": (
        f"When a firing alert began, for {MAX_LISTED_ALERTS:,} at most. `detail` has its other labels.",
        (*_KIND, *_PLACE, "detail"),
    ),
    "forewarn_alertmanager_up": (
        "0 if the last attempt to send alerts to this Alertmanager failed.",
        ("alertmanager",),
    ),
    "forewarn_clock_step_seconds": ("The last step of the alerter's clock, negative if back. 0 if none.", ()),
    reloads.METRIC: (reloads.HELP, ()),
    "forewarn_evaluation_timestamp_seconds": ("When rules were last evaluated.", ()),
    "forewarn_feed_gap_seconds": ("Time missing from the job history: open, or lost for good.", ("exporter", "state")),
    "forewarn_feed_up": ("1 if the exporter's event feed could be read and stored.", ("exporter",)),
    "forewarn_model_file_up": ("0 if this model's file in the data folder is damaged or does not fit.", ("model",)),
    "forewarn_notifier_up": (
        "0 if the last send to this notify URL, named by service and position, failed.",
        ("notifier",),
    ),
    "forewarn_rule_up": ("1 if the rule's last evaluation worked.", ("rule",)),
    "forewarn_store_damaged_files": ("Damaged stores that are kept aside in the data folder.", ()),
    "forewarn_store_up": ("1 if the last save to the store worked.", ()),
}


def render_own_metrics(
    engine: Engine,
    alerts: Iterable[Alert],
    dispatcher: Dispatcher,
    feeds: Mapping[str, FeedStatus],
    store_error: str,
    damaged_stores: int = 0,
    clock_step: float = 0.0,
) -> bytes:
    registry = CollectorRegistry()
    gauges = gauges_in(registry, GAUGES)
    statuses, failing = engine.statuses.values(), dict(engine.failures())
    alerts = list(alerts)
    states = Counter[str](alert.state for alert in alerts)
    gauges["forewarn_alerter_info"].labels(version()).set(1)
    for state in ("pending", "firing"):
        gauges["forewarn_alerts"].labels(state).set(states[state])
    firing = _firing_by_kind(alerts, engine.external.labels)
    for kind, starts in firing.items():
        gauges["forewarn_firing_alerts"].labels(*kind).set(len(starts))
    # Kinds take turns, so that a flood of one hides no other.
    in_turns = filter(None, chain.from_iterable(zip_longest(*firing.values())))
    for start, series in islice(in_turns, MAX_LISTED_ALERTS):
        gauges["forewarn_alert_start_timestamp_seconds"].labels(*series).set(start)
    # Two tenants can share a URL. The one that fails is set last.
    for peer in sorted(dispatcher.peers.values(), key=lambda peer: peer.error):
        gauges["forewarn_alertmanager_up"].labels(str(peer.endpoint)).set(not peer.error)
    for receiver in dispatcher.notifier.receivers.values():
        gauges["forewarn_notifier_up"].labels(receiver.channel.name).set(not receiver.error)
    gauges["forewarn_evaluation_timestamp_seconds"].set(max((status.evaluated_at for status in statuses), default=0))
    for exporter, feed in feeds.items():
        gauges["forewarn_feed_up"].labels(exporter).set(not feed.error)
        gauges["forewarn_feed_gap_seconds"].labels(exporter, "open").set(feed.open_seconds)
        gauges["forewarn_feed_gap_seconds"].labels(exporter, "lost").set(feed.lost_seconds)
    for status in statuses:
        gauges["forewarn_rule_up"].labels(status.name).set(status.name not in failing)
    gauges[reloads.METRIC].set(not reloads.LastReload.was_refused)
    gauges["forewarn_store_up"].set(not store_error)
    gauges["forewarn_store_damaged_files"].set(damaged_stores)
    gauges["forewarn_clock_step_seconds"].set(clock_step)
    for kind_of_model, is_usable in health.usable.copy().items():
        gauges["forewarn_model_file_up"].labels(kind_of_model).set(is_usable)
    return generate_latest(registry)


def _firing_by_kind(
    alerts: Iterable[Alert], defaults: Mapping[str, str]
) -> dict[tuple[str, ...], list[tuple[float, tuple[str, ...]]]]:
    """Give each firing alert's start and label values, oldest first."""
    kinds = defaultdict(list)
    for alert in alerts:
        if alert.state == "firing" and alert.fired_at is not None:
            labels = {**defaults, **dict(alert.breach.labels)}
            kind, place = (tuple(labels.pop(name, "") for name in names) for names in (_KIND, _PLACE))
            # The scrape's labels are noise, unless nothing else says where the alert is.
            noise = ("job", "instance") if any(place) else ()
            detail = ", ".join(f"{name}={shorten(text, 100)}" for name, text in labels.items() if name not in noise)
            kinds[kind].append((alert.fired_at, (*kind, *place, detail)))
    return {kind: sorted(starts) for kind, starts in kinds.items()}
