"""Templates that would put an error in an alert. The alerter still loads them: a poor text is better than no alert."""

from collections.abc import Iterator

from forewarn_alerting.offline.checks.places import Places
from forewarn_alerting.rules.forecast.condition import FORECAST_VARIABLES
from forewarn_alerting.rules.rule import AlertRule, Group
from forewarn_alerting.rules.templates import Template
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.expressions import parse_expression
from forewarn_common.config.settings import Config
from forewarn_common.problems import InputError

_NUMBERS = (*FORECAST_VARIABLES, "score")


def check_templates(config: Config, groups: list[Group]) -> None:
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
