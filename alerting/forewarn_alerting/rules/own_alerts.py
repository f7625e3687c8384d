"""The alerter's own alerts as the series `ALERTS` and `ALERTS_FOR_STATE`.

The embedded source records them. Prometheus has never heard of them, so a query to it carries them as literals.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import promql_parser as promql

from forewarn_alerting.rules.rule import Group
from forewarn_alerting.rules.state import Alerts
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.embedded.storage import Storage
from forewarn_alerting.series.expressions import STRING, parse_expression, quoted
from forewarn_alerting.series.labels import NAME, Labels, to_labels, without
from forewarn_alerting.series.source import Source, Vector
from forewarn_common.problems import BadValueError

ALERTS = "ALERTS"
ALERT_STARTS = "ALERTS_FOR_STATE"

# Strings and comments are matched so that they are passed over. A selector of the past is left to the source.
_SELECTOR = re.compile(
    rf"{STRING}|#.*|(?<![\w:])(?P<selector>(?:{ALERT_STARTS}|{ALERTS})\s*\{{(?:{STRING}|[^}}\"'`])*\}})"
    r"(?!\s*(?:\[|@|offset\b))"
)


def alert_series(alerts: Alerts, lead: float = 0.0) -> dict[str, Vector]:
    """Return both metrics. `lead` is how far the source's clock is ahead of ours."""
    active = [(dict(labels), alert) for labels, alert in alerts.items() if alert.state != "resolved"]
    return {
        ALERTS: {to_labels(labels | {NAME: ALERTS, "alertstate": alert.state}): 1.0 for labels, alert in active},
        ALERT_STARTS: {to_labels(labels | {NAME: ALERT_STARTS}): (a.active_at + lead) // 1 for labels, a in active},
    }


@dataclass(frozen=True)
class WithOwnAlerts:
    source: Source
    groups: Sequence[Group]
    alerts: Mapping[str, Alerts]
    lead: float

    async def instant(self, expr: str, at: float) -> Vector:
        return await self.source.instant(_SELECTOR.sub(self._filled, expr), at)

    async def range(self, expr: str, start: float, end: float, step: float) -> dict[float, Vector]:
        return await self.source.range(_SELECTOR.sub(self._filled, expr), start, end, step)

    def _filled(self, match: re.Match[str]) -> str:
        name = _alert_name(match["selector"]) if match["selector"] else None
        keys = [rule.key for group in self.groups for rule in group.alerts if rule.name == name]
        if not keys:  # Perhaps one of Prometheus' own.
            return match[0]
        storage = Storage()
        for key in keys:
            for metric, vector in alert_series(self.alerts.get(key, {}), self.lead).items():
                storage.append(metric, key, 0, vector)
        vector = compile_query(match[0]).evaluate(storage, 0)
        return _literal(vector) if vector else "(vector(0) unless vector(0))"


@lru_cache(maxsize=1024)
def _alert_name(selector: str) -> str | None:
    try:
        matchers = parse_expression(selector).matchers.matchers  # type: ignore[attr-defined]
    except BadValueError:  # From a template. The source says what is wrong with it.
        return None
    return next((each.value for each in matchers if each.name == "alertname" and each.op == promql.MatchOp.Equal), None)


def _literal(vector: Vector) -> str:
    """Spell series in PromQL. What several have in common is spelt once, as servers limit a query's length."""
    values: dict[str, set[str]] = defaultdict(set)
    for labels in vector:
        for name, value in labels:
            values[name].add(value)
    if not values:
        return f"vector({vector[()]:.0f})"
    name = min(values, key=lambda name: len(values[name]))
    parts: dict[str, dict[Labels, float]] = defaultdict(dict)
    for labels, number in vector.items():
        parts[dict(labels).get(name, "")][without(labels, (name,))] = number
    return _union([_labelled(_literal(part), name, value) for value, part in parts.items()])


def _labelled(expr: str, name: str, value: str) -> str:
    return f'label_replace({expr},{quoted(name)},{quoted(value.replace("$", "$$"))},"","")'


def _union(parts: list[str]) -> str:
    """In halves, since a chain of `or` takes the square of its length to evaluate."""
    half = len(parts) // 2
    return f"({_union(parts[:half])} or {_union(parts[half:])})" if half else parts[0]
