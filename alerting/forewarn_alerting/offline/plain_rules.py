"""Rules as a file that Prometheus can load. Forecasts and models become thresholds on the alerter's metrics."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence

import yaml

from forewarn_alerting.rules.rule import AlertRule, Group, RecordingRule
from forewarn_alerting.rules.templates import Template
from forewarn_alerting.rules.templates.predefined import definitions_for_prometheus
from forewarn_alerting.series.expressions import may_have_label, parse_expression
from forewarn_alerting.series.gauges import Gauge
from forewarn_alerting.server import predictions
from forewarn_common.durations import format_duration

_HEADER = "# Written by `forewarn export rules`. Forecast and model rules need Prometheus to scrape the alerter.\n"


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def to_prometheus(groups: Sequence[Group], default_interval: float) -> str:
    labels = {rule.key: label for label, rule in predictions.rule_labels(groups)}
    names, written = Counter[str](), []
    for group in groups:
        # Names need only be unique within a file, and these come from several.
        names[group.name] += 1
        settings = {
            "name": group.name if names[group.name] == 1 else f"{group.name} #{names[group.name]}",
            "interval": group.interval != default_interval and format_duration(group.interval),
            "query_offset": group.query_offset and format_duration(group.query_offset),
            "limit": group.limit,
            "rules": [_rule(rule, labels.get(rule.key, "")) for rule in group.rules],
        }
        if group.rules:
            written.append(_set_only(settings))
    return _HEADER + yaml.dump({"groups": written}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def _rule(rule: AlertRule | RecordingRule, label: str) -> dict[str, object]:
    if isinstance(rule, RecordingRule):
        return _set_only({"record": rule.name, "expr": rule.expr, "labels": dict(rule.labels)})
    matcher = f"rule={_quoted(label)}"
    settings = {
        "alert": rule.name,
        "expr": _expression(rule, matcher),
        "for": rule.hold and format_duration(rule.hold),
        "keep_firing_for": rule.keep_firing_for and format_duration(rule.keep_firing_for),
        "labels": _texts(rule, rule.labels, matcher),
        "annotations": _texts(rule, rule.annotations, matcher),
    }
    return _set_only(settings)


def _expression(rule: AlertRule, matcher: str) -> str:
    def served(gauge: Gauge) -> str:
        expr = f"max without ({', '.join(predictions.SCRAPE_LABELS)}) ({gauge.name}{{{matcher}}})"
        if not (renamed := _renamed_labels(rule)):
            return expr
        for name in renamed:
            expr = f'label_replace({expr}, "{name}", "$1", "exported_{name}", "(.*)")'
        return f"max without ({', '.join(f'exported_{name}' for name in renamed)}) ({expr})"

    added = ", ".join(("alertname", "alertstate", *rule.labels))
    # Two rules of one name differ in a label, such as `severity`.
    fixed = {"alertname": rule.name} | {name: it.text for name, it in rule.labels.items() if "{{" not in it.text}
    own_alerts = ", ".join(f"{name}={_quoted(text)}" for name, text in fixed.items())
    return rule.condition.to_promql(served, f"ignoring ({added}) ALERTS{{{own_alerts}}}")


def _renamed_labels(rule: AlertRule) -> list[str]:
    """Name the labels that the alerter may serve as `exported_`. Templates and routes know them by their own names."""
    trees = [parse_expression(expr) for expr in rule.condition.expressions]
    return [name for name in predictions.SCRAPE_LABELS if any(may_have_label(tree, name) for tree in trees)]


def _texts(rule: AlertRule, templates: Mapping[str, Template], matcher: str) -> dict[str, str]:
    return {
        name: definitions_for_prometheus(each.text) + _definitions(rule, each.text, matcher) + each.text
        for name, each in templates.items()
    }


def _definitions(rule: AlertRule, text: str, matcher: str) -> str:
    """Define those of forewarn's own variables that a template uses."""
    used = set(re.findall(r"\$(\w+)", text))
    actions = [f"${name} := {value}" for name, value in rule.condition.fixed_variables.items() if name in used]
    if served := {name: gauge for name, gauge in rule.condition.served_variables.items() if name in used}:
        renamed = "|".join(_renamed_labels(rule))
        served_name = f'(reReplaceAll "^({renamed})$" "exported_$1" $name)' if renamed else "$name"
        actions += [
            f"$matchers := {_quoted(matcher)}",
            "range $name, $text := $labels",
            f'$matchers = printf "%s,%s=%q" $matchers {served_name} $text',
            "end",
        ]
        actions += [
            f'${name} := printf "max({gauge.name}{{%s}}) or vector(0)" $matchers | query | first | value'
            for name, gauge in served.items()
        ]
    return "".join(f"{{{{ {action} }}}}" for action in actions)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _set_only(settings: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in settings.items() if value}
