"""What forecast and model rules last worked out, as metrics."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial

from forewarn_alerting.rules.forecast.condition import Forecast
from forewarn_alerting.rules.model import ModelCondition
from forewarn_alerting.rules.rule import AlertRule, Group, alert_rules
from forewarn_alerting.series.gauges import Gauge, render
from forewarn_alerting.series.labels import Labels, unnamed

GAUGES = (*Forecast.gauges, *ModelCondition.gauges)
SCRAPE_LABELS = ("job", "instance", "rule")
"""Labels that say where these metrics came from. A series' own of such a name gets Prometheus' prefix `exported_`."""


def rule_labels(groups: Iterable[Group]) -> Iterator[tuple[str, AlertRule]]:
    """Return each forecast and model rule with its label `rule`: its name, numbered if an earlier one has that."""
    seen = Counter[str]()
    for rule in alert_rules(groups):
        if rule.condition.gauges:
            seen[rule.name] += 1
            yield rule.name if seen[rule.name] == 1 else f"{rule.name} #{seen[rule.name]}", rule


def render_predictions(groups: Iterable[Group]) -> bytes:
    # By series, since two that differ only in their metric's name must not be served twice.
    values: dict[Gauge, dict[Labels, float]] = defaultdict(dict)
    for label, rule in rule_labels(groups):
        served_labels = cache(partial(_series, label))
        for gauge, labels, value in (sample for condition in rule.conditions for sample in condition.samples()):
            values[gauge][served_labels(labels)] = value
    families = {gauge: gauge.values({}) for gauge in values}
    for gauge, family in families.items():
        for labels, value in values[gauge].items():
            family.add_sample(gauge.name, dict(labels), value)
    return render(families.values())


def _series(rule: str, labels: Labels) -> Labels:
    own = {"rule": rule}
    for label, value in unnamed(labels):
        name = _served_name(label)
        while name in own:
            name = f"{name.rstrip('_')}_2"
        own[name] = value
    return tuple(own.items())


@lru_cache(maxsize=1024)
def _served_name(label: str) -> str:
    """Prometheus 3 allows any text as a label's name, but the exposition format and older scrapers do not."""
    if label in SCRAPE_LABELS:
        return f"exported_{label}"
    # A name that starts with two underscores is reserved.
    return re.sub("^__+|^$", "_", re.sub(r"^\d|\W", "_", label, flags=re.ASCII))
