"""What a loaded rule is. The three kinds differ only in their condition."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, runtime_checkable

from forewarn_alerting.rules.state import Absence, Alert, Breach
from forewarn_alerting.rules.templates import Context, Template
from forewarn_alerting.series.labels import NAME, Labels, to_labels
from forewarn_alerting.series.source import Source


@dataclass(frozen=True)
class Finding:
    """One series for which a condition holds."""

    labels: Labels
    value: float
    variables: Mapping[str, float | str] = field(default_factory=dict)
    """What templates get besides `$labels` and `$value`."""
    can_start: bool = True
    """False for a finding that keeps an alert going but is too weak to begin one."""


class Condition(Protocol):
    @property
    def expressions(self) -> tuple[str, ...]: ...

    @property
    def history(self) -> float:
        """How many seconds of the expressions' past the condition looks at."""

    async def find(self, source: Source, now: float) -> list[Finding]: ...


@runtime_checkable
class Wavering(Protocol):
    """A condition that can lose sight of what it found for a few evaluations."""

    def needs_more_samples(self, breach: Breach, seconds_since: float) -> bool: ...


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
        if alert.state != "firing" or alert.clear_at is not None or not isinstance(self.condition, Wavering):
            return Absence.CLEAR
        is_too_soon = self.condition.needs_more_samples(alert.breach, now - alert.seen_at)
        return Absence.LULL if is_too_soon else Absence.CLEAR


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
