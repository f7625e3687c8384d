"""Overrides with a `match`, as recording rules that share out a rule's series among them.

PromQL cannot select by label from an expression's result, and some expressions are too long to be written twice.
"""

from collections.abc import Callable

from forewarn_alerting.rules.matching import KEEP_FOR, Lookup, Matcher
from forewarn_alerting.rules.rule import AlertRule
from forewarn_alerting.series.expressions import quoted
from forewarn_common.durations import format_duration


class SharedOut:
    def __init__(self, rule: AlertRule, prefix: str, expression_of: Callable[[AlertRule], str]) -> None:
        self.records: dict[str, str] = {}
        """Expressions by the name of their metric, in the order of evaluation."""
        self.alerting: list[tuple[AlertRule, str]] = []
        """Each variant that is on, with the metric that holds its breaches."""
        self._rule, self._prefix = rule, prefix
        for index, variant in enumerate(rule.variants):
            if variant.is_enabled:
                found = self._record("found", expression_of(variant))
                own = self._matching(found, variant.match)
                taken = (self._matching(found, earlier.match) for earlier in rule.cases[:index])
                self.alerting.append((variant, self._record("alerting", "\nunless ".join((own, *taken)))))

    def _record(self, kind: str, expr: str) -> str:
        """`{self}` in `expr` stands for the new metric. An expression is recorded only once."""
        name = next((name for name, text in self.records.items() if text.replace(name, "{self}") == expr), None)
        if name is None:
            name = f"{self._prefix}:{kind}_{len(self.records) + 1}"
            self.records[name] = expr.replace("({self} unless", f"({name} unless")
        return name

    def _matching(self, found: str, match: tuple[Matcher, ...]) -> str:
        return f"({' and '.join(self._fitting(found, matcher) for matcher in match)})" if match else found

    def _fitting(self, found: str, matcher: Matcher) -> str:
        may_have, lacking, ways = self._rule.condition.may_have_label, [f'{matcher.label}=""'], []
        if may_have(matcher.label):
            ways.append(f"{found}{{{_selector(matcher)}}}")
        for lookup in matcher.lookups:
            on = f"cluster, {lookup.subject}" if may_have("cluster") else lookup.subject
            listed = self._record("matched", _listed(lookup, matcher))
            ways.append(f"{found}{{{', '.join(lacking)}}} and on ({on}) {listed}")
            lacking.append(f'{lookup.subject}=""')
        return ways[0] if len(ways) == 1 and not matcher.lookups else f"({' or '.join(ways)})"


def _listed(lookup: Lookup, matcher: Matcher) -> str:
    """Find the jobs or nodes that match. While the lookup is missing, the result reads itself, and so stays."""
    by, every = f"cluster, {lookup.subject}", " or ".join(lookup.metrics)
    selectors = [f"{metric}{{{_selector(matcher)}}}" for metric in lookup.metrics]
    recent = " or ".join(f"last_over_time({selector}[{format_duration(KEEP_FOR)}])" for selector in selectors)
    return (
        f"max by ({by}) (\n  {' or '.join(selectors)}\n  or ({recent}) unless on ({by}) ({every})\n"
        f"  or ({{self}} unless on (cluster) ({every}))\n)\n"
    )


def _selector(matcher: Matcher) -> str:
    """Without `(?s)`, only in Prometheus 3 does `.` span lines."""
    return f'{matcher.label}=~{quoted(f"(?s){matcher.pattern}")}, {matcher.label}!=""'
