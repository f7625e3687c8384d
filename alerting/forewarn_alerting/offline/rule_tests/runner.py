"""Running a file's tests, and showing what differs from what they expect."""

import math
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from operator import itemgetter

from forewarn_alerting.offline.rule_tests.suite import AlertCase, ExpressionCase, Suite, TestSpec, steps_in
from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.model import SCORE
from forewarn_alerting.rules.own_alerts import ALERT_STARTS, ALERTS
from forewarn_alerting.rules.rule import AlertRule, Group
from forewarn_alerting.rules.state import Alert
from forewarn_alerting.rules.templates import External
from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.series.expressions import metric_names
from forewarn_alerting.series.labels import NAME, Labels, format_labels, to_labels, without
from forewarn_alerting.series.source import QueryError, Vector
from forewarn_common.config.yamlfile import Location
from forewarn_common.durations import format_duration
from forewarn_common.exposition import escape_label, format_value
from forewarn_common.text import counted, printable, shorten

MAX_SHOWN = 20

Entry = tuple[Labels, Labels]
"""An alert's labels and annotations."""


class Scenario:
    """One test's series in a source, and an engine whose rules have seen nothing else."""

    def __init__(self, suite: Suite, test: TestSpec) -> None:
        self._test = test
        self._interval = suite.spec.evaluation_interval
        self.source = EmbeddedSource(self._interval)
        self._unloaded = deque(sorted(self._samples(), key=itemgetter(2)))
        scored = {given.series.get("rule") for given in test.input_series if given.series.get(NAME) == SCORE.name}
        # promtool evaluates every group at every step, whatever the group's own interval.
        groups = [
            replace(group, interval=self._interval, alerts=tuple(_fresh(r, r.name in scored) for r in group.alerts))
            for group in suite.groups
        ]
        labels = ({"cluster": suite.cluster} if suite.cluster else {}) | test.external_labels
        external = External(labels, test.external_url)
        self.engine = Engine(groups, self.source, self.source.storage.append, external=external)

    def time(self, offset: float) -> float:
        return round(self._test.start_timestamp + offset, 3)

    async def evaluate(self, step: int, *, in_full: bool) -> None:
        """With `in_full`, an error counts even in a part of an expression that cannot change its result."""
        now, self.source.may_skip = self.time(step * self._interval), not in_full
        # As in promtool, no query sees a sample that is later than the last evaluation.
        while self._unloaded and self._unloaded[0][2] <= now:
            self.source.storage.append(*self._unloaded.popleft())
        if step == 1:
            self.engine.groups = _without_idle_rules(self.engine.groups, self._test)
        await self.engine.evaluate(now)

    def alerts(self, name: str) -> list[Alert]:
        keys = [rule.key for group in self.engine.groups for rule in group.alerts if rule.name == name]
        return [alert for key in keys for alert in self.engine.alerts.get(key, {}).values()]

    def _samples(self) -> Iterator[tuple[str, str, float, Vector]]:
        """Yield the metric, origin, time and series of each input sample."""
        interval = self._test.interval or self._interval
        last = steps_in((self._test.evaluations(self._interval) - 1) * self._interval, interval)
        series = {to_labels(given.series): given.values for given in self._test.input_series}
        for number, (labels, runs) in enumerate(series.items()):
            # With an origin to itself, a series goes stale only by its own empty frame.
            metric, origin = dict(labels).get(NAME, ""), f"input {number}"
            for run in runs:
                for position, value in run.expand(last):
                    yield metric, origin, self.time(position * interval), {} if value is None else {labels: value}


def _fresh(rule: AlertRule, is_scored: bool) -> AlertRule:
    """Return a rule that has seen no other test. If the test gives its model's scores, the rule reads those."""
    conditions = rule.conditions
    if is_scored:
        query = format_labels(to_labels({NAME: SCORE.name, "rule": rule.name}))
        conditions = tuple(condition.with_given_scores(query) for condition in conditions)
    # Only a condition that looks at the past remembers anything.
    fresh = dict(zip(rule.conditions, deepcopy(conditions) if rule.condition.history else conditions, strict=True))
    return rule.with_each_variant(lambda each: replace(each, condition=fresh[each.condition]))


def _without_idle_rules(groups: list[Group], test: TestSpec) -> list[Group]:
    """Drop the alert rules that the test neither feeds nor looks at. They would fail at once or never."""
    expressions = [case.expr for case in test.promql_expr_test]
    for group in groups:
        expressions += [rule.expr for rule in group.recordings]
        expressions += [expr for rule in group.alerts for expr in rule.condition.expressions]
        expressions += [expr for rule in group.alerts for expr in rule.template_expressions]
    own = frozenset((ALERTS, ALERT_STARTS))
    if any(metric_names(expr, own) & own for expr in expressions):
        return groups
    asked = {case.alertname for case in test.alert_rule_test}
    fed = frozenset(given.series.get(NAME, "") for given in test.input_series)
    fed |= {rule.name for group in groups for rule in group.recordings}

    def matters(rule: AlertRule) -> bool:
        return rule.name in asked or any(metric_names(expr, fed) & fed for expr in rule.condition.expressions)

    return [replace(group, alerts=tuple(filter(matters, group.alerts))) for group in groups]


@dataclass(frozen=True)
class Failure:
    place: Location
    """Within its test."""
    subject: str
    offset: float
    details: list[str]


@dataclass(frozen=True)
class SuiteResult:
    suite: Suite
    failures: list[tuple[int, Failure]]
    """Each with the index of its test."""

    def __str__(self) -> str:
        document, tests, lines = self.suite.document, self.suite.spec.tests, []
        for index, failure in self.failures:
            line = document.problem(("tests", index, *failure.place), "", "").line
            name = f' (test "{tests[index].name}")' if tests[index].name else ""
            lines.append(f"{document.file}:{line}: {failure.subject} at {format_duration(failure.offset)}{name}")
            lines += [f"  {detail}" for detail in failure.details]
        if failed := len({index for index, _ in self.failures}):
            lines.append(f"{document.file}: FAILED, {failed:,} of {counted(len(tests), 'test')}")
        else:
            cases = counted(sum(len(test.cases) for test in tests), "case")
            lines.append(f"{document.file}: passed, {counted(len(tests), 'test')} with {cases}")
        return "\n".join(map(printable, lines))


async def run_suite(suite: Suite) -> SuiteResult:
    tests = enumerate(suite.spec.tests)
    return SuiteResult(suite, [(index, failure) for index, test in tests async for failure in _run(suite, test)])


async def _run(suite: Suite, test: TestSpec) -> AsyncIterator[Failure]:
    scenario, interval = Scenario(suite, test), suite.spec.evaluation_interval
    # A case sees the last evaluation at or before its time.
    cases: dict[int, list[tuple[int, AlertCase]]] = defaultdict(list)
    for index, case in enumerate(test.alert_rule_test):
        cases[steps_in(case.eval_time, interval)].append((index, case))
    steps = range(test.evaluations(interval))
    for step in steps:
        await scenario.evaluate(step, in_full=step in cases or step == steps[-1])
        if errors := scenario.engine.failures():
            for name, error in errors:
                yield Failure((), f"rule {name} cannot be evaluated", step * interval, [error])
            return
        for index, case in cases.get(step, ()):
            if details := _compare_alerts(case, scenario.alerts(case.alertname), test.start_timestamp):
                yield Failure(("alert_rule_test", index), f"alert {case.alertname}", case.eval_time, details)
    for index, query in enumerate(test.promql_expr_test):
        try:
            vector = await scenario.source.instant(query.expr, scenario.time(query.eval_time))
            details = _compare_samples(query, vector, fuzzy=suite.spec.fuzzy_compare)
        except QueryError as error:
            details = [f"cannot be evaluated: {error}"]
        if details:
            subject = f"`{shorten(' '.join(query.expr.split()))}`"
            yield Failure(("promql_expr_test", index), subject, query.eval_time, details)


def _compare_alerts(case: AlertCase, alerts: list[Alert], start: float) -> list[str]:
    """Return the lines that show what differs, and none if the case passes."""
    expected = sorted(
        (_pairs(alert.exp_labels | {"alertname": case.alertname}), _pairs(alert.exp_annotations))
        for alert in case.exp_alerts
    )
    got = sorted((alert.breach.labels, _pairs(alert.breach.annotations)) for alert in alerts if alert.state == "firing")
    if expected == got:
        return []
    lines = _side("expected", list(map(_alert, expected)), "no alerts")
    lines += _side("got", list(map(_alert, got)), "no alerts")
    if len(expected) == len(got) == 1:
        lines += _differences(expected[0], got[0])
    for alert in alerts[:MAX_SHOWN]:
        labels = _unnamed(alert.breach.labels)
        if alert.state == "pending":
            lines.append(f"note: {labels} is only pending, since {format_duration(alert.active_at - start)}")
        if alert.held_at is not None:
            lines.append(f"note: {labels} is held, because its node, Slurm or its exporter does not answer")
    return lines


def _compare_samples(case: ExpressionCase, vector: Vector, *, fuzzy: bool) -> list[str]:
    expected, got = sorted((_pairs(sample.labels), sample.value) for sample in case.exp_samples), sorted(vector.items())
    if len(expected) == len(got) and all(
        labels == other and (a == b or (fuzzy and math.nextafter(a, b) == b))
        for (labels, a), (other, b) in zip(expected, got, strict=True)
    ):
        return []
    lines = []
    for title, samples in (("expected", expected), ("got", got)):
        lines += _side(title, [[f"{format_labels(labels)} {format_value(v)}"] for labels, v in samples], "no samples")
    if any(math.isnan(value) for _, value in expected):
        lines.append("note: as in promtool, NaN equals nothing; test `x != bool x` for the value 1")
    return lines


def _pairs(mapping: Mapping[str, str]) -> Labels:
    """Unlike `to_labels`, keep empty values, as promtool's comparison does."""
    return tuple(sorted(mapping.items()))


def _unnamed(labels: Labels) -> str:
    return format_labels(without(labels, ("alertname",)))


def _alert(entry: Entry) -> list[str]:
    return [_unnamed(entry[0]), *(f'  {name}: "{escape_label(text)}"' for name, text in entry[1])]


def _side(title: str, items: list[list[str]], empty: str) -> list[str]:
    if not items:
        return [f"{title}: {empty}"]
    more = [f"  and {len(items) - MAX_SHOWN:,} more"] if len(items) > MAX_SHOWN else []
    return [f"{title}:", *(f"  {line}" for item in items[:MAX_SHOWN] for line in item), *more]


def _differences(expected: Entry, got: Entry) -> list[str]:
    names = [
        f"{kind} `{name}`"
        for kind, ours, theirs in zip(("label", "annotation"), expected, got, strict=True)
        for name in sorted(dict(set(ours) ^ set(theirs)))
    ]
    return [f"differs in: {', '.join(names)}"]
