"""What the alerter lets web pages see of it. They are another package's, and the CLI joins the two."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from aiohttp import web

from forewarn_alerting.models.job_risk.scoring import Risks
from forewarn_alerting.rules.condition import Condition, Prediction
from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.rule import alert_rules
from forewarn_alerting.rules.state import Alert, Alerts
from forewarn_alerting.series.labels import Labels
from forewarn_alerting.series.source import Source
from forewarn_alerting.series.table import Floats
from forewarn_common.config.settings import Config


class Forecasts(NamedTuple):
    """What one forecast rule predicts, of the series that share a limit and a horizon."""

    name: str
    limit: float
    within: float
    predictions: Mapping[Labels, Prediction]
    """Of the series that are near enough to an alert to keep one going."""
    alerts: Iterable[Alert]
    past_of: Callable[[Labels], tuple[Floats, Floats]]
    """Gives a series' times and values. Only for the event loop, on which they change."""

    @classmethod
    def of(cls, name: str, condition: Condition, alerts: Alerts) -> "Forecasts":
        return cls(name, condition.limit, condition.within, condition.near, alerts.values(), condition.past_of)


class Evaluation(NamedTuple):
    """The last finished evaluation. Nothing in it is changed later, so another thread may read it."""

    at: float
    rule_count: int
    failures: Sequence[tuple[str, str]]
    """Names and errors of rules."""
    alerts: Sequence[Alerts]
    forecasts: Sequence[Forecasts]
    querying: Collection[str]
    """The names of the rules whose templates may make queries, and so tell of more than an alert's own series."""

    @classmethod
    def of(cls, engine: Engine, alerts: Mapping[str, Alerts], now: float) -> "Evaluation":
        rules = alert_rules(engine.groups)
        forecasts = [
            Forecasts.of(rule.name, condition, alerts.get(rule.key, {}))
            for rule in rules
            for condition in rule.conditions
            if condition.within
        ]
        querying = {rule.name for rule in rules if any(re.search(r"\bquery\b", each.text) for each in rule.templates)}
        return cls(now, len(rules), engine.failures(), list(alerts.values()), forecasts, querying)

    def active(self) -> Iterator[Alert]:
        return (alert for part in self.alerts for alert in part.values() if alert.state != "resolved")


class View(NamedTuple):
    config: Config
    store: Path
    source: Source
    evaluation: Evaluation | None
    """None until the first is done."""
    risks: Risks
    feed_errors: Mapping[str, str]
    """By exporter, why its jobs are not being recorded."""


class Pages(Protocol):
    def queries(self) -> Iterable[str]:
        """Return expressions that name every metric that the embedded source must keep for the pages."""

    def routes(self, view: Callable[[], View]) -> list[web.RouteDef]: ...
