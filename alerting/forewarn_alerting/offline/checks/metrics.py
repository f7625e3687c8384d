"""Rules on a metric that nothing gives. One that only has no series now, for want of a GPU or a job, is given."""

from collections.abc import Iterator, Mapping, Set

from forewarn_alerting.offline.checks.places import Places
from forewarn_alerting.offline.checks.templates import templates_of
from forewarn_alerting.rules.files import builtin_rule_files
from forewarn_alerting.rules.own_alerts import ALERT_STARTS, ALERTS
from forewarn_alerting.rules.rule import AlertRule, Group, RecordingRule
from forewarn_alerting.series.expressions import metric_names
from forewarn_alerting.server import own_metrics, predictions
from forewarn_common.config.settings import Config
from forewarn_common.config.yamlfile import Location
from forewarn_common.problems import Problem, closest

ALERTER_METRICS = frozenset(("up", ALERTS, ALERT_STARTS)).union(
    gauge.name for gauge in (*own_metrics.GAUGES, *predictions.GAUGES)
)


def unknown_metrics(config: Config, groups: list[Group], given: Set[str], off: Mapping[str, str]) -> list[Problem]:
    """`given` is what the exporter or the source has. `off` has, by metric, the collector that is turned off."""
    recorded = {rule.name for group in groups for rule in group.recordings}
    known = ALERTER_METRICS.union(given, () if config.alerter.prometheus else recorded)

    def fix(metric: str) -> str:
        if metric in recorded:
            return "forewarn leaves recording rules to Prometheus: add this one to its `rule_files`"
        if metric in off:
            return f"turn on the collector `{off[metric]}` under `exporter.collectors`"
        if match := closest(metric, known):
            return f"did you mean `{match}`?"
        if config.alerter.prometheus:
            return "check the name, and that Prometheus scrapes what gives it"
        return "take a name from docs/metrics.md, or set `alerter.prometheus` to read other exporters"

    # A site that turns a collector off need not disable the bundled rules on it.
    bundled, places = set(map(str, builtin_rule_files())), Places(groups)
    return [
        places.problem(group, rule, keys, f"{rule.name} reads `{metric}`, which nothing gives", fix(metric))
        for group in groups
        for rule in group.rules
        for keys, metrics in (() if group.file in bundled else _metrics_of(rule))
        for metric in sorted(metrics - known)
    ]


def _metrics_of(rule: AlertRule | RecordingRule) -> Iterator[tuple[Location, frozenset[str]]]:
    if isinstance(rule, RecordingRule):
        yield ("expr",), metric_names(rule.expr)
        return
    yield (rule.condition.key,), frozenset().union(*map(metric_names, rule.condition.expressions))
    yield from ((keys, template.metrics()) for keys, template in templates_of(rule))
