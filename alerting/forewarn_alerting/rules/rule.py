"""Loaded rules, and their groups."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from forewarn_alerting.rules.condition import Condition, Finding
from forewarn_alerting.rules.state import Absence, Alert, Breach
from forewarn_alerting.rules.templates import Context, Template
from forewarn_alerting.series.labels import NAME, to_labels


@dataclass(frozen=True)
class AlertRule:
    name: str
    key: str
    """Ties stored alerts to their rule across reloads and restarts."""
    condition: Condition
    hold: float = 0.0
    keep_firing_for: float = 0.0
    labels: Mapping[str, Template] = field(default_factory=dict)
    annotations: Mapping[str, Template] = field(default_factory=dict)
    position: int = 0
    """Its place among its group's rules of both kinds."""

    @property
    def template_expressions(self) -> tuple[str, ...]:
        """What the embedded source must keep for the templates' queries. All are within its subset."""
        templates = (*self.labels.values(), *self.annotations.values())
        return tuple(dict.fromkeys(expr for template in templates for expr in template.expressions))

    def breach(self, finding: Finding, context: Context) -> Breach:
        series = dict(finding.labels)
        labels, annotations = (
            {name: text.render(series, finding.value, finding.variables, context) for name, text in part.items()}
            for part in (self.labels, self.annotations)
        )
        identity = to_labels(series | labels | {NAME: "", "alertname": self.name})
        return Breach(identity, finding.value, annotations, can_start=finding.can_start, series=finding.labels)

    def absence(self, alert: Alert, now: float) -> Absence:
        """Say what it means that the condition had its data just now, and did not find this alert."""
        if alert.state != "firing" or alert.clear_at is not None:
            return Absence.CLEAR
        is_too_soon = self.condition.needs_more_samples(alert.breach, now - alert.seen_at)
        return Absence.TOO_SOON if is_too_soon else Absence.CLEAR


@dataclass(frozen=True)
class RecordingRule:
    name: str
    key: str
    expr: str
    labels: Mapping[str, str]
    position: int = 0


@dataclass(frozen=True)
class Group:
    name: str
    file: str
    interval: float
    alerts: tuple[AlertRule, ...] = ()
    recordings: tuple[RecordingRule, ...] = ()
    limit: int = 0
    query_offset: float = 0.0

    @cached_property
    def rules(self) -> tuple[RecordingRule | AlertRule, ...]:
        rules: tuple[RecordingRule | AlertRule, ...] = (*self.recordings, *self.alerts)
        return tuple(sorted(rules, key=lambda rule: rule.position))


def alert_rules(groups: Iterable[Group]) -> list[AlertRule]:
    return [rule for group in groups for rule in group.alerts]


def model_thresholds(groups: Iterable[Group]) -> dict[str, float]:
    """Return, for each built-in model that a rule reads, the lowest score at which one alerts."""
    thresholds: dict[str, float] = {}
    for rule in alert_rules(groups):
        if name := rule.condition.model_name:
            thresholds[name] = min(rule.condition.limit, thresholds.get(name, math.inf))
    return thresholds
