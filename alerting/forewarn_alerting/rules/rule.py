"""Loaded rules and their groups, and turning a rule's findings into labels and annotations."""

import asyncio
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from forewarn_alerting.rules.condition import Condition, Finding
from forewarn_alerting.rules.state import Absence, Alert, Breach
from forewarn_alerting.rules.templates import Context, Template, UnansweredQueryError
from forewarn_alerting.series.labels import NAME, to_labels
from forewarn_alerting.series.source import QueryError, Source, Vector
from forewarn_common.problems import BadValueError

# For one evaluation of one rule. A query for each alert must not hold up the alerts when a thousand nodes fail.
MAX_TEMPLATE_QUERIES = 200
MAX_TEMPLATE_SECONDS = 10.0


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


async def render_all(rule: AlertRule, findings: list[Finding], source: Source, context: Context) -> list[Breach]:
    """Render a rule's templates for each finding, running the queries that they turn out to need."""
    breaches: list[Breach] = []
    deadline = time.monotonic() + MAX_TEMPLATE_SECONDS
    while len(breaches) < len(findings):
        try:
            breaches.append(rule.breach(findings[len(breaches)], context))
        except UnansweredQueryError as need:
            context.answers[need.expr] = await _answer(need.expr, source, context, deadline - time.monotonic())
    return breaches


async def _answer(expr: str, source: Source, context: Context, seconds_left: float) -> Vector | str:
    if len(context.answers) >= MAX_TEMPLATE_QUERIES:
        return f"this rule's templates need more than {MAX_TEMPLATE_QUERIES} different queries"
    too_slow = f"this rule's template queries take more than {MAX_TEMPLATE_SECONDS:g}s"
    if seconds_left <= 0:
        return too_slow
    try:
        async with asyncio.timeout(seconds_left):
            return await source.instant(expr, context.now)
    except TimeoutError:
        return too_slow
    except (QueryError, BadValueError) as error:
        return str(error)
