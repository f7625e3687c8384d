"""Evaluating one rule: each series is judged by the override that it matches, and gives at most one breach."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import product
from typing import NamedTuple

from forewarn_alerting.rules.condition import Condition, Finding
from forewarn_alerting.rules.job_owners import FindOwners, job_of, owners_in
from forewarn_alerting.rules.matching import Known
from forewarn_alerting.rules.rule import AlertRule, Group
from forewarn_alerting.rules.state import Alerts, Breach
from forewarn_alerting.rules.templates import Context, Template, UnansweredQueryError
from forewarn_alerting.series.embedded.storage import LabelFilter
from forewarn_alerting.series.labels import Labels
from forewarn_alerting.series.source import QueryError, Source, Vector
from forewarn_alerting.turns import Turns
from forewarn_common.problems import BadValueError

# For one evaluation of one rule. A query for each alert must not hold up the alerts when a thousand nodes fail.
MAX_TEMPLATE_QUERIES = 200
MAX_TEMPLATE_SECONDS = 10.0

Found = dict[Labels, Breach]
"""What one rule found, by the labels of the alert."""
Scan = Callable[[Condition, Source, float], Awaitable[list[Finding]]]
"""Stands in for a condition's `find`, and asks less of the source."""

_compiled = lru_cache(maxsize=256)(Template)


class _Verdict(NamedTuple):
    finding: Finding
    variants: list[AlertRule]
    """Those that find it. There are several only while a lookup has no answer."""
    is_undecided: bool = False


async def find_breaches(
    rule: AlertRule,
    group: Group,
    source: Source,
    context: Context,
    known: Known,
    alerts: Alerts,
    owners: FindOwners,
    scan: Scan | None = None,
) -> Found:
    """`alerts` are the rule's so far. They go on if an override or news of their owner has changed their labels."""
    verdicts = await _judge(rule, source, context.now - group.query_offset, known, scan)
    earlier = {alert.breach.override_labels for alert in alerts.values() if alert.state != "resolved"}
    jobs = [job_of(verdict.finding.labels) for verdict in verdicts]
    listed = await owners({job for job in jobs if job.job_id}) if rule.names_owner else {}
    earlier_owners = owners_in(alerts) if rule.names_owner else {}
    breaches: list[Breach] = []
    deadline = time.monotonic() + MAX_TEMPLATE_SECONDS
    turns = Turns()
    while len(breaches) < len(verdicts):
        await turns.give_way()
        verdict, job = verdicts[len(breaches)], jobs[len(breaches)]
        named = earlier_owners.get(job, [()])
        try:
            breaches.append(_breach(verdict, listed.get(job, named[0]), context, alerts, product(earlier, named)))
        except UnansweredQueryError as need:
            context.answers[need.expr] = await _answer(need.expr, source, context, deadline - time.monotonic())
    found = {breach.labels: breach for breach in breaches}
    check_size(len(found), len(breaches), group)
    return found


def check_size(distinct: int, series: int, group: Group) -> None:
    if distinct < series:
        raise QueryError("several series are left with the same labels once the rule's own are applied")
    if 0 < group.limit < series:
        raise QueryError(f"{series} series exceed the group's limit of {group.limit}")


async def _judge(rule: AlertRule, source: Source, at: float, known: Known, scan: Scan | None) -> list[_Verdict]:
    async def find(condition: Condition, wanted: LabelFilter | None = None) -> list[Finding]:
        return await (scan(condition, source, at) if scan else condition.find(source, at, wanted))

    if not rule.cases:
        return [_Verdict(finding, [rule]) for finding in await find(rule.condition)]
    variants_for = cache(partial(rule.variants_for, known=known))

    def is_for(condition: Condition, series: Labels) -> bool:
        return any(each.is_enabled and each.condition is condition for each in variants_for(series))

    findings = {
        condition: {each.labels: each for each in await find(condition, partial(is_for, condition))}
        for condition in rule.conditions
    }
    verdicts = []
    for series in dict.fromkeys(series for part in findings.values() for series in part):
        possible = variants_for(series)
        if agreeing := [each for each in possible if each.is_enabled and series in findings[each.condition]]:
            own = [findings[each.condition][series] for each in agreeing]
            finding = replace(own[-1], can_start=all(each.can_start for each in own))
            verdicts.append(_Verdict(finding, agreeing, is_undecided=len(agreeing) < len(possible)))
    return verdicts


def _breach(
    verdict: _Verdict, owner: Labels, context: Context, alerts: Alerts, earlier: Iterable[tuple[Labels, Labels]]
) -> Breach:
    """Render the templates. To Alertmanager other labels are another alert, so one that fires keeps its own.

    `earlier` has each pair of an override's labels and an owner with which its alert may have begun.
    """
    finding, variants, is_undecided = verdict
    rule = variants[-1]
    hold = max(each.hold for each in variants)
    breach = replace(rule.breach(finding, context, owner), hold=hold, is_undecided=is_undecided)
    if breach.labels in alerts and alerts[breach.labels].state != "resolved":
        return breach
    for overridden, named in earlier:
        if (overridden, named) == (rule.override_labels, owner):
            continue
        with suppress(BadValueError):  # The template is from before the rule became one of another kind.
            texts = {**rule.written_labels, **dict(overridden)}
            templates = {name: _compiled(text, rule.variables) for name, text in texts.items()}
            labels = replace(rule, labels=templates, annotations={}).breach(finding, context, named).labels
            if (alert := alerts.get(labels)) and alert.state != "resolved":
                if alert.state == "pending" and len(variants) == 1 and not is_undecided:
                    return replace(breach, continues=labels)
                return replace(breach, labels=labels, override_labels=overridden)
    return breach


async def _answer(expr: str, source: Source, context: Context, seconds_left: float) -> Vector | str:
    if len(context.answers) >= MAX_TEMPLATE_QUERIES:
        return f"this rule's templates need more than {MAX_TEMPLATE_QUERIES} different queries"
    too_slow = f"this rule's template queries take more than {MAX_TEMPLATE_SECONDS:g}s"
    if seconds_left <= 0:
        return too_slow
    try:
        async with asyncio.timeout(seconds_left):
            return await source.instant(expr, context.now)
    except TimeoutError:
        return too_slow
    except (QueryError, BadValueError) as error:
        return str(error)
