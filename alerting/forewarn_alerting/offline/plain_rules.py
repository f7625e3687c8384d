"""Rules as a file that Prometheus can load. Forecasts and models become thresholds on the alerter's metrics."""

import json
import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import yaml

from forewarn_alerting.offline.plain_matches import SharedOut
from forewarn_alerting.rules.condition import Condition
from forewarn_alerting.rules.inputs import JOB_INFO
from forewarn_alerting.rules.job_owners import OWNER_LABELS, RECENTLY_LISTED
from forewarn_alerting.rules.rule import AlertRule, Group, RecordingRule
from forewarn_alerting.rules.templates import Template
from forewarn_alerting.rules.templates.predefined import definitions_for_prometheus
from forewarn_alerting.series.expressions import may_have_label, parse_expression
from forewarn_alerting.series.gauges import Gauge
from forewarn_alerting.series.labels import Labels
from forewarn_alerting.server import predictions
from forewarn_common.durations import format_duration

log = logging.getLogger(__name__)

MAX_QUERY_BYTES = 16384
"""VictoriaMetrics' default limit."""

_HEADER = "# Written by `forewarn export rules`. Forecast and model rules need Prometheus to scrape the alerter.\n"


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def to_prometheus(groups: Sequence[Group], default_interval: float) -> str:
    labels = {rule.key: label for label, rule in predictions.rule_labels(groups)}
    names, prefixes, written = Counter[str](), Counter[str](), []
    for group in groups:
        # Names need only be unique within a file, and these come from several.
        names[group.name] += 1
        settings = {
            "name": group.name if names[group.name] == 1 else f"{group.name} #{names[group.name]}",
            "interval": group.interval != default_interval and format_duration(group.interval),
            "query_offset": group.query_offset and format_duration(group.query_offset),
            "limit": group.limit,
            "rules": [each for rule in group.rules for each in _rules(rule, labels.get(rule.key, ""), prefixes)],
        }
        if group.rules:
            written.append(_set_only(settings))
    return _HEADER + yaml.dump({"groups": written}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def _rules(rule: AlertRule | RecordingRule, label: str, prefixes: Counter[str]) -> list[dict[str, object]]:
    if isinstance(rule, RecordingRule):
        return [_set_only({"record": rule.name, "expr": rule.expr, "labels": dict(rule.labels)})]
    matcher = f"rule={_quoted(label)}"
    if not rule.cases:
        return [_alert(rule, _expression(rule, rule.condition, matcher), matcher)]
    prefix = "forewarn_override:" + re.sub(r"\W", "_", rule.name, flags=re.ASCII)
    prefixes[prefix] += 1
    prefix += f":{prefixes[prefix]}" if prefixes[prefix] > 1 else ""
    shared = SharedOut(rule, prefix, lambda variant: _expression(rule, variant.condition, matcher))
    if any(len(expr.encode()) > MAX_QUERY_BYTES for expr in shared.records.values()):
        log.warning("%s has so many overrides that VictoriaMetrics needs a larger -search.maxQueryLen", rule.name)
    records: list[dict[str, object]] = [{"record": name, "expr": expr} for name, expr in shared.records.items()]
    return records + _alerts(shared.alerting, matcher)


def _alerts(alerting: Sequence[tuple[AlertRule, str]], matcher: str) -> list[dict[str, object]]:
    """Write one rule for all variants that differ only in their condition, the default's first."""
    alike: dict[str, list[tuple[AlertRule, str]]] = {}
    for variant, metric in reversed(alerting):
        alike.setdefault(json.dumps(_alert(variant, "", matcher), sort_keys=True), []).append((variant, metric))
    alerts, seen = [], Counter[Labels]()
    for members in alike.values():
        variant = members[0][0]
        # Prometheus tells rules of one name apart by their labels. An empty label never reaches an alert.
        if repeats := seen[variant.override_labels]:
            variant = replace(variant, labels={**variant.labels, f"forewarn_override_{repeats}": Template("")})
        seen[members[0][0].override_labels] += 1
        # The product drops the recorded metric's name, which templates would find in `$labels`.
        alerts.append(_alert(variant, f"({' or '.join(metric for _, metric in members)}) * 1", matcher))
    return alerts


def _alert(rule: AlertRule, expr: str, matcher: str) -> dict[str, object]:
    settings = {
        "alert": rule.name,
        "expr": _with_owner(rule, expr) if rule.names_owner else expr,
        "for": rule.hold and format_duration(rule.hold),
        "keep_firing_for": rule.keep_firing_for and format_duration(rule.keep_firing_for),
        "labels": _texts(rule, rule.labels, matcher),
        "annotations": _texts(rule, rule.annotations, matcher),
    }
    return _set_only(settings)


def _with_owner(rule: AlertRule, expr: str) -> str:
    """Join the job's owner if there is one. An alert that fires takes it from itself, and so keeps its labels."""
    job = "cluster, job_id" if rule.condition.may_have_label("cluster") else "job_id"
    owner, found = ", ".join(OWNER_LABELS), f"(\n{expr.rstrip()}\n)"
    firing = f'ALERTS{{alertname={_quoted(rule.name)}, alertstate="firing", job_id!=""}}'
    named = f"\n  or on ({job}) ".join((firing, JOB_INFO, RECENTLY_LISTED))
    # A job whose account has just changed has two series, which would fail the join.
    return (
        f"{found} * on ({job}) group_left ({owner}) topk by ({job}) (1, group by ({job}, {owner}) (\n  {named}\n))\n"
        f"or on ({job}) {found}\n"
    )


def _expression(rule: AlertRule, condition: Condition, matcher: str) -> str:
    def served(gauge: Gauge) -> str:
        expr = f"max without ({', '.join(predictions.SCRAPE_LABELS)}) ({gauge.name}{{{matcher}}})"
        if not (renamed := _renamed_labels(rule)):
            return expr
        for name in renamed:
            expr = f'label_replace({expr}, "{name}", "$1", "exported_{name}", "(.*)")'
        return f"max without ({', '.join(f'exported_{name}' for name in renamed)}) ({expr})"

    texts = [
        {name: it.text for name, it in each.labels.items()} for each in rule.variants if each.condition is condition
    ]
    owner = [name for name in OWNER_LABELS if rule.names_owner and not condition.may_have_label(name)]
    added = ", ".join(("alertname", "alertstate", *owner, *dict.fromkeys(name for each in texts for name in each)))
    # Two rules of one name differ in a label, such as `severity`.
    shared = {name: text for name, text in texts[0].items() if all(each.get(name) == text for each in texts)}
    fixed = {"alertname": rule.name} | {name: text for name, text in shared.items() if "{{" not in text}
    own_alerts = ", ".join(f"{name}={_quoted(text)}" for name, text in fixed.items())
    return condition.to_promql(served, f"ignoring ({added}) ALERTS{{{own_alerts}}}")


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
        matching = [f'$matchers = printf "%s,%s=%q" $matchers {served_name} $text']
        if rule.names_owner:  # The alert has its job's owner from a join, and the metrics do not.
            is_own = " ".join(f'(ne $name "{name}")' for name in OWNER_LABELS)
            matching = [f"if or (not $labels.job_id) (and {is_own})", *matching, "end"]
        actions += [f"$matchers := {_quoted(matcher)}", "range $name, $text := $labels", *matching, "end"]
        actions += [
            f'${name} := printf "max({gauge.name}{{%s}}) or vector(0)" $matchers | query | first | value'
            for name, gauge in served.items()
        ]
    return "".join(f"{{{{ {action} }}}}" for action in actions)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _set_only(settings: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in settings.items() if value}
