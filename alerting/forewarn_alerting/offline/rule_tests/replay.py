"""One test's own world: its series in a source, and an engine whose rules have seen nothing else."""

from copy import deepcopy
from dataclasses import replace

from forewarn_alerting.offline.rule_tests.schema import TestSpec, steps_in
from forewarn_alerting.offline.rule_tests.suite import Suite
from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.model import SCORE
from forewarn_alerting.rules.own_alerts import ALERT_STARTS, ALERTS
from forewarn_alerting.rules.rule import AlertRule, Group
from forewarn_alerting.rules.state import Alert
from forewarn_alerting.rules.templates import External
from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.series.expressions import metric_names
from forewarn_alerting.series.labels import NAME, format_labels, to_labels


class Replay:
    def __init__(self, suite: Suite, test: TestSpec) -> None:
        self._test = test
        self._interval = suite.spec.evaluation_interval
        self.source = EmbeddedSource()
        self._load_series()
        scored = {given.series.get("rule") for given in test.input_series if given.series.get(NAME) == SCORE.name}
        # promtool evaluates every group at every step, whatever the group's own interval.
        groups = [
            replace(group, interval=self._interval, alerts=tuple(_fresh(r, r.name in scored) for r in group.alerts))
            for group in suite.groups
        ]
        labels = ({"cluster": suite.cluster} if suite.cluster else {}) | test.external_labels
        self.engine = Engine(
            groups, self.source, self.source.storage.append, external=External(labels, test.external_url)
        )

    def time(self, offset: float) -> float:
        return round(self._test.start_timestamp + offset, 3)

    async def evaluate(self, step: int) -> None:
        if step == 1:
            self.engine.groups = _without_idle_rules(self.engine.groups, self._test)
        await self.engine.evaluate(self.time(step * self._interval))

    def alerts(self, name: str) -> list[Alert]:
        keys = [rule.key for group in self.engine.groups for rule in group.alerts if rule.name == name]
        return [alert for key in keys for alert in self.engine.alerts.get(key, {}).values()]

    def _load_series(self) -> None:
        interval = self._test.interval or self._interval
        # As in promtool, samples after the last evaluation are not loaded, even for a later expression case.
        last = steps_in((self._test.evaluations(self._interval) - 1) * self._interval, interval)
        series = {to_labels(given.series): given.values for given in self._test.input_series}
        for number, (labels, runs) in enumerate(series.items()):
            # With an origin to itself, a series goes stale only by its own empty frame.
            metric, origin = dict(labels).get(NAME, ""), f"input {number}"
            for run in runs:
                for position, value in run.expand(last):
                    vector = {} if value is None else {labels: value}
                    self.source.storage.append(metric, origin, self.time(position * interval), vector)


def _fresh(rule: AlertRule, is_scored: bool) -> AlertRule:
    """Return a rule that has seen no other test. If the test gives its model's scores, the rule reads those."""
    if is_scored:
        query = format_labels(to_labels({NAME: SCORE.name, "rule": rule.name}))
        rule = replace(rule, condition=rule.condition.with_given_scores(query))
    # Only a condition that looks at the past remembers anything.
    return replace(rule, condition=deepcopy(rule.condition)) if rule.condition.history else rule


def _without_idle_rules(groups: list[Group], test: TestSpec) -> list[Group]:
    """Drop the alert rules that the test neither feeds nor looks at. They would fail at once or never."""
    expressions = [case.expr for case in test.promql_expr_test]
    for group in groups:
        expressions += [rule.expr for rule in group.recordings]
        expressions += [expr for rule in group.alerts for expr in rule.condition.expressions]
        expressions += [expr for rule in group.alerts for expr in rule.template_expressions]
    if any(metric_names(expr) & {ALERTS, ALERT_STARTS} for expr in expressions):
        return groups
    asked = {case.alertname for case in test.alert_rule_test}
    fed = {given.series.get(NAME) for given in test.input_series}
    fed |= {rule.name for group in groups for rule in group.recordings}

    def matters(rule: AlertRule) -> bool:
        return rule.name in asked or any(metric_names(expr) & fed for expr in rule.condition.expressions)

    return [replace(group, alerts=tuple(filter(matters, group.alerts))) for group in groups]
