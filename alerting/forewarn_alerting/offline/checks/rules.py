"""Finding rules that load but would not work: faulty templates, and metrics that nothing provides."""

from collections.abc import Iterator, Mapping, Set
from pathlib import Path

from forewarn_alerting.rules.files import builtin_rule_files
from forewarn_alerting.rules.forecast.condition import FORECAST_VARIABLES
from forewarn_alerting.rules.own_alerts import ALERT_STARTS, ALERTS
from forewarn_alerting.rules.rule import AlertRule, Group, RecordingRule
from forewarn_alerting.rules.templates import Template
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.expressions import metric_names, parse_expression
from forewarn_alerting.server import own_metrics, predictions
from forewarn_common.config.settings import Config
from forewarn_common.config.yamlfile import Document, Location, read_yaml
from forewarn_common.problems import InputError, Problem, closest

_NUMBERS = (*FORECAST_VARIABLES, "score")

ALERTER_METRICS = frozenset(("up", ALERTS, ALERT_STARTS)).union(
    gauge.name for gauge in (*own_metrics.GAUGES, *predictions.GAUGES)
)


class Places:
    """Finds a loaded rule's line in its file."""

    def __init__(self, groups: list[Group]) -> None:
        self._groups = groups
        self._documents: dict[str, Document] = {}

    def problem(self, group: Group, rule: AlertRule | RecordingRule, keys: Location, cause: str, fix: str) -> Problem:
        if group.file not in self._documents:
            self._documents[group.file] = read_yaml(Path(group.file))
        index = [each.name for each in self._groups if each.file == group.file].index(group.name)
        return self._documents[group.file].problem(("groups", index, "rules", rule.position, *keys), cause, fix)


def check_templates(config: Config, groups: list[Group]) -> None:
    """Refuse templates that would put an error in an alert. The alerter loads them: a poor text beats no alert."""
    check_query, places = parse_expression if config.alerter.prometheus else compile_query, Places(groups)
    if problems := [
        places.problem(group, rule, keys, f"{keys[-1]}: {fault.cause}", fault.fix)
        for group in groups
        for rule in group.alerts
        for keys, template in templates_of(rule)
        for fault in template.faults(check_query, _NUMBERS)
    ]:
        raise InputError(*problems)


def templates_of(rule: AlertRule) -> Iterator[tuple[tuple[str, str], Template]]:
    for part, templates in (("labels", rule.labels), ("annotations", rule.annotations)):
        yield from (((part, name), template) for name, template in templates.items())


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
